// ONNX Runtime's Attention and MultiHeadAttention, and their variants.
#include "ops/contrib/microsoft.hpp"
#include "ops/families.hpp"
#include "ops/transformer/attend.hpp"
#include "ops/transformer/cache.hpp"
#include "ops/transformer/rotate.hpp"

namespace planish {
namespace {

/// A vector holds the length of each entry, and then their first positions if it is twice the batch.
Term within_bounds(Term bounds, Term key) {
  const Term batch = key.size(0), zero = key.ints({0});
  const Term within = within_length(bounds.slice(0, zero, batch)).mask(key);
  if (bounds.dim(0) == key.dim(0)) return within;
  const Term starts = concat({bounds, bounds}).slice(0, batch, batch + batch);
  const Term has_starts = bounds.size(0).op("Equal", {batch + batch});
  return both(within, within_length(where(has_starts, starts, starts.scalar(0))).mask(key).op("Not"));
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
AttentionResults attend_with_padding(const Attributes& attrs, AttentionInputs in, Term mask,
                                     Term past_length) {
  if (mask) {
    const Term wide = widened(in.query);
    const Term penalty = wide.scalar(attrs.get_float("mask_filter_value", -10000));
    const Term unpadded = unpadded_keys(mask, in.key, past_length);
    in.bias = plus(in.bias.cast(wide.dtype()),
                   where(in.visible ? cover_keys(unpadded, in.key, 0) : unpadded, wide.scalar(0), penalty));
  }
  if (attrs.get_bool("unidirectional")) in.visible = in.visible & within_window(in.query, past_length, -1, 0);
  in.scale = nonzero_scale(attrs);
  return attend(in);
}

/// The past of the keys or the values: all of a tensor, or the first rows of a buffer that the present
/// shares.
class Past {
 public:
  /// Either may be left out.
  Past(Term rows, Term used)
      : rows_(rows), used_(rows && used ? used.reshape({1}).cast(DType::int64) : Term()) {}

  Term length(Term like) const { return used_ ? used_ : rows_ ? rows_.size(2) : like.ints({0}); }

  Term present(Term fresh) const {
    return used_ ? appended(rows_, used_.op("Expand", {fresh.size(0)}), fresh, fresh.ints({0}))
                 : after_past(rows_, fresh);
  }

  /// What is attended to. In a beam search, row `t` of a beam is that of beam `sources[entry, beam, t]`.
  Term attended(Term present, Term fresh, Term sources = {}) const {
    if (!used_) return present;
    const Term zero = fresh.ints({0}), one = fresh.ints({1});
    if (!sources) return present.slice(2, zero, used_ + fresh.size(2));
    require(sources.rank() == 3, "cache_indirection must have rank 3, but its shape is {}", sources.shape());
    const Term beams = sources.slice(2, zero, used_).cast(DType::int64).unsqueeze({2, 4});
    const Term by_beam = present.op(
        "Reshape",
        {concat({sources.size(0), sources.size(1), present.size(1), present.size(2), present.size(3)})});
    const Term indices = beams.op("Expand", {concat({one, one, present.size(1), one, present.size(3)})});
    const Term shape = concat({present.size(0), present.size(1), used_, present.size(3)});
    return after_past(
        by_beam.op("GatherElements", {indices}, {{"axis", 1}}).op("Reshape", {shape}, {{"allowzero", 1}}),
        fresh);
  }

 private:
  Term rows_, used_;
};

/// GPT-NeoX's rotary embedding, whose angles the operator computes itself.
Term rotated(const Attributes& attrs, Term x, Term first_position) {
  constexpr double kBase = 10000;
  const int64_t stated = attrs.get_int("rotary_embedding_dim", 0);
  const int64_t size = x.dim(3).value(), width = stated != 0 ? stated : size;
  require(width > 0 && width <= size && width % 2 == 0, "cannot rotate {} of {} features", width, size);
  const Term pairs = count_up(x.ints({width / 2})).cast(DType::float64);
  const Term rates = pairs.scalar(kBase).op("Pow", {pairs * pairs.scalar(-2.0 / static_cast<double>(width))});
  const Term angles = (first_position + count_up(x.size(2))).cast(DType::float64).unsqueeze({1}) * rates;
  return rotate(x, angles.op("Cos"), angles.op("Sin"), false);
}

/// `x` holds the queries, the keys and the values, one after another along its last axis.
Ids attend_to_projection(const Node& node, Term x, Term mask, Term past, Term attention_bias,
                         Term past_length) {
  const Attributes& attrs = node.attrs;
  const Ints& sizes = attrs.get_ints("qkv_hidden_sizes");
  require(sizes.empty() || sizes.size() == 3, "qkv_hidden_sizes must have 3 values, but has {}",
          sizes.size());
  const Term third = x.size(2) / x.ints({3});
  std::vector<Term> parts = sizes.empty()
                                ? x.split(2, {third, third, third})
                                : x.split(2, {x.ints({sizes[0]}), x.ints({sizes[1]}), x.ints({sizes[2]})});
  for (Term& part : parts) part = split_heads(part, attrs.get_int("num_heads"));

  const bool shares_buffer = attrs.get_bool("past_present_share_buffer");
  require(!shares_buffer || !past || past_length, "past_present_share_buffer needs past_sequence_length");
  const auto past_at = [&, both = past, used = shares_buffer ? past_length : Term()](int64_t position) {
    return Past(both ? both.pick(0, position) : both, used);
  };
  const Past keys = past_at(0), values = past_at(1);
  if (attrs.get_bool("do_rotary")) {
    for (const size_t i : {0, 1}) parts[i] = rotated(attrs, parts[i], keys.length(x));
  }
  const Term key = keys.present(parts[1]), value = values.present(parts[2]);
  const AttentionResults results = attend_with_padding(
      attrs, {parts[0], keys.attended(key, parts[1]), values.attended(value, parts[2]), attention_bias}, mask,
      keys.length(x));
  const Term present =
      node.output(1) == kNoValue ? Term() : concat({key.unsqueeze({0}), value.unsqueeze({0})});
  return ids_of({merge_heads(results.output).cast(x.dtype()), present});
}

Ids expand_packed_attention(Builder& builder, const Node& node) {
  const auto [x, weights, bias, mask, past, attention_bias, past_length] = input_terms<7>(builder, node);
  return attend_to_projection(node, plus(x.op("MatMul", {weights}), bias), mask, past, attention_bias,
                              past_length);
}

Ids expand_quantised_attention(Builder& builder, const Node& node) {
  const auto [x, weights, bias, x_scale, weight_scale, mask, x_zero, weight_zero, past] =
      input_terms<9>(builder, node);
  const Term projected = x.op("com.microsoft::MatMulIntegerToFloat",
                              {weights, x_scale, weight_scale, x_zero, weight_zero, bias});
  return attend_to_projection(node, projected, mask, past, {}, {});
}

/// One of the tensors packed in [batch, length, heads, count, size], as [batch, length, heads * size].
Term unpack(Term packed, int64_t position) {
  require(packed.rank() == 5, "a packed input must have rank 5, but its shape is {}", packed.shape());
  return packed.pick(3, position).reshape({0, 0, -1});
}

Ids expand_multi_head_attention(Builder& builder, const Node& node) {
  auto [q, k, v, bias, mask, attention_bias, past_key, past_value, past_length, sources] =
      input_terms<10>(builder, node);
  require(!past_key == !past_value, "past_key and past_value must be given together");
  require(!sources || !past_key || past_length, "cache_indirection needs past_sequence_length");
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
  if (!is_cache) k = split_heads(k, heads), v = split_heads(v, heads);
  const Past keys(past_key, past_length), values(past_value, past_length);
  const Term key = keys.present(k), value = values.present(v);
  AttentionInputs in{split_heads(q, heads), key, value, attention_bias};
  if (past_key && past_length && !sources && node.output(3) == kNoValue && (!mask || mask.rank() < 4)) {
    // Attention reads the used rows where they lie, so the buffer can be a KV cache.
    const Term total = masked_lengths(keys.length(q) + k.size(2), attention_bias);
    in.visible = within_length(mask && mask.rank() > 1 ? masked_lengths(total, mask) : total);
    in.bias = cover_keys(attention_bias, key, 0);
  } else {
    in.key = keys.attended(key, k, sources), in.value = values.attended(value, v, sources);
  }
  const AttentionResults results = attend_with_padding(node.attrs, in, mask, keys.length(q));
  return ids_of(
      {merge_heads(results.output).cast(q.dtype()), key, value, results.masked_scores.cast(q.dtype())});
}

/// MultiHeadAttention for one token, with its inputs in another order.
Ids expand_decoder_masked_attention(Builder& builder, const Node& node) {
  auto [q, k, v, mask, attention_bias, past_key, past_value, past_length, beam_width, sources, bias] =
      input_terms<11>(builder, node);
  if (!k) {
    const Term third = q.size(2) / q.ints({3});
    const std::vector<Term> parts = q.split(2, {third, third, third});
    q = parts[0], k = parts[1], v = parts[2];
  }
  if (!past_key || !node.attrs.get_bool("past_present_share_buffer")) past_length = {};
  return builder.op("com.microsoft::MultiHeadAttention",
                    ids_of({q, k, v, bias, mask, attention_bias, past_key, past_value, past_length, sources}),
                    without(node.attrs, {"output_qk", "past_present_share_buffer"}),
                    std::max<size_t>(node.outputs.size(), 3));
}

}  // namespace

OpList multi_head_attention_operators() {
  return {
      microsoft_composite(
          "QAttention", {5, 9}, expand_quantised_attention,
          "do_rotary mask_filter_value num_heads past_present_share_buffer scale unidirectional", {1, 2}),
      microsoft_composite("DecoderMaskedMultiHeadAttention", {1, 11}, expand_decoder_masked_attention,
                          "mask_filter_value num_heads output_qk past_present_share_buffer scale", {1, 4}),
      {.domain = kMicrosoftDomain,
       .name = "Attention",
       .inputs = {2, 7},
       .outputs = {1, 2},
       .attributes = "do_rotary mask_filter_value num_heads past_present_share_buffer qkv_hidden_sizes "
                     "rotary_embedding_dim scale unidirectional",
       .expand = expand_packed_attention},
      {.domain = kMicrosoftDomain,
       .name = "MultiHeadAttention",
       .inputs = {1, 10},
       .outputs = {1, 4},
       .attributes = "mask_filter_value num_heads scale unidirectional",
       .expand = expand_multi_head_attention},
  };
}

}  // namespace planish
