#include "passes/fusion/attention.hpp"

#include <cfloat>
#include <cmath>

#include "base/convert.hpp"
#include "ops/math/matmul.hpp"
#include "ops/support/permuted.hpp"
#include "passes/analysis/mask_structure.hpp"
#include "passes/analysis/pattern.hpp"
#include "passes/analysis/queries.hpp"

namespace planish {
namespace {

bool keeps_last_axis(const Ints& permutation) {
  return permutation.back() + 1 == std::ssize(permutation);
}

}  // namespace

Dims StridedInput::shape_from(Dims stored) const {
  if (heads) {
    require(!stored.empty() && heads->first + heads->count * heads->depth <= stored.back().value(),
            "the heads lie outside {}", stored);
    stored.back() = heads->count;
    stored.emplace_back(heads->depth);
  }
  stored = permuted(stored, permutation);
  if (part >= 0) stored.erase(stored.begin());
  return stored;
}

Dims AttentionParams::shared_shape(const StridedInput& input, Dims stored) const {
  Dims shape = input.shape_from(std::move(stored));
  if (group > 1) shape.at(1) = shape.at(1) * group;
  return shape;
}

Dims AttentionParams::product_shape(Dims stored_queries, Dims stored_keys) const {
  return matmul_shape(queries.shape_from(std::move(stored_queries)),
                      shared_shape(keys, std::move(stored_keys)));
}

void infer_attention(InferContext& ctx) {
  const auto params = params_of<AttentionParams>(ctx.node());
  ctx.require_same_dtype({params.queries.values.index, params.keys.values.index, params.values.values.index});
  infer_mixed_attention(ctx);
}

void infer_mixed_attention(InferContext& ctx) {
  const auto params = params_of<AttentionParams>(ctx.node());
  Dims scores = params.product_shape(ctx.shape(params.queries.values), ctx.shape(params.keys.values));
  for (const InputRef operand : {params.mask, params.first_keys, params.end_keys, params.sinks}) {
    if (operand) scores = broadcast(scores, ctx.shape(operand));
  }
  const Dims values = params.shared_shape(params.values, ctx.shape(params.values.values));
  ctx.set_shape(0, permuted(matmul_shape(scores, values), params.result_permutation));
}

std::optional<AttentionParams> match_attention(const Builder& builder, const Node& node) {
  using namespace pattern;
  static const Pattern q = any(), k = any(), v = any(), mask = any(), scale = scalar();
  static const Pattern products = op("MatMul", {q, k});
  static const Pattern scores = (products * scale) | products;
  static const Pattern weights = op("Softmax", {(scores + mask) | scores});
  static const Pattern guarded = op("Where", {op("IsNaN", {weights}), 0.0, weights});
  static const Pattern attention = op("MatMul", {guarded | weights, v});

  const Match found = match(builder, node, attention);
  if (!found) return {};
  const size_t rank = builder.rank(found[weights]);
  if (normalise_axis(found.node(weights)->attrs.get_int("axis", -1), rank) != rank - 1) return {};
  if (builder.rank(found[q]) < 2 || builder.rank(found[k]) < 2 || builder.rank(found[v]) < 2) return {};
  return AttentionParams{.queries = {found[q]},
                         .keys = {found[k]},
                         .values = {found[v]},
                         .mask = found[mask],
                         .scale = found.has(scale) ? static_cast<float>(found.number(scale)) : 1.0F,
                         .zeroes_nan = found.has(guarded)};
}

std::optional<AttentionParams> match_attend(const Builder& builder, const Node& node) {
  if (!node.is(kAttend)) return {};
  const Dims &query = builder.shape(node.inputs[0]), &key = builder.shape(node.inputs[1]);
  const Attributes& attrs = node.attrs;
  const Dim group = query[1] == key[1] ? 1 : floor_div(query[1], key[1]);
  if (!group.is_constant() || group == 0 || (!attrs.has("scale") && !query[3].is_constant())) return {};
  return AttentionParams{.queries = {node.inputs[0]},
                         .keys = {node.inputs[1], {0, 1, 3, 2}},
                         .values = {node.inputs[2]},
                         .mask = node.input(3),
                         .scale = attrs.has("scale") ? attrs.get_float("scale")
                                                     : 1 / std::sqrt(static_cast<float>(query[3].value())),
                         .group = group.value(),
                         .first_keys = node.input(4),
                         .end_keys = node.input(5),
                         .sinks = node.input(6),
                         .softcap = attrs.get_float("softcap"),
                         .zeroes_blind_rows = attrs.get_bool("zeroes_blind_rows")};
}

Ids find_key_ranges(Builder& builder, const Node& node, BackendOp<AttentionParams> op) {
  std::optional<AttentionParams> params = op.match(&node);
  if (!params || !params->mask || params->has_key_ranges() || params->live_queries || params->live_keys)
    return {};
  const Dims scores =
      params->product_shape(builder.shape(params->queries.values.id), builder.shape(params->keys.values.id));
  for (const bool is_inverted : {false, true}) {
    try {
      const MaskStructure found = structure_of({builder, params->mask.id}, scores, is_inverted);
      const double hidden = found.range ? upper_bound_of(found.hidden) : 0;
      if (hidden > kHidingBias) continue;
      params->mask = found.visible.id();
      params->first_keys = found.range.first.id();
      params->end_keys = found.range.end.id();
      // A sum of two biases may lie below every float.
      params->hidden_bias =
          static_cast<float>(std::isinf(hidden) ? hidden : std::max<double>(hidden, -FLT_MAX));
      if (builder.constant(found.hidden.id()) == nullptr || product(found.hidden.shape()) != 1)
        params->hidden_mask = found.hidden.id();
      return op.emit_again(builder, node, *params);
    } catch (const Undetermined&) {
      continue;
    }
  }
  return {};
}

bool read_through_transpose(const Builder& builder, StridedInput& input, bool needs_dense_rows) {
  const Node* const transpose = builder.producer(input.values.id);
  if (transpose == nullptr || !transpose->is("Transpose") || builder.rank(input.values.id) < 2) return false;
  Ints permutation = permuted(permutation_of(builder, *transpose), input.permutation);
  if (needs_dense_rows && !keeps_last_axis(permutation)) return false;
  input = {transpose->inputs[0], std::move(permutation)};
  return true;
}

Ids absorb_transposes(Builder& builder, const Node& node, BackendOp<AttentionParams> op,
                      bool needs_dense_rows) {
  if (node.is("Transpose")) {
    const Node* const attention = sole_producer(builder, node.inputs[0]);
    std::optional<AttentionParams> params = op.match(attention);
    if (!params || !params->result_permutation.empty()) return {};
    params->result_permutation = permutation_of(builder, node);
    if (needs_dense_rows && !keeps_last_axis(params->result_permutation)) return {};
    return op.emit_again(builder, *attention, *params);
  }
  std::optional<AttentionParams> params = op.match(&node);
  if (!params) return {};
  bool is_changed = read_through_transpose(builder, params->queries, needs_dense_rows);
  is_changed |= read_through_transpose(builder, params->keys, false);
  is_changed |= read_through_transpose(builder, params->values, needs_dense_rows);
  return is_changed ? op.emit_again(builder, node, *params) : Ids();
}

}  // namespace planish
