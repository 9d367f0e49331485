#include <algorithm>

#include "ops/movement/common.hpp"
#include "ops/movement/geometry.hpp"
#include "ops/support/axis_maps.hpp"
#include "ops/support/spelling.hpp"

namespace planish {
namespace {

// No axis is longer, so a bound or step past this means "all the way", whatever the size.
constexpr int64_t kPastAnyAxis = int64_t{1} << 48;

/// A start or end, counted from the front and no less than `least`. Unknown where its sign is.
Dim from_front(const Dim& bound, const Dim& size, int64_t least) {
  if (bound.is_constant()) {
    if (bound.value() > kPastAnyAxis) return size;
    if (bound.value() < -kPastAnyAxis) return least;
  }
  if (bound.is_non_negative() || bound == size) return bound;
  return (-1 - bound).is_non_negative() ? max(size + bound, least) : Dim();
}

SliceAxis slice_axis(const Dim& size, const Dim& start, const Dim& end, const Dim& given_step) {
  if (!given_step.is_constant()) return {};
  const int64_t step = std::clamp(given_step.value(), -kPastAnyAxis, kPastAnyAxis);
  require(step != 0, "a step must not be 0");
  if (step < 0) {
    const Dim first = start == -1 ? size - 1 : min(from_front(start, size, 0), size - 1);
    const Dim span = first - from_front(end, size, -1);
    return {first, ceil_div(span == size ? size : max(span, 0), -step), step};
  }
  const Dim first = from_front(start, size, 0);
  const Dim last = min(from_front(end, size, 0), size);
  return {min(first, size), ceil_div(first == 0 ? last : max(last - first, 0), step), step};
}

void infer_slice(InferContext& ctx) {
  require_integers(ctx, {1, 2, 3, 4});
  ctx.set_shape(0, Dims(ctx.rank(0)));
  Dims shape;
  for (const SliceAxis& axis : slice_axes(ctx)) shape.push_back(axis.length);
  ctx.set_shape(0, std::move(shape));
}

void run_slice(KernelContext& ctx) {
  const SourceBox box = slice_box(InputFacts(ctx));
  read_box(ctx.input(0), box.offset, box.strides, ctx.output(0));
}

Ids upgrade_slice(Builder& builder, const Node& node) {
  require(node.attrs.has("starts") && node.attrs.has("ends"), "needs the attributes starts and ends");
  return {builder.op("Slice", {node.input(0), ints_input(builder, node, "starts"),
                               ints_input(builder, node, "ends"), ints_input(builder, node, "axes")})};
}

std::optional<size_t> map_slice_axis(const InferContext& ctx, size_t input, size_t axis) {
  return input == 0 && slice_axes(ctx)[axis].step == 1 ? std::optional(axis) : std::nullopt;
}

}  // namespace

std::vector<SliceAxis> slice_axes(const InferContext& ctx) {
  const Dims& shape = ctx.shape(0);
  const Dims starts = ctx.elements(1);
  const Dims ends = ctx.elements(2);
  const size_t count = starts.size();
  const std::vector<size_t> axes =
      distinct_axes(ctx.has_input(3) ? ctx.ints(3) : axis_range(0, count), shape.size());
  const Dims steps = ctx.has_input(4) ? ctx.elements(4) : Dims(count, 1);
  require(ends.size() == count && axes.size() == count && steps.size() == count,
          "has {} starts, {} ends, {} axes and {} steps, which must be as many", count, ends.size(),
          axes.size(), steps.size());
  std::vector<SliceAxis> result;
  for (const Dim& size : shape) result.push_back({0, size, 1});
  for (size_t i = 0; i < count; ++i)
    result[axes[i]] = slice_axis(shape[axes[i]], starts[i], ends[i], steps[i]);
  return result;
}

SourceBox slice_box(const InferContext& ctx) {
  const std::vector<SliceAxis> axes = slice_axes(ctx);
  SourceBox box{.strides = strides_of(to_shape(ctx.shape(0)))};
  for (size_t axis = 0; axis < axes.size(); ++axis) {
    const int64_t length = axes[axis].length.value();
    if (length > 0) box.offset += axes[axis].start.value() * box.strides[axis];
    // A step that is never taken may be large enough to overflow.
    if (length > 1) box.strides[axis] *= axes[axis].step.value();
  }
  return box;
}

OpList slice_operators() {
  return {
      {.name = "Slice", .attributes = "axes->3 ends->2 starts->1", .expand = upgrade_slice},
      {.name = "Slice",
       .since = 10,
       .inputs = {3, 5},
       .infer = infer_slice,
       .run = run_slice,
       .moved_inputs = 1,
       .traits = trait::keeps_range,
       .map_axis = map_slice_axis},
  };
}

}  // namespace planish
