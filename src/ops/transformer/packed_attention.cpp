// ONNX Runtime's packing mode, in which a batch holds its real tokens one after another, without padding.
// `token_offset`, [batch, length], lists the places in the padded batch of the real tokens and then of the
// padding. Attention itself runs on the padded batch.
#include "ops/contrib/microsoft.hpp"
#include "ops/families.hpp"

namespace planish {
namespace {

Term places_of_tokens(Term packed, Term offsets) {
  return offsets.reshape({-1}).slice(0, offsets.ints({0}), packed.size(0)).cast(DType::int64);
}

/// From [tokens, ...] to [batch, length, ...], with zeros for the padding. A value that is left out stays so.
Term with_padding(Term packed, Term offsets) {
  if (!packed) return packed;
  require(offsets.rank() == 2, "token_offset must be a matrix, but its shape is {}", offsets.shape());
  const Term features = packed.op("Shape", {}, {{"start", 1}});
  const Term zeros = packed.scalar(0).op("Expand", {concat({offsets.size(0) * offsets.size(1), features})});
  return zeros.op("ScatterND", {places_of_tokens(packed, offsets).unsqueeze({1}), packed})
      .op("Reshape", {concat({offsets.op("Shape"), features})}, {{"allowzero", 1}});
}

Term rows_at(Term padded, Term places) {
  return padded.op("Flatten", {}, {{"axis", 2}}).op("Gather", {places});
}

Term lengths_from(Term cumulative) {
  return cumulative.slice(0, cumulative.ints({1}), cumulative.size(0)) -
         cumulative.slice(0, cumulative.ints({0}), cumulative.ints({-1}));
}

Ids expand_remove_padding(Builder& builder, const Node& node) {
  const auto [x, counts] = input_terms<2>(builder, node);
  require(x.rank() == 3, "the input must have rank 3, but its shape is {}", x.shape());
  unify(x.dim(0), product(counts.shape()), "the batch size and the number of token counts");
  const Term is_real = (count_up(x.size(1)) < counts.cast(DType::int64).unsqueeze({1})).reshape({-1});
  const Term real = is_real.op("NonZero").pick(0, 0), padding = is_real.op("Not").op("NonZero").pick(0, 0);
  const Term offsets =
      concat({real, padding}).op("Reshape", {x.op("Shape", {}, {{"end", 2}})}, {{"allowzero", 1}});
  const Term cumulative =
      concat({counts.scalar(0).reshape({1}), counts.op("CumSum", {x.ints({0}).reshape({})})});
  return ids_of({rows_at(x, real), offsets.cast(DType::int32), cumulative, counts.op("ReduceMax")});
}

Ids expand_restore_padding(Builder& builder, const Node& node) {
  const auto [x, offsets] = input_terms<2>(builder, node);
  return ids_of({with_padding(x, offsets)});
}

/// Padding does not exist for these operators, so no score may outweigh its mask.
Attributes with_strict_mask(Attributes attrs) {
  attrs.set({"mask_filter_value", -1e30F});
  return attrs;
}

Ids expand_attention_without_padding(Builder& builder, const Node& node) {
  const auto [x, weights, bias, offsets, cumulative, attention_bias] = input_terms<6>(builder, node);
  const Term y =
      with_padding(x, offsets)
          .op("com.microsoft::Attention", {weights, bias, lengths_from(cumulative), Term(), attention_bias},
              with_strict_mask(node.attrs));
  return ids_of({rows_at(y, places_of_tokens(x, offsets))});
}

Ids expand_multi_head_attention_without_padding(Builder& builder, const Node& node) {
  const auto [q, k, v, bias, offsets, cumulative, attention_bias] = input_terms<7>(builder, node);
  const Term y = with_padding(q, offsets)
                     .op("com.microsoft::MultiHeadAttention",
                         {with_padding(k, offsets), with_padding(v, offsets), bias, lengths_from(cumulative),
                          attention_bias},
                         with_strict_mask(node.attrs));
  return ids_of({rows_at(y, places_of_tokens(q, offsets))});
}

}  // namespace

OpList packed_attention_operators() {
  return {
      microsoft_composite("RemovePadding", {2}, expand_remove_padding, {}, {1, 4}),
      microsoft_composite("RestorePadding", {2}, expand_restore_padding),
      microsoft_composite("PackedAttention", {5, 6}, expand_attention_without_padding,
                          "num_heads qkv_hidden_sizes scale"),
      microsoft_composite("PackedMultiHeadAttention", {6, 7}, expand_multi_head_attention_without_padding,
                          "mask_filter_value num_heads scale"),
  };
}

}  // namespace planish
