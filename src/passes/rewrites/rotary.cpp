// Finds rotary embedding as the transformers package spells it: x * cos + concat(-second half, first half) *
// sin.
#include "ops/movement/geometry.hpp"
#include "ops/support/input_facts.hpp"
#include "ops/transformer/rotate.hpp"
#include "passes/analysis/pattern.hpp"
#include "passes/rewrites/rules.hpp"

namespace planish {
namespace {

/// Whether `part` is the first or the second half of the last axis of `whole`.
bool is_half_of(const Builder& builder, ValueId part, ValueId whole, int64_t which) {
  const Node* const slice = builder.producer(part);
  if (slice == nullptr || !slice->is("Slice") || slice->inputs[0] != whole) return false;
  Dims shape = builder.shape(part);
  const int64_t half = shape.back().value();
  shape.back() = 2 * half;
  const std::vector<SliceAxis> axes = slice_axes(InputFacts(builder, *slice));
  return shape == builder.shape(whole) && axes.back().start == which * half &&
         std::ranges::all_of(axes, [](const SliceAxis& axis) { return axis.step == 1; });
}

}  // namespace

Ids recognise_rotary(Builder& builder, const Node& node) {
  if (!node.is("Add") || builder.dtype(node.output()) != DType::float32) return {};
  using namespace pattern;
  static const Pattern first = any(), second = any(), sin = any(), a = any(), b = any();
  static const Pattern swapped = op("Concat", {op("Neg", {second}), first});
  static const Pattern rotary = a * b + swapped * sin;
  const Match found = match(builder, node, rotary);
  if (!found) return {};
  const size_t rank = builder.rank(found[swapped]);
  if (normalise_axis(found.node(swapped)->attrs.get_int("axis"), rank) + 1 != rank) return {};
  for (const auto& [x, cos] : {std::pair(found[a], found[b]), std::pair(found[b], found[a])}) {
    const Dims& angles = builder.shape(cos);
    if (is_half_of(builder, found[first], x, 0) && is_half_of(builder, found[second], x, 1) &&
        !angles.empty() && angles == builder.shape(found[sin]) && angles.back() == builder.shape(x).back())
      return {builder.op(kRotate, {x, cos, found[sin]}, {{"per_feature", true}})};
  }
  return {};
}

}  // namespace planish
