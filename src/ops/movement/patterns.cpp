// Operators that move or set elements in a fixed pattern: blocks, triangles, diagonals and reversals.
#include <algorithm>

#include "base/dtype.hpp"
#include "ops/movement/common.hpp"
#include "ops/support/axis_maps.hpp"

namespace planish {
namespace {

bool has_depth_last(const Attributes& attrs) {
  return choice_of(attrs, "mode", {"DCR", "CRD"}) == 0;
}

int64_t block_size(const Attributes& attrs) {
  has_depth_last(attrs);
  const int64_t size = attrs.get_int("blocksize");
  require(size > 0, "blocksize must be positive, but is {}", size);
  return size;
}

Dim in_blocks(const Dim& size, const Dim& block) {
  Dim count = floor_div(size, block);
  require(!differ(count * block, size), "{} does not divide into blocks of {}", size, block);
  return count;
}

void infer_depth_to_space(InferContext& ctx) {
  const Dim block = block_size(ctx.attrs());
  ctx.set_shape(0, Dims(4));
  const Dims& shape = ctx.shape(0, 4);
  ctx.set_shape(0, {shape[0], in_blocks(shape[1], block * block), shape[2] * block, shape[3] * block});
}

void infer_space_to_depth(InferContext& ctx) {
  const Dim block = block_size(ctx.attrs());
  ctx.set_shape(0, Dims(4));
  const Dims& shape = ctx.shape(0, 4);
  ctx.set_shape(0,
                {shape[0], shape[1] * block * block, in_blocks(shape[2], block), in_blocks(shape[3], block)});
}

/// Both directions copy the box [batch, channel, row, row in block, column, column in block], which is dense
/// on the spatial side.
void run_blocks(KernelContext& ctx) {
  const Tensor& input = ctx.input(0);
  Tensor& output = ctx.output(0);
  if (output.size() == 0) return;
  const bool to_space = ctx.node().op == "DepthToSpace";
  const Shape& deep = to_space ? input.shape() : output.shape();
  const int64_t block = block_size(ctx.attrs());
  const int64_t channels = deep[1] / (block * block);
  const int64_t plane = deep[2] * deep[3];
  const bool depth_last = has_depth_last(ctx.attrs());
  const int64_t in_block = depth_last ? channels * plane : plane;
  const Shape box{deep[0], channels, deep[2], block, deep[3], block};
  const Ints strides{
      deep[1] * plane, depth_last ? plane : block * block * plane, deep[3], block * in_block, 1, in_block};
  const Ints dense = strides_of(box);
  strided_copy(input.dtype(), box, input.raw(), to_space ? strides : dense, output.raw(),
               to_space ? dense : strides);
}

void infer_trilu(InferContext& ctx) {
  require_integers(ctx, {1});
  require(ctx.rank(0) >= 2, "needs a matrix or a batch of them, but has {}", ctx.shape(0));
  ctx.set_shape(0, ctx.shape(0));
}

void run_trilu(KernelContext& ctx) {
  const Tensor& input = ctx.input(0);
  Tensor& output = ctx.output(0);
  const int64_t rows = input.dim(-2);
  const int64_t columns = input.dim(-1);
  const int64_t diagonal = std::clamp(ctx.has_input(1) ? to_int(ctx.input(1)) : 0, -rows, columns);
  const bool upper = ctx.attrs().get_bool("upper", true);
  fill_with(output, Tensor::zeros(output.dtype(), {}));
  for (int64_t row = 0; row * columns < input.size(); ++row) {
    const int64_t edge = std::clamp<int64_t>(row % rows + diagonal + (upper ? 0 : 1), 0, columns);
    const int64_t first = row * columns + (upper ? edge : 0);
    copy_elements(input.dtype(), element_at(input, first), element_at(output, first),
                  upper ? columns - edge : edge);
  }
}

void infer_eye_like(InferContext& ctx) {
  if (ctx.attrs().has("dtype")) ctx.set_dtype(0, dtype_from_code(ctx.attrs().get_int("dtype")));
  ctx.set_shape(0, Dims(2));
  ctx.set_shape(0, ctx.shape(0, 2));
}

void run_eye_like(KernelContext& ctx) {
  Tensor& output = ctx.output(0);
  const int64_t rows = output.dim(0);
  const int64_t columns = output.dim(1);
  const int64_t diagonal = std::clamp(ctx.attrs().get_int("k", 0), -rows, columns);
  const Tensor one = scalar_tensor(1, output.dtype());
  fill_with(output, Tensor::zeros(output.dtype(), {}));
  for (int64_t row = std::max<int64_t>(-diagonal, 0); row < std::min(rows, columns - diagonal); ++row) {
    copy_elements(output.dtype(), one.raw(), element_at(output, row * columns + row + diagonal), 1);
  }
}

void infer_one_hot(InferContext& ctx) {
  ctx.set_dtype(0, ctx.dtype(2));
  Dims shape = ctx.shape(0);
  const size_t axis = normalise_axis(ctx.attrs().get_int("axis", -1), shape.size() + 1);
  shape.insert(shape.begin() + static_cast<ptrdiff_t>(axis), only_element(ctx, 1));
  ctx.set_shape(0, std::move(shape));
  require(!differ(product(ctx.shape(2)), 2), "the values must be an off and an on, but are {}", ctx.shape(2));
}

void run_one_hot(KernelContext& ctx) {
  Tensor& output = ctx.output(0);
  const Tensor& values = ctx.input(2);
  const AroundAxis hot(output.shape(), normalise_axis(ctx.attrs().get_int("axis", -1), output.rank()));
  fill_with(output, values);
  int64_t i = 0;
  for (const int64_t index : to_ints(ctx.input(0))) {
    if (index >= -hot.length && index < hot.length) {
      const int64_t row = i / hot.inner * hot.length + checked_index(index, hot.length);
      copy_elements(values.dtype(), element_at(values, 1),
                    element_at(output, row * hot.inner + i % hot.inner), 1);
    }
    ++i;
  }
}

size_t batch_axis(const Attributes& attrs) {
  const int64_t batch = attrs.get_int("batch_axis", 1);
  const int64_t time = attrs.get_int("time_axis", 0);
  require((batch == 0 || batch == 1) && time == 1 - batch,
          "batch_axis and time_axis must be 0 and 1 either way round, but are {} and {}", batch, time);
  return static_cast<size_t>(batch);
}

void infer_reverse_sequence(InferContext& ctx) {
  require_integers(ctx, {1});
  const size_t batch = batch_axis(ctx.attrs());
  const Dims& shape = ctx.shape(0);
  require(shape.size() >= 2, "needs a batch axis and a time axis, but has {}", shape);
  ctx.set_shape(0, shape);
  unify(ctx.shape(1, 1)[0], shape[batch], "the number of lengths and the batch size");
}

void run_reverse_sequence(KernelContext& ctx) {
  const Tensor& input = ctx.input(0);
  Tensor& output = ctx.output(0);
  const size_t batch = batch_axis(ctx.attrs());
  const int64_t steps = input.shape()[1 - batch];
  const Ints strides = strides_of(input.shape());
  const int64_t step = strides[1 - batch];
  copy_elements(input.dtype(), input.raw(), output.raw(), input.size());
  int64_t first = 0;
  for (const int64_t length : to_ints(ctx.input(1))) {
    require(length >= 0 && length <= steps, "a length of {} does not fit {} steps", length, steps);
    if (length > 1) {
      strided_copy(input.dtype(), std::array{length, strides[1]},
                   element_at(input, first + (length - 1) * step), std::array<int64_t, 2>{-step, 1},
                   element_at(output, first), std::array<int64_t, 2>{step, 1});
    }
    first += strides[batch];
  }
}

std::optional<size_t> map_one_hot_axis(const InferContext& ctx, size_t input, size_t axis) {
  const size_t added = normalise_axis(ctx.attrs().get_int("axis", -1), ctx.rank(0) + 1);
  return keeps_all_axes(ctx, input, axis < added ? axis : axis + 1);
}

}  // namespace

OpList pattern_operators() {
  return {
      {.name = "DepthToSpace",
       .attributes = "blocksize mode>=11",
       .infer = infer_depth_to_space,
       .run = run_blocks,
       .traits = trait::copies_elements,
       .map_axis = keeps_batch_axis},
      {.name = "SpaceToDepth",
       .attributes = "blocksize mode>=28",
       .infer = infer_space_to_depth,
       .run = run_blocks,
       .traits = trait::copies_elements,
       .map_axis = keeps_batch_axis},
      {.name = "Trilu",
       .since = 14,
       .inputs = {1, 2},
       .attributes = "upper",
       .infer = infer_trilu,
       .run = run_trilu,
       .traits = trait::copies_elements},
      {.name = "EyeLike",
       .since = 9,
       .attributes = "dtype k",
       .infer = infer_eye_like,
       .run = run_eye_like,
       .traits = trait::copies_elements},
      {.name = "OneHot",
       .since = 9,
       .inputs = {3},
       .attributes = "axis",
       .infer = infer_one_hot,
       .run = run_one_hot,
       .traits = trait::copies_elements,
       .map_axis = map_one_hot_axis},
      {.name = "ReverseSequence",
       .since = 10,
       .inputs = {2},
       .attributes = "batch_axis time_axis",
       .infer = infer_reverse_sequence,
       .run = run_reverse_sequence,
       .traits = trait::copies_elements},
  };
}

}  // namespace planish
