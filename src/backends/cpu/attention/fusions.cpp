// Finds attention, and takes into it what would otherwise copy its keys and values.
#include "backends/cpu/lowering.hpp"
#include "base/convert.hpp"
#include "ops/support/permuted.hpp"
#include "ops/support/spelling.hpp"
#include "passes/analysis/queries.hpp"

namespace planish::cpu {
namespace {

/// What an input of an Attention is made from by repeating each head, as exporters spell it: [batch, heads,
/// 1, tokens, size] is expanded along its third axis, which then joins the second. Otherwise `kNoValue`.
ValueId unrepeated(const Builder& builder, const StridedInput& input) {
  if (!input.permutation.empty() && input.permutation != Ints{0, 1, 3, 2}) return kNoValue;
  const Node* const merge = builder.producer(input.values.id);
  const Node* const expand =
      merge != nullptr && merge->def->is_view ? builder.producer(merge->inputs[0]) : nullptr;
  const Node* const split =
      expand != nullptr && expand->is("Expand") ? builder.producer(expand->inputs[0]) : nullptr;
  if (split == nullptr || !split->def->is_view) return kNoValue;
  const Dims& x = builder.shape(split->inputs[0]);
  const Dims& repeated = builder.shape(expand->output());
  const bool repeats = x.size() == 4 && repeated.size() == 5 &&
                       builder.shape(split->output()) == Dims{x[0], x[1], 1, x[2], x[3]} &&
                       repeated == Dims{x[0], x[1], repeated[2], x[2], x[3]} &&
                       builder.shape(merge->output()) == Dims{x[0], x[1] * repeated[2], x[2], x[3]};
  return repeats ? split->inputs[0] : kNoValue;
}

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

/// Where one GEMM makes queries, keys and values together, each is then picked out by a Gather or a Split.
/// Makes the input read the whole tensor in its place, and returns whether it did.
bool read_part(Builder& builder, StridedInput& input) {
  ValueId id = input.values.id;
  const Dims& shape = builder.shape(id);
  if (const Node* const view = builder.producer(id); view != nullptr && view->def->is_view)
    id = view->inputs[0];
  const Node* const picker = builder.producer(id);
  if (picker == nullptr || !is_any_of(*picker, {"Gather", "Split"})) return false;
  const Dims& whole = builder.shape(picker->inputs[0]);
  const size_t axis = normalise_axis(picker->attrs.get_int("axis", 0), whole.size());
  int64_t parts = std::ssize(picker->outputs),
          part = std::ranges::find(picker->outputs, id) - picker->outputs.begin();
  if (picker->is("Gather")) {
    const Tensor* const index = builder.constant(picker->inputs[1]);
    if (index == nullptr || index->size() != 1) return false;
    parts = whole[axis].value(), part = to_int(*index);
  } else {
    const auto is_like = [&](ValueId other) {
      return other != kNoValue && builder.shape(other) == builder.shape(id);
    };
    if (!std::ranges::all_of(picker->outputs, is_like)) return false;
  }
  if (part < 0 || part >= parts || axis >= shape.size() || product(shape, 0, axis) != product(whole, 0, axis))
    return false;

  Dims stacked = shape;
  stacked.insert(stacked.begin() + static_cast<ptrdiff_t>(axis), parts);
  StridedInput stack{view_as(builder, picker->inputs[0], stacked), axis_range(0, stacked.size())};
  read_through_transpose(builder, stack, true);
  Ints permutation{stack.permutation[axis]};
  stack.permutation.erase(stack.permutation.begin() + static_cast<ptrdiff_t>(axis));
  std::ranges::copy(permuted(stack.permutation, input.permutation), std::back_inserter(permutation));
  input = {stack.values, std::move(permutation), part};
  return true;
}

}  // namespace

Ids read_packed_heads(Builder& builder, const Node& node) {
  std::optional<AttentionParams> params = ops::kAttention.match(&node);
  if (!params || params->past_keys || params->group > 1) return {};
  bool is_changed = false;
  for (StridedInput* const input : {&params->queries, &params->keys, &params->values})
    is_changed |= read_part(builder, *input);
  return is_changed ? ops::kAttention.emit_again(builder, node, *params) : Ids();
}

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
  std::optional<AttentionParams> params = ops::kAttention.match(&node);
  if (!params) return {};
  const ValueId keys = unrepeated(builder, params->keys), values = unrepeated(builder, params->values);
  if (keys == kNoValue || values == kNoValue) return {};
  const int64_t heads = builder.shape(params->keys.values.id)[1].value();
  const int64_t key_heads = builder.shape(keys)[1].value();
  if (heads == 0 || builder.rank(node.output()) != 4 || builder.shape(params->values.values.id)[1] != heads ||
      builder.shape(values)[1] != key_heads)
    return {};
  params->keys.values = keys;
  params->values.values = values;
  params->group = heads / key_heads;
  return ops::kAttention.emit_again(builder, node, *params);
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
