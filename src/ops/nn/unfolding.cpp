// Operators that put the contents of windows back into an image.
#include "base/cancellation.hpp"
#include "base/convert.hpp"
#include "ops/movement/common.hpp"
#include "ops/nn/window.hpp"
#include "ops/support/elementwise.hpp"
#include "ops/support/numbers.hpp"

namespace planish {
namespace {

void infer_max_unpool(InferContext& ctx) {
  require_type(ctx, 0, Takes::numbers);
  require_integers(ctx, {1, 2});
  const Window window = Window::of_transposed_convolution(ctx.attrs(), ctx.attrs().get_ints("kernel_shape"));
  const size_t rank = window.rank() + 2;
  ctx.set_shape(0, Dims(rank));
  Dims shape = ctx.shape(0, rank);
  require(may_match(ctx.shape(1), shape), "the indices must have the input's shape {}, but have {}", shape,
          ctx.shape(1));
  if (ctx.has_input(2)) {
    shape = ctx.elements(2);
    require(shape.size() == rank, "output_shape must have {} values, but has {}", rank, shape.size());
  } else {
    for (size_t axis = 2; axis < rank; ++axis) shape[axis] = window.output_size(axis - 2, shape[axis]);
  }
  ctx.set_shape(0, shape);
}

void run_max_unpool(KernelContext& ctx) {
  const Tensor& x = ctx.input(0);
  Tensor& y = ctx.output(0);
  fill_with(y, scalar_tensor(0, y.dtype()));
  const Ints indices = to_ints(ctx.input(1));
  for (int64_t i = 0; i < x.size(); ++i) {
    require(indices[i] >= 0 && indices[i] < y.size(), "index {} is outside an output of {} elements",
            indices[i], y.size());
    copy_elements(x.dtype(), element_at(x, i), element_at(y, indices[i]), 1);
  }
}

void infer_col2im(InferContext& ctx) {
  require(ctx.dtype(0) != DType::string, "cannot add strings");
  require_integers(ctx, {1, 2});
  const Dims image = ctx.elements(1);
  Dims shape = image;
  shape.insert(shape.begin(), 2, Dim());
  ctx.set_shape(0, shape);
  const Dims& columns = ctx.shape(0, 3);
  shape[0] = columns[0];
  ctx.set_shape(0, shape);

  const Window window = Window::of_convolution(ctx.attrs(), ctx.ints(2));
  require(window.rank() == image.size(), "the block has {} axes, but the image has {}", window.rank(),
          image.size());
  const int64_t taps = element_count(window.kernel);
  shape[1] = floor_div(columns[1], taps);
  require(!differ(shape[1] * taps, columns[1]), "{} rows are not a whole number of blocks of {}", columns[1],
          taps);
  ctx.set_shape(0, shape);
  Dim positions = 1;
  for (size_t axis = 0; axis < image.size(); ++axis)
    positions = positions * window.output_size(axis, image[axis]);
  unify(columns[2], positions, "the numbers of columns and of places for a block");
}

void run_col2im(KernelContext& ctx) {
  const Shape& shape = ctx.output(0).shape();
  const Tensor x = real_parts(ctx.input(0));
  Tensor y = real_parts(ctx.output(0));
  Ints offsets;
  if (x.size() > 0 && y.size() > 0) {
    const Window window = Window::of_convolution(ctx.attrs(), to_ints(ctx.input(2)));
    const IntSpan image = spatial_sizes(shape);
    locate_taps(window, window.resolved_pads(image), image, window.output_sizes(image), 0,
                ctx.input(0).dim(2), offsets);
  }
  const auto add_up = [&]<class T>(T) {
    Tensor sums = Tensor::zeros(dtype_of<T>(), y.shape());
    const Tensor terms = converted(x, sums.dtype());
    const T* term = terms.data<T>();
    const auto parts = static_cast<int64_t>(element_size(ctx.input(0).dtype()) / element_size(x.dtype()));
    const int64_t plane_size = element_count(spatial_sizes(shape)) * parts;
    for (T* plane = sums.data<T>(); plane != sums.data<T>() + sums.size(); plane += plane_size) {
      count_work(std::ssize(offsets));
      for (const int64_t offset : offsets) {
        for (int64_t part = 0; part < parts; ++part, ++term) {
          if (offset >= 0) plane[offset * parts + part] += *term;
        }
      }
    }
    convert(sums, y);
  };
  is_float(x.dtype()) ? add_up(double{}) : add_up(uint64_t{});
}

}  // namespace

OpList unfolding_operators() {
  return {
      {.name = "MaxUnpool",
       .since = 9,
       .inputs = {2, 3},
       .attributes = "kernel_shape pads strides",
       .infer = infer_max_unpool,
       .run = run_max_unpool},
      {.name = "Col2Im",
       .since = 18,
       .inputs = {3},
       .attributes = "dilations pads strides",
       .infer = infer_col2im,
       .run = run_col2im},
  };
}

}  // namespace planish
