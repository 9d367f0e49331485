// Operators that turn sizes into tensors: Shape, Size and Range.
#include <algorithm>
#include <cmath>

#include "base/dtype.hpp"
#include "ops/movement/common.hpp"

namespace planish {
namespace {

/// The dimensions that Shape's `start` and `end` select.
template <class List>
List selected(const List& shape, const Attributes& attrs) {
  const int64_t rank = std::ssize(shape);
  const auto bound = [&](int64_t axis) {
    return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  const int64_t start = bound(attrs.get_int("start", 0));
  return {shape.begin() + start, shape.begin() + std::max(start, bound(attrs.get_int("end", rank)))};
}

void infer_shape(InferContext& ctx) {
  ctx.output(0) = Fact::tensor(DType::int64, Dims(1));
  Dims dims = selected(ctx.shape(0), ctx.attrs());
  ctx.set_shape(0, {std::ssize(dims)});
  ctx.output(0).elements = std::move(dims);
}

void run_shape(KernelContext& ctx) {
  std::ranges::copy(selected(ctx.input(0).shape(), ctx.attrs()), ctx.output(0).data<int64_t>());
}

void infer_size(InferContext& ctx) {
  ctx.output(0) = Fact::tensor(DType::int64, Dims());
  ctx.output(0).elements = Dims{product(ctx.shape(0))};
}

void run_size(KernelContext& ctx) {
  *ctx.output(0).data<int64_t>() = ctx.input(0).size();
}

int64_t real_range_length(const InferContext& ctx) {
  const double span = to_double(ctx.constant(1)) - to_double(ctx.constant(0));
  const double delta = to_double(ctx.constant(2));
  require(delta != 0, "delta must not be 0");
  // Dividing in the inputs' own precision keeps 0.3f / 0.1f at three steps rather than a shade over.
  const double steps =
      ctx.dtype(0) == DType::float64 ? span / delta : static_cast<float>(span) / static_cast<float>(delta);
  require(steps < 0x1p62, "a range of {} in steps of {} is endless or undefined", span, delta);
  return static_cast<int64_t>(std::max(std::ceil(steps), 0.0));
}

void infer_range(InferContext& ctx) {
  ctx.require_same_dtype({0, 1, 2});
  ctx.set_shape(0, Dims(1));
  if (!is_integer(ctx.dtype(0))) return ctx.set_shape(0, {real_range_length(ctx)});

  const Dim start = only_element(ctx, 0);
  const Dim span = only_element(ctx, 1) - start;
  const int64_t delta = only_element(ctx, 2).value();
  require(delta != 0, "delta must not be 0");
  const Dim length = max(delta > 0 ? ceil_div(span, delta) : ceil_div(0 - span, 0 - Dim(delta)), 0);
  ctx.set_shape(0, {length});
  if (start.is_constant() || length.value() > kMaxSymbolicElements) return;
  Dims elements;
  for (int64_t i = 0; i < length.value(); ++i) elements.push_back(start + Dim(i) * delta);
  ctx.output(0).elements = std::move(elements);
}

template <class Wide>
void write_range(Wide start, Wide delta, Tensor& output) {
  for (int64_t i = 0; i < output.size(); ++i) {
    const Wide value = start + static_cast<Wide>(i) * delta;
    if (output.dtype() == dtype_of<Wide>()) {
      static_cast<Wide*>(output.raw())[i] = value;
    } else {
      convert(dtype_of<Wide>(), &value, output.dtype(), element_at(output, i), 1);
    }
  }
}

void run_range(KernelContext& ctx) {
  if (is_integer(ctx.input(0).dtype())) {
    write_range(to_int(ctx.input(0)), to_int(ctx.input(2)), ctx.output(0));
  } else {
    write_range(to_double(ctx.input(0)), to_double(ctx.input(2)), ctx.output(0));
  }
}

}  // namespace

OpList size_operators() {
  return {
      {.name = "Shape",
       .attributes = "end>=15 start>=15",
       .infer = infer_shape,
       .run = run_shape,
       .traits = trait::reads_only_shape | trait::ignores_rounding},
      {.name = "Size",
       .infer = infer_size,
       .run = run_size,
       .traits = trait::reads_only_shape | trait::ignores_rounding},
      {.name = "Range",
       .since = 11,
       .inputs = {3},
       .attributes = "stash_type>=27",
       .infer = infer_range,
       .run = run_range,
       .traits = trait::discontinuous | trait::depends_on_type},
  };
}

}  // namespace planish
