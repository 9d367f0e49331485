// Transpose, Slice, Concat and their kin, as copies of boxes.
#include <cstring>

#include "backends/cpu/conv/phases.hpp"
#include "backends/cpu/matrices.hpp"
#include "backends/cpu/movement/boxes.hpp"
#include "backends/cpu/simd/layout.hpp"
#include "backends/cpu/steps.hpp"
#include "backends/cpu/tasks.hpp"
#include "ops/movement/common.hpp"
#include "ops/movement/geometry.hpp"

namespace planish::cpu {
namespace {

Box whole_output(const BindRequest& request, Ints from_strides, int64_t from_offset = 0, size_t output = 0) {
  const Shape shape = request.output_shape(output);
  return {.shape = shape,
          .from_strides = std::move(from_strides),
          .to_strides = strides_of(shape),
          .from_offset = from_offset,
          .output = output};
}

Call bind_transpose(const BindRequest& request) {
  Ints strides = permuted(strides_of(request.input_shape(0)), request.node.attrs.get_ints("perm"));
  if (request.node.attrs.get_ints("perm").empty()) std::ranges::reverse(strides);
  return copy_boxes(request, {whole_output(request, std::move(strides))});
}

Call bind_expand(const BindRequest& request) {
  // A target that is known only at run time has yet to be checked.
  if (!is_concrete(request.facts().elements(1))) return {};
  return copy_boxes(
      request, {whole_output(request, broadcast_strides(request.input_shape(0), request.output_shape()))});
}

Call bind_slice(const BindRequest& request) {
  SourceBox source = slice_box(request.facts());
  return copy_boxes(request, {whole_output(request, std::move(source.strides), source.offset)});
}

Call bind_split(const BindRequest& request) {
  if (std::ranges::count(request.node.outputs, kNoValue) > 0) return {};
  const size_t axis = split_parts(request.facts()).axis;
  const Ints strides = strides_of(request.input_shape(0));
  std::vector<Box> boxes;
  int64_t start = 0;
  for (size_t i = 0; i < request.outputs.size(); start += request.output_shape(i++)[axis]) {
    boxes.push_back(whole_output(request, strides, start * strides[axis], i));
  }
  return copy_boxes(request, std::move(boxes));
}

Call bind_concat(const BindRequest& request) {
  const Ints strides = strides_of(request.output_shape());
  const size_t axis = normalise_axis(request.node.attrs.get_int("axis"), strides.size());
  std::vector<Box> boxes;
  int64_t start = 0;
  for (size_t i = 0; i < request.inputs.size(); ++i) {
    const Shape shape = request.input_shape(i);
    if (element_count(shape) == 0) {
      boxes.push_back({.shape = {0}, .from_strides = {1}, .to_strides = {1}, .input = i});
      continue;
    }
    boxes.push_back({.shape = shape,
                     .from_strides = strides_of(shape),
                     .to_strides = strides,
                     .to_offset = start * strides[axis],
                     .input = i});
    start += shape[axis];
  }
  return copy_boxes(request, std::move(boxes));
}

/// Each axis becomes two: the repetition, and the position in the input.
Call bind_tile(const BindRequest& request) {
  const Shape shape = request.input_shape(0), tiled = request.output_shape();
  if (2 * shape.size() > kMaxRank) return {};
  const Ints strides = strides_of(shape);
  Box box;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    box.shape.insert(box.shape.end(), {tiled[axis] / shape[axis], shape[axis]});
    box.from_strides.insert(box.from_strides.end(), {0, strides[axis]});
  }
  box.to_strides = strides_of(box.shape);
  return copy_boxes(request, {std::move(box)});
}

/// The box is [batch, channel, row, row in block, column in block, column], so that its long axis is last.
Call bind_blocks(const BindRequest& request) {
  const bool to_space = request.node.is("DepthToSpace");
  const Shape deep = to_space ? request.input_shape(0) : request.output_shape();
  const int64_t block = request.node.attrs.get_int("blocksize");
  const int64_t channels = deep[1] / (block * block), plane = deep[2] * deep[3], width = deep[3] * block;
  const bool is_dcr = request.node.attrs.get_string("mode", "DCR") == "DCR";
  const int64_t in_block = is_dcr ? channels * plane : plane;
  Box box{.shape = {deep[0], channels, deep[2], block, block, deep[3]},
          .from_strides = {deep[1] * plane, is_dcr ? plane : block * block * plane, deep[3], block * in_block,
                           in_block, 1},
          .to_strides = {deep[1] * plane, block * block * plane, block * width, width, 1, block}};
  if (!to_space) std::swap(box.from_strides, box.to_strides);
  return copy_boxes(request, {std::move(box)});
}

void infer_interleave(InferContext& ctx) {
  const auto [inputs, strides, splits] = ops::kInterleave.params(ctx.node());
  Dims shape = ctx.shape(0, strides.size() + 2);
  for (size_t i = 0; i < strides.size(); ++i) shape[i + 1] = shape[i + 1] * strides[i];
  const std::vector<PhaseBox> pieces = phase_boxes(strides, splits);
  shape.back() = floor_div(shape.back(), element_count(pieces.front().sizes));
  ctx.set_shape(0, std::move(shape));
}

Call bind_interleave(const BindRequest& request) {
  const auto [inputs, strides, splits] = ops::kInterleave.params(request.node);
  const Ints output_strides = strides_of(request.output_shape());
  std::vector<Box> boxes;
  for (const PhaseBox& piece : phase_boxes(strides, splits)) {
    // The input is [batch, pixels..., phases..., channels], and the box has each phase after its own axis.
    Shape parts = request.input_shape(boxes.size());
    parts.back() = request.output_shape().back();
    parts.insert(parts.end() - 1, piece.sizes.begin(), piece.sizes.end());
    Box box{.to_strides = {output_strides.front()}, .input = boxes.size()};
    Ints order{0};
    for (int64_t axis = 1; axis <= std::ssize(strides); ++axis) {
      order.insert(order.end(), {axis, axis + std::ssize(strides)});
      box.to_strides.insert(box.to_strides.end(),
                            {output_strides[axis] * strides[axis - 1], output_strides[axis]});
      box.to_offset += piece.first[axis - 1] * output_strides[axis];
    }
    order.push_back(std::ssize(order));
    box.to_strides.push_back(1);
    box.shape = permuted(parts, order);
    box.from_strides = permuted(strides_of(parts), order);
    boxes.push_back(std::move(box));
  }
  return copy_boxes(request, std::move(boxes));
}

}  // namespace

StepKinds copy_steps() {
  return {{"Transpose", bind_transpose},
          {"Expand", bind_expand},
          {"Tile", bind_tile},
          {"Slice", bind_slice},
          {"Split", bind_split},
          {"Concat", bind_concat},
          {"DepthToSpace", bind_blocks},
          {"SpaceToDepth", bind_blocks},
          {ops::kInterleave, bind_interleave, infer_interleave}};
}

}  // namespace planish::cpu
