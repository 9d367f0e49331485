// Finds attention, and takes into it what would otherwise copy its keys and values.
#include "backends/cpu/lowering.hpp"
#include "base/dtype.hpp"
#include "ops/transformer/attend.hpp"
#include "passes/analysis/queries.hpp"
#include "passes/rewrites/rules.hpp"

namespace planish::cpu {
namespace {

/// Whether it is read as it is stored, or with only its last two axes swapped.
bool has_heads_in_order(const StridedInput& input, bool is_transposed) {
  Ints order = input.permutation;
  if (is_transposed && order.size() < 2) return false;
  if (is_transposed) std::swap(order.back(), order.end()[-2]);
  return input.part < 0 && std::ranges::is_sorted(order);
}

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

std::optional<AppendParams> match_append(const Builder& builder, const Node& node) {
  if (node.is("planish::AppendToCache"))
    return AppendParams{{node.inputs[0]}, node.input(3), node.inputs[1], node.inputs[2]};
  const auto is_among = [](const Ids& ids, ValueId id) { return std::ranges::count(ids, id) > 0; };
  if (!node.is("Concat") || node.inputs.size() != 2 || !is_among(builder.graph().inputs, node.inputs[0]))
    return {};
  const size_t rank = builder.rank(node.output());
  const bool is_cache = rank >= 3 && normalise_axis(node.attrs.get_int("axis"), rank) + 2 == rank &&
                        is_among(builder.graph().outputs, node.output()) &&
                        is_float(builder.dtype(node.output()));
  return is_cache ? std::optional(AppendParams{{node.inputs[1]}, node.inputs[0]}) : std::nullopt;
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

CacheUse cache_use(const Node& node, size_t input) {
  if (const std::optional<AppendParams> append = ops::kAppend.match(&node))
    return input == append->past.index ? CacheUse::extends : CacheUse::none;
  const std::optional<AttentionParams> attention = ops::kAttention.match(&node);
  const bool reads =
      attention &&
      ((input == attention->keys.values.index && has_heads_in_order(attention->keys, true)) ||
       (input == attention->values.values.index && has_heads_in_order(attention->values, false)));
  return reads ? CacheUse::reads : CacheUse::none;
}

}  // namespace planish::cpu
