// Brings attention to one form: MatMul(q, kT), one scalar Mul, a mask's Add, Softmax.

#include <cmath>

#include "base/convert.hpp"
#include "passes/analysis/mask_structure.hpp"
#include "passes/analysis/pattern.hpp"
#include "passes/rewrites/rules.hpp"

namespace planish {
namespace {

using namespace pattern;

// Room for the Reshape and Transpose that split the heads, and one more.
constexpr int kMaxMoves = 3;

// A factor smaller or larger than this may be all that keeps the product in range.
constexpr double kWidestScale = 1024;

bool is_plain_scale(const Builder& builder, ValueId factor, ValueId scaled) {
  if (product(builder.shape(factor)) != 1 || !broadcasts_into(builder, factor, scaled)) return false;
  const Tensor* fixed = builder.constant(factor);
  if (fixed == nullptr) return true;
  const double size = std::abs(to_double(*fixed));
  return size >= 1 / kWidestScale && size <= kWidestScale;
}

/// The value as it would be without its scalar factor, which is added to `factors`.
ValueId without_factor(Builder& builder, ValueId id, Ids& factors, int moves_left = kMaxMoves) {
  const Node* node = sole_producer(builder, id);
  if (node == nullptr) return id;
  for (size_t side = 0; side < 2 && node->is("Mul"); ++side) {
    if (!is_plain_scale(builder, node->input(1 - side), node->input(side))) continue;
    factors.push_back(node->input(1 - side));
    return node->input(side);
  }
  if (moves_left == 0 || !(node->def->is_view || node->is("Transpose"))) return id;
  Ids inputs = node->inputs;
  inputs.front() = without_factor(builder, inputs.front(), factors, moves_left - 1);
  return inputs == node->inputs ? id : builder.copy(*node, std::move(inputs)).front();
}

}  // namespace

/// A bias for relative positions, and then a mask. Their sum is one mask, which all layers can share.
Ids merge_attention_masks(Builder& builder, const Node& node) {
  if (!node.is("Softmax") || builder.dtype(node.output()) != DType::float32) return {};
  static const Pattern q = any(), k = any(), scale = scalar(), bias = any(), mask = any();
  static const Pattern raw = op("MatMul", {q, k}), scores = raw * scale | raw;
  static const Pattern attention = op("Softmax", {scores + bias + mask});
  const Match found = match(builder, node, attention);
  if (!found || builder.constant(found[k]) != nullptr) return {};
  return builder.copy(node,
                      {builder.op("Add", {found[scores], builder.op("Add", {found[bias], found[mask]})})});
}

/// A mask that repeats a vector of padding for each query takes memory by the square of the length.
Ids unexpand_attention_mask(Builder& builder, const Node& node) {
  if (!node.is("Softmax")) return {};
  static const Pattern q = any(), k = any(), scale = scalar(), mask = any();
  static const Pattern raw = op("MatMul", {q, k}), scores = raw * scale | raw;
  static const Pattern attention = op("Softmax", {scores + mask});
  const Match found = match(builder, node, attention);
  if (!found) return {};
  const MaskStructure structure = structure_of({builder, found[mask]}, builder.shape(found[scores]));
  if (structure.range || structure.visible.id() == found[mask]) return {};
  return builder.copy(node, {builder.op("Add", {found[scores], structure.visible.id()})});
}

/// Only in float32: float16 exports scale first precisely so that the product does not overflow.
Ids gather_attention_scale(Builder& builder, const Node& node) {
  if (!node.is("Softmax") || builder.dtype(node.output()) != DType::float32) return {};
  static const Pattern q = any(), k = any(), scale = scalar(), mask = any();
  static const Pattern raw = op("MatMul", {q, k}), scores = raw * scale | raw;
  static const Pattern attention = op("Softmax", {(scores + mask) | scores});
  const Match found = match(builder, node, attention);
  if (!found) return {};

  Ids factors;
  const Ids operands{without_factor(builder, found[q], factors), without_factor(builder, found[k], factors)};
  if (factors.empty()) return {};
  if (found.has(scale)) factors.push_back(found[scale]);
  ValueId total = view_as(builder, factors.front(), {});
  for (size_t i = 1; i < factors.size(); ++i)
    total = builder.op("Mul", {total, view_as(builder, factors[i], {})});

  ValueId logits = builder.op("Mul", {builder.op("MatMul", operands), total});
  if (found.has(mask)) logits = builder.op("Add", {logits, found[mask]});
  return builder.copy(node, {logits});
}

}  // namespace planish
