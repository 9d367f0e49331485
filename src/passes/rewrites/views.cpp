// Reshape, Flatten, Squeeze and Unsqueeze. They cost nothing to run, but stand between nodes that would fuse.
#include <set>
#include "base/convert.hpp"
#include "ops/support/spelling.hpp"
#include "passes/analysis/pattern.hpp"
#include "passes/analysis/queries.hpp"
#include "passes/rewrites/rules.hpp"

namespace planish {

using namespace pattern;

Ids fix_reshape_target(Builder& builder, const Node& node) {
  if (!node.is("Reshape") || builder.constant(node.input(1)) != nullptr) return {};
  return {view_as(builder, node.input(0), builder.shape(node.output()))};
}

Ids merge_views(Builder& builder, const Node& node) {
  const Node* inner = builder.producer(node.input(0));
  if (!node.def->is_view || inner == nullptr || !inner->def->is_view) return {};
  return {view_as(builder, inner->input(0), builder.shape(node.output()))};
}

/// A layer that went through Gemm flattens its batch axes first and restores them after. MatMul needs
/// neither.
Ids unflatten_matmul(Builder& builder, const Node& node) {
  static const Pattern rows = any(), weights = constant(), bias = constant();
  static const Pattern layer = op("MatMul", {rows, weights});
  static const Pattern restored = op("Reshape", {layer | (layer + bias), any()});
  const Match found = match(builder, node, restored);
  if (!found) return {};
  const Node* flatten = builder.producer(found[rows]);
  if (flatten == nullptr || !flatten->def->is_view || builder.rank(found[weights]) != 2) return {};
  if (found.has(bias)) {
    if (builder.rank(found[bias]) > 1 || !broadcasts_into(builder, found[bias], found[layer])) return {};
  }

  const Dims& matrix = builder.shape(found[weights]);
  Dims shape = builder.shape(node.output());
  if (shape.empty() || shape.back() != matrix.back()) return {};
  shape.back() = matrix.front();
  const ValueId result = builder.op("MatMul", {view_as(builder, flatten->input(0), shape), found[weights]});
  return {found.has(bias) ? builder.op("Add", {result, found[bias]}) : result};
}

// Exporters slice one axis at a time, and each Slice would be a copy.
Ids merge_slices(Builder& builder, const Node& node) {
  constexpr size_t kAxes = 3, kSteps = 4;
  const Node* const first = node.is("Slice") ? sole_producer(builder, node.inputs[0]) : nullptr;
  if (first == nullptr || !first->is("Slice")) return {};
  std::array<Ints, kSteps + 1> lists;
  for (const Node* const slice : {first, &node}) {
    if (!are_fixed(builder, Ids(slice->inputs.begin() + 1, slice->inputs.end()))) return {};
    const auto count = static_cast<size_t>(builder.constant(slice->inputs[1])->size());
    for (size_t i = 1; i < lists.size(); ++i) {
      const Tensor* const given = builder.constant(slice->input(i));
      std::ranges::copy(given != nullptr ? to_ints(*given)
                        : i == kAxes     ? axis_range(0, count)
                                         : Ints(count, 1),
                        std::back_inserter(lists[i]));
    }
  }
  std::set<size_t> axes;
  for (const int64_t axis : lists[kAxes]) {
    if (!axes.insert(normalise_axis(axis, builder.rank(node.inputs[0]))).second) return {};
  }
  Ids inputs{first->inputs[0]};
  for (size_t i = 1; i < lists.size(); ++i) inputs.push_back(builder.add_ints(lists[i]));
  return {builder.op("Slice", inputs)};
}

}  // namespace planish
