// Reshape, Flatten, Squeeze and Unsqueeze. They cost nothing to run, but stand between nodes that would fuse.
#include "passes/analysis/pattern.hpp"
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

}  // namespace planish
