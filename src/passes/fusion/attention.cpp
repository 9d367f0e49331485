#include "passes/fusion/attention.hpp"

#include "ops/math/matmul.hpp"
#include "ops/support/permuted.hpp"
#include "passes/analysis/pattern.hpp"
#include "passes/analysis/queries.hpp"

namespace planish {
namespace {

bool keeps_last_axis(const Ints& permutation) {
  return permutation.back() + 1 == std::ssize(permutation);
}

Dims appended_shape(Dims past, const Dims& recent) {
  require(past.size() == recent.size() && past.size() >= 2, "cannot append {} to {}", recent, past);
  for (size_t axis = 0; axis < past.size(); ++axis) {
    past[axis] = axis + 2 == past.size()
                     ? past[axis] + recent[axis]
                     : unify(past[axis], recent[axis], "the sizes of past and new tokens");
  }
  return past;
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

void infer_attention(InferContext& ctx) {
  const auto params = params_of<AttentionParams>(ctx.node());
  ctx.require_same_dtype({params.queries.values.index, params.keys.values.index, params.values.values.index});
  infer_mixed_attention(ctx);
}

void infer_mixed_attention(InferContext& ctx) {
  const auto params = params_of<AttentionParams>(ctx.node());
  const auto shape_of = [&](const StridedInput& input, InputRef past, size_t joined_output) {
    Dims shape = past ? appended_shape(ctx.shape(past), ctx.shape(input.values)) : ctx.shape(input.values);
    if (past) ctx.set_shape(joined_output, shape);
    shape = input.shape_from(std::move(shape));
    if (params.group > 1 && &input != &params.queries) shape.at(1) = shape.at(1) * params.group;
    return shape;
  };
  const Dims keys = shape_of(params.keys, params.past_keys, 1);
  const Dims values = shape_of(params.values, params.past_values, 2);
  Dims scores = matmul_shape(shape_of(params.queries, {}, 0), keys);
  if (params.mask) scores = broadcast(scores, ctx.shape(params.mask));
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

bool read_through_transpose(const Builder& builder, StridedInput& input, bool needs_dense_rows) {
  const Node* const transpose = builder.producer(input.values.id);
  if (transpose == nullptr || !transpose->is("Transpose") || builder.rank(input.values.id) < 2) return false;
  Ints permutation = permutation_of(builder, *transpose);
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
