// Finds attention, and takes into it what would otherwise copy its keys and values.
#include "backends/cpu/lowering.hpp"
#include "passes/analysis/queries.hpp"

namespace planish::cpu {
namespace {

/// The Concat that makes this input by joining past tokens and new ones, if attention can do that in its
/// place.
const Node* cache_append(const Builder& builder, const StridedInput& input) {
  const ValueId joined = input.values.id;
  const Node* const concat = builder.producer(joined);
  if (concat == nullptr || !concat->is("Concat") || concat->inputs.size() != 2) return nullptr;
  // Later nodes may read the joined tensor, but an earlier one would need it too soon.
  if (builder.reader_count(joined) != builder.later_reader_count(joined) + 1) return nullptr;
  // Heads must be taken in their stored order.
  for (size_t axis = 0; axis + 2 < input.permutation.size(); ++axis) {
    if (input.permutation[axis] != static_cast<int64_t>(axis)) return nullptr;
  }
  const size_t rank = builder.rank(joined);
  return normalise_axis(concat->attrs.get_int("axis"), rank) + 2 == rank ? concat : nullptr;
}

}  // namespace

Ids fuse_attention(Builder& builder, const Node& node) {
  if (builder.dtype(node.output()) != DType::float32) return {};
  const std::optional<AttentionParams> params = match_attention(builder, node);
  return params ? ops::kAttention.emit(builder, *params) : Ids();
}

Ids absorb_transposes(Builder& builder, const Node& node) {
  if (!node.is("MatMul")) return planish::absorb_transposes(builder, node, ops::kAttention, true);
  if (builder.dtype(node.output()) != DType::float32) return {};
  // The right side is packed at run time, and so may have any strides.
  MatMulParams params{{node.inputs[0]}, {node.inputs[1]}};
  bool is_changed = read_through_transpose(builder, params.a, true);
  is_changed |= read_through_transpose(builder, params.b, false);
  return is_changed ? ops::kMatMul.emit(builder, params) : Ids();
}

Ids share_heads(Builder& builder, const Node& node) {
  return planish::share_heads(builder, node, ops::kAttention);
}

Ids read_packed_heads(Builder& builder, const Node& node) {
  return planish::read_packed_heads(builder, node, ops::kAttention);
}

Ids fuse_cache_append(Builder& builder, const Node& node) {
  std::optional<AttentionParams> params = ops::kAttention.match(&node);
  if (!params || params->past_keys || params->live_keys) return {};
  const Node* const keys = cache_append(builder, params->keys);
  const Node* const values = cache_append(builder, params->values);
  if (keys == nullptr || values == nullptr) return {};
  params->past_keys = keys->inputs[0];
  params->keys.values = keys->inputs[1];
  params->past_values = values->inputs[0];
  params->values.values = values->inputs[1];
  const Ids results = ops::kAttention.emit(builder, *params, 3);
  builder.replace(keys->output(), results[1]);
  builder.replace(values->output(), results[2]);
  return {results[0]};
}

}  // namespace planish::cpu
