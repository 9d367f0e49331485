// ONNX Runtime's Attention and MultiHeadAttention.
#include "ops/families.hpp"
#include "ops/transformer/attend.hpp"

namespace planish {
namespace {

/// A vector holds the length of each entry, and then their first positions if it is twice the batch.
Term within_bounds(Term bounds, Term key) {
  const Term batch = key.size(0), zero = key.ints({0});
  const Term within = within_length(key, bounds.slice(0, zero, batch));
  if (bounds.dim(0) == key.dim(0)) return within;
  const Term starts = concat({bounds, bounds}).slice(0, batch, batch + batch);
  const Term has_starts = bounds.size(0).op("Equal", {batch + batch});
  return both(within, within_length(key, where(has_starts, starts, starts.scalar(0))).op("Not"));
}

/// Which keys are not padding, from a mask in any of its forms.
Term unpadded_keys(Term mask, Term key, Term past_length) {
  if (mask.rank() == 1) return within_bounds(mask, key);
  if (mask.rank() == 2)
    mask = mask.unsqueeze({1, 2});
  else if (mask.rank() == 3)
    mask = mask.unsqueeze({1});
  else
    mask = mask.slice(2, past_length, key.size(2)).slice(3, key.ints({0}), key.size(2));
  return mask.scalar(0) < mask;
}

/// Padding is only made very unlikely, so a query that sees nothing else still attends to it.
AttentionResults attend_with_padding(const Attributes& attrs, AttentionInputs in, Term mask, Term past_key) {
  const Term past_length = past_key ? past_key.size(2) : in.key.ints({0});
  if (mask) {
    const Term wide = widened(in.query);
    const Term penalty = wide.scalar(attrs.get_float("mask_filter_value", -10000));
    in.bias = plus(in.bias.cast(wide.dtype()),
                   where(unpadded_keys(mask, in.key, past_length), wide.scalar(0), penalty));
  }
  if (attrs.get_bool("unidirectional")) in.allowed = within_window(in.query, in.key, past_length, -1, 0);
  in.scale = nonzero_scale(attrs);
  return attend(in);
}

Ids expand_packed_attention(Builder& builder, const Node& node) {
  const Attributes& attrs = node.attrs;
  for (const std::string_view feature : {"do_rotary", "past_present_share_buffer"}) {
    if (attrs.get_bool(feature)) fail(ErrorCode::unsupported_operator, "{} is not supported", feature);
  }
  const auto [x, weights, bias, mask, past, attention_bias] = input_terms<6>(builder, node);
  const Ints& sizes = attrs.get_ints("qkv_hidden_sizes");
  require(sizes.empty() || sizes.size() == 3, "qkv_hidden_sizes must have 3 values, but has {}",
          sizes.size());
  const Term third = weights.size(1) / x.ints({3});
  const Term projected = plus(x.op("MatMul", {weights}), bias);
  std::vector<Term> parts =
      sizes.empty() ? projected.split(2, {third, third, third})
                    : projected.split(2, {x.ints({sizes[0]}), x.ints({sizes[1]}), x.ints({sizes[2]})});
  for (Term& part : parts) part = split_heads(part, attrs.get_int("num_heads"));

  const Term past_key = past ? past.pick(0, 0) : past;
  const Term key = after_past(past_key, parts[1]),
             value = after_past(past ? past.pick(0, 1) : past, parts[2]);
  const AttentionResults results =
      attend_with_padding(attrs, {parts[0], key, value, attention_bias}, mask, past_key);
  const Term present =
      node.output(1) == kNoValue ? Term() : concat({key.unsqueeze({0}), value.unsqueeze({0})});
  return ids_of({merge_heads(results.output).cast(x.dtype()), present});
}

/// One of the tensors packed in [batch, length, heads, count, size], as [batch, length, heads * size].
Term unpack(Term packed, int64_t position) {
  require(packed.rank() == 5, "a packed input must have rank 5, but its shape is {}", packed.shape());
  return packed.pick(3, position).reshape({0, 0, -1});
}

Ids expand_multi_head_attention(Builder& builder, const Node& node) {
  auto [q, k, v, bias, mask, attention_bias, past_key, past_value] = input_terms<8>(builder, node);
  if (node.inputs.size() > 8) {
    fail(ErrorCode::unsupported_operator, "past_sequence_length and cache_indirection are not supported");
  }
  require(!past_key == !past_value, "past_key and past_value must be given together");
  if (!k) {
    k = unpack(q, 1);
    v = unpack(q, 2);
    q = unpack(q, 0);
  } else if (!v) {
    v = unpack(k, 1);
    k = unpack(k, 0);
  }
  // Keys and values that come by head are a cache, to which their bias has been added already.
  const bool is_cache = k.rank() == 4;
  if (bias) {
    const Term width = q.size(2);
    const std::vector<Term> biases = bias.split(0, {width, width, bias.size(0) - width - width});
    q = q + biases[0];
    if (!is_cache) k = k + biases[1], v = v + biases[2];
  }
  const int64_t heads = node.attrs.get_int("num_heads");
  const Term key = after_past(past_key, is_cache ? k : split_heads(k, heads));
  const Term value = after_past(past_value, is_cache ? v : split_heads(v, heads));
  const AttentionResults results =
      attend_with_padding(node.attrs, {split_heads(q, heads), key, value, attention_bias}, mask, past_key);
  return ids_of(
      {merge_heads(results.output).cast(q.dtype()), key, value, results.masked_scores.cast(q.dtype())});
}

}  // namespace

OpList multi_head_attention_operators() {
  return {
      {.domain = kMicrosoftDomain,
       .name = "Attention",
       .inputs = {2, 7},
       .outputs = {1, 2},
       .expand = expand_packed_attention},
      {.domain = kMicrosoftDomain,
       .name = "MultiHeadAttention",
       .inputs = {1, 10},
       .outputs = {1, 4},
       .expand = expand_multi_head_attention},
  };
}

}  // namespace planish
