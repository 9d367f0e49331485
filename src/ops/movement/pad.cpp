// Pad, and CenterCropPad, which is a Pad by amounts that depend on sizes.
#include <algorithm>
#include <utility>

#include "ops/movement/common.hpp"
#include "ops/movement/geometry.hpp"
#include "ops/support/axis_maps.hpp"
#include "ops/support/spelling.hpp"

namespace planish {
namespace {

void infer_pad(InferContext& ctx) {
  pad_mode(ctx.attrs());
  require_integers(ctx, {1, 3});
  ctx.require_same_dtype({0, 2});
  Dims shape = ctx.shape(0);
  ctx.set_shape(0, Dims(shape.size()));
  const std::vector<PadAxis> pads = pad_axes(ctx);
  for (size_t axis = 0; axis < shape.size(); ++axis)
    shape[axis] = shape[axis] + pads[axis].before + pads[axis].after;
  ctx.set_shape(0, std::move(shape));
}

/// The part of the output that comes straight from the input.
struct Interior {
  Shape shape;
  Ints corner;
};

Interior copy_interior(const Tensor& input, const std::vector<PadAxis>& pads, Tensor& output) {
  Interior interior;
  Ints skipped;
  for (size_t axis = 0; axis < pads.size(); ++axis) {
    const int64_t size = input.shape()[axis];
    const int64_t before = pads[axis].before.value();
    skipped.push_back(-std::clamp<int64_t>(before, -size, 0));
    interior.corner.push_back(std::max<int64_t>(before, 0));
    interior.shape.push_back(
        std::max<int64_t>(size - skipped.back() + std::min<int64_t>(pads[axis].after.value(), 0), 0));
  }
  if (element_count(interior.shape) == 0) return interior;
  const Ints from = strides_of(input.shape());
  const Ints to = strides_of(output.shape());
  strided_copy(input.dtype(), interior.shape, element_at(input, offset_of(skipped, from)), from,
               element_at(output, offset_of(interior.corner, to)), to);
  return interior;
}

/// Grows the filled box to the whole output, one axis at a time, out of what is in it already.
void fill_borders(PadMode mode, Interior filled, Tensor& output) {
  require(element_count(filled.shape) > 0, "has no elements to pad with");
  const Ints strides = strides_of(output.shape());
  for (size_t axis = output.rank(); axis-- > 0;) {
    const int64_t length = std::exchange(filled.shape[axis], 1);
    const int64_t first = std::exchange(filled.corner[axis], 0);
    const int64_t base = offset_of(filled.corner, strides);
    const auto layer = [&](int64_t position) { return element_at(output, base + position * strides[axis]); };
    for (int64_t position = 0; position < output.shape()[axis]; ++position) {
      const int64_t source = first + pad_source(mode, position - first, length);
      if (source == position) continue;
      strided_copy(output.dtype(), filled.shape, layer(source), strides, layer(position), strides);
    }
    filled.shape[axis] = output.shape()[axis];
  }
}

void run_pad(KernelContext& ctx) {
  Tensor& output = ctx.output(0);
  if (output.size() == 0) return;
  const PadMode mode = pad_mode(ctx.attrs());
  if (mode == PadMode::constant) {
    const bool has_value = ctx.has_input(2) && ctx.input(2).size() > 0;
    const Tensor value = has_value ? ctx.input(2) : Tensor::zeros(output.dtype(), {});
    require(value.size() == 1, "the constant value must be a scalar, but its shape is {}", value.shape());
    fill_with(output, value);
  }
  Interior interior = copy_interior(ctx.input(0), pad_axes(InputFacts(ctx)), output);
  if (mode != PadMode::constant) fill_borders(mode, std::move(interior), output);
}

Ids upgrade_pad(Builder& builder, const Node& node) {
  const ValueId pads = ints_input(builder, node, node.opset < 2 ? "paddings" : "pads");
  const float value = node.attrs.get_float("value", 0);
  const ValueId filler =
      node.attrs.has("value") ? builder.add_scalar(value, builder.dtype(node.input(0))) : kNoValue;
  return {builder.op("Pad", {node.input(0), pads, filler},
                     {{"mode", node.attrs.get_string("mode", "constant")}})};
}

std::vector<size_t> centred_axes(const InferContext& ctx) {
  const Ints& axes = ctx.attrs().get_ints("axes");
  return distinct_axes(axes.empty() ? axis_range(0, ctx.rank(0)) : axes, ctx.rank(0));
}

void infer_center_crop_pad(InferContext& ctx) {
  require_integers(ctx, {1});
  Dims shape = ctx.shape(0);
  ctx.set_shape(0, Dims(shape.size()));
  const std::vector<size_t> axes = centred_axes(ctx);
  const Dims sizes = ctx.elements(1);
  require(sizes.size() == axes.size(), "needs {} sizes, but has {}", axes.size(), sizes.size());
  for (size_t i = 0; i < axes.size(); ++i) shape[axes[i]] = sizes[i];
  ctx.set_shape(0, std::move(shape));
}

void run_center_crop_pad(KernelContext& ctx) {
  const Tensor& input = ctx.input(0);
  Tensor& output = ctx.output(0);
  std::vector<PadAxis> pads;
  for (size_t axis = 0; axis < input.rank(); ++axis) {
    // The odd element is added or removed at the end.
    const int64_t growth = output.shape()[axis] - input.shape()[axis];
    pads.push_back({growth / 2, growth - growth / 2});
  }
  fill_with(output, Tensor::zeros(output.dtype(), {}));
  copy_interior(input, pads, output);
}

std::optional<size_t> map_pad_axis(const InferContext& ctx, size_t input, size_t axis) {
  return input == 0 && pad_axes(ctx)[axis].before == 0 ? std::optional(axis) : std::nullopt;
}

}  // namespace

std::vector<PadAxis> pad_axes(const InferContext& ctx) {
  const size_t rank = ctx.rank(0);
  const std::vector<size_t> axes = distinct_axes(ctx.has_input(3) ? ctx.ints(3) : axis_range(0, rank), rank);
  const Dims amounts = ctx.elements(1);
  require(amounts.size() == 2 * axes.size(), "needs {} pads for {} axes, but has {}", 2 * axes.size(),
          axes.size(), amounts.size());
  std::vector<PadAxis> pads(rank, {0, 0});
  for (size_t i = 0; i < axes.size(); ++i) pads[axes[i]] = {amounts[i], amounts[axes.size() + i]};
  return pads;
}

PadMode pad_mode(const Attributes& attrs) {
  return chosen<PadMode>(attrs, "mode", {"constant", "reflect", "edge", "wrap"});
}

int64_t pad_source(PadMode mode, int64_t position, int64_t length) {
  if (mode == PadMode::edge || length == 1) return std::clamp<int64_t>(position, 0, length - 1);
  const int64_t period = mode == PadMode::wrap ? length : 2 * (length - 1);
  const int64_t phase = (position % period + period) % period;
  return phase < length ? phase : period - phase;
}

OpList pad_operators() {
  return {
      {.name = "Pad", .attributes = "mode paddings->pads value->2", .expand = upgrade_pad},
      {.name = "Pad", .since = 2, .attributes = "mode pads->1 value->2", .expand = upgrade_pad},
      {.name = "Pad",
       .since = 11,
       .inputs = {2, 4},
       .attributes = "mode",
       .infer = infer_pad,
       .run = run_pad,
       .traits = trait::keeps_range | trait::copies_elements,
       .map_axis = map_pad_axis},
      {.name = "CenterCropPad",
       .since = 18,
       .inputs = {2},
       .attributes = "axes",
       .infer = infer_center_crop_pad,
       .run = run_center_crop_pad},
  };
}

}  // namespace planish
