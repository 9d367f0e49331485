// Operators that give the same elements another shape.
#include <algorithm>

#include "ops/movement/common.hpp"

namespace planish {
namespace {

Ids expand_identity(Builder& builder, const Node& node) {
  builder.fact(node.input(0));
  return node.inputs;
}

/// Whether a tensor of this shape is sure to be empty if `size` is 0.
bool is_factor(const Dim& size, const Dims& shape) {
  for (size_t first = 0; first < shape.size(); ++first) {
    Dim run = 1;
    for (size_t last = first; last < shape.size(); ++last) {
      run = run * shape[last];
      // Whatever 0 is broadcast with, the result is 0.
      if (!run.is_constant() && broadcast(run, size) == run) return true;
    }
  }
  const Dim count = product(shape);
  return size.is_non_negative() && floor_div(count, size) * size == count;
}

/// What one entry of Reshape's target makes its axis; unknown where that takes the other axes to tell.
Dim target_size(const Dim& entry, size_t axis, const std::optional<Dims>& input, bool zero_copies) {
  if (entry == -1) return {};
  if (entry == 0 && zero_copies) {
    if (!input) return {};
    require(axis < input->size(), "the target has 0 on axis {}, which {} lacks", axis, *input);
    return (*input)[axis];
  }
  // A symbolic entry may yet turn out to be -1, or a 0 that copies. It is taken at its word only if neither
  // can happen, or if there would then be no elements to get wrong.
  const bool can_copy = zero_copies && (!input || axis < input->size());
  if (entry.is_constant() || (entry - (can_copy ? 1 : 0)).is_non_negative()) return entry;
  return input && is_factor(entry, *input) ? entry : Dim();
}

/// The size of the one open axis. Sizes on both sides cancel first, which saves dividing polynomials and lets
/// an empty batch through.
Dim remaining_size(Dims input, const Dims& output, size_t open_axis) {
  Dim divisor = 1;
  for (size_t axis = 0; axis < output.size(); ++axis) {
    if (axis == open_axis) continue;
    if (const auto twin = std::ranges::find(input, output[axis]); twin != input.end()) {
      *twin = 1;
    } else {
      divisor = divisor * output[axis];
    }
  }
  require(divisor != 0, "-1 could stand for any size when another is 0");
  return floor_div(product(input), divisor);
}

void infer_reshape(InferContext& ctx) {
  require_integers(ctx, {1});
  const Dims target = ctx.elements(1);
  const auto is_valid = [](const Dim& entry) { return !entry.is_constant() || entry.value() >= -1; };
  require(std::ranges::all_of(target, is_valid) && std::ranges::count(target, -1) <= 1,
          "the target {} may have no negative size but a single -1", target);
  const bool zero_copies = !ctx.attrs().get_bool("allowzero");
  Dims shape(target.size());
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    shape[axis] = target_size(target[axis], axis, ctx.fact(0).shape, zero_copies);
  }
  ctx.set_shape(0, shape);

  const Dims& input = ctx.shape(0);
  if (std::ranges::count_if(shape, &Dim::is_unknown) == 1) {
    const auto open = static_cast<size_t>(std::ranges::find_if(shape, &Dim::is_unknown) - shape.begin());
    // With everything else known, leaving the axis open is what asks for the target's contents at bind time.
    if (target[open].is_unknown() && is_concrete(input)) return;
    shape[open] = remaining_size(input, shape, open);
  }
  require(!differ(product(shape), product(input)), "cannot reshape {} to {}", input, target);
  ctx.set_shape(0, std::move(shape));
}

Ids upgrade_reshape(Builder& builder, const Node& node) {
  return {builder.op("Reshape", {node.input(0), builder.add_ints(node.attrs.get_ints("shape"))})};
}

void infer_flatten(InferContext& ctx) {
  ctx.set_shape(0, Dims(2));
  const Dims& shape = ctx.shape(0);
  const int64_t given = ctx.attrs().get_int("axis", 1);
  const size_t axis = given == std::ssize(shape) ? shape.size() : normalise_axis(given, shape.size());
  ctx.set_shape(0, {product(shape, 0, axis), product(shape, axis, shape.size())});
}

void infer_squeeze(InferContext& ctx) {
  require_integers(ctx, {1});
  const Dims& input = ctx.shape(0);
  Dims shape;
  if (!ctx.has_input(1)) {
    for (const Dim& dim : input) {
      if ((dim - 2).is_non_negative() || dim.value() != 1) shape.push_back(dim);
    }
    return ctx.set_shape(0, std::move(shape));
  }
  const size_t count = ctx.elements(1).size();
  const auto removable = std::ranges::count_if(input, [](const Dim& dim) { return !differ(dim, 1); });
  require(static_cast<ptrdiff_t>(count) <= removable, "cannot remove {} axes of size 1 from {}", count,
          input);
  ctx.set_shape(0, Dims(input.size() - count));
  const std::vector<size_t> axes = distinct_axes(ctx.ints(1), input.size());
  for (size_t axis = 0; axis < input.size(); ++axis) {
    if (std::ranges::find(axes, axis) == axes.end()) {
      shape.push_back(input[axis]);
    } else {
      require(!differ(input[axis], 1), "cannot remove axis {} of {}, whose size is not 1", axis, input);
    }
  }
  ctx.set_shape(0, std::move(shape));
}

Ids upgrade_squeeze(Builder& builder, const Node& node) {
  const bool names_axes = !node.attrs.get_ints("axes").empty();
  return {builder.op("Squeeze", {node.input(0), names_axes ? ints_input(builder, node, "axes") : kNoValue})};
}

void infer_unsqueeze(InferContext& ctx) {
  require_integers(ctx, {1});
  const Dims& input = ctx.shape(0);
  Dims shape(input.size() + ctx.elements(1).size());
  ctx.set_shape(0, shape);
  for (const size_t axis : distinct_axes(ctx.ints(1), shape.size())) shape[axis] = 1;
  auto next = input.begin();
  for (Dim& dim : shape) {
    if (dim.is_unknown()) dim = *next++;
  }
  ctx.set_shape(0, std::move(shape));
}

Ids upgrade_unsqueeze(Builder& builder, const Node& node) {
  require(node.attrs.has("axes"), "needs the attribute axes");
  return {builder.op("Unsqueeze", {node.input(0), ints_input(builder, node, "axes")})};
}

}  // namespace

OpList view_operators() {
  return {
      {.name = "Identity", .expand = expand_identity, .takes_containers = true},
      {.name = "Reshape", .attributes = "shape->1", .expand = upgrade_reshape},
      {.name = "Reshape",
       .since = 5,
       .inputs = {2},
       .attributes = "allowzero>=14",
       .infer = infer_reshape,
       .is_view = true,
       .shape_input = 1},
      {.name = "Flatten", .attributes = "axis", .infer = infer_flatten, .is_view = true},
      {.name = "Squeeze", .attributes = "axes->1", .expand = upgrade_squeeze},
      {.name = "Squeeze", .since = 13, .inputs = {1, 2}, .infer = infer_squeeze, .is_view = true},
      {.name = "Unsqueeze", .attributes = "axes->1", .expand = upgrade_unsqueeze},
      {.name = "Unsqueeze", .since = 13, .inputs = {2}, .infer = infer_unsqueeze, .is_view = true},
  };
}

}  // namespace planish
