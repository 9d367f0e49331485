// Finds attention, and takes into it what would otherwise copy its keys and values.
#include "backends/cpu/lowering.hpp"
#include "base/dtype.hpp"
#include "ops/transformer/attend.hpp"
#include "passes/analysis/queries.hpp"
#include "passes/rewrites/rules.hpp"

namespace planish::cpu {
namespace {

/// A cache of 16-bit floats is widened a block at a time, and not as a whole.
bool read_narrow_cache(const Builder& builder, StridedInput& input, bool is_transposed) {
  const Node* const cast = builder.producer(input.values.id);
  if (cast == nullptr || !cast->is("Cast") || !has_heads_in_order(input, is_transposed)) return false;
  const Node* const append = builder.producer(cast->inputs[0]);
  if (append == nullptr || !append->is(ops::kAppend) || !is_16_bit_float(builder.dtype(append->output())))
    return false;
  input.values = cast->inputs[0];
  return true;
}

}  // namespace

Ids fuse_attention(Builder& builder, const Node& node) {
  if (builder.dtype(node.output()) != DType::float32) return {};
  const std::optional<AttentionParams> params =
      node.is(kAttend) ? match_attend(builder, node) : match_attention(builder, node);
  return params ? ops::kAttention.emit(builder, *params) : Ids();
}

Ids spell_unfused_attention(Builder& builder, const Node& node) {
  return node.is(kAttend) && !match_attend(builder, node) ? spell_attend(builder, node) : Ids();
}

void find_key_ranges(Graph& graph) {
  const auto rule = [](Builder& builder, const Node& node) {
    return planish::find_key_ranges(builder, node, ops::kAttention);
  };
  // Each layer has read the same mask.
  if (rewrite(graph, rule)) rewrite(graph, duplicate_merger());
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
  if (std::optional<AppendParams> append = match_append(builder, node)) {
    read_through_transpose(builder, append->fresh, true);
    return ops::kAppend.emit(builder, *append);
  }
  std::optional<AttentionParams> params = ops::kAttention.match(&node);
  if (!params) return {};
  bool is_changed = read_narrow_cache(builder, params->keys, true);
  is_changed |= read_narrow_cache(builder, params->values, false);
  return is_changed ? ops::kAttention.emit_again(builder, node, *params) : Ids();
}

}  // namespace planish::cpu
