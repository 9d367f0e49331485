// The normalisations that ONNX Runtime's optimiser writes into transformers.
#include "ops/families.hpp"
#include "ops/support/spelling.hpp"
#include "ops/support/term.hpp"

namespace planish {
namespace {

constexpr float kDefaultEpsilon = 1e-12F;

Term inverse_root_mean_square(Term x, const Ints& axes, float epsilon) {
  return ((x * x).op("ReduceMean", {x.ints(axes)}) + x.scalar(epsilon))
      .op("Sqrt")
      .op("Reciprocal")
      .cast(DType::float32);
}

/// Narrow floats are summed and normalised as float32, and rounded once.
Term residual_sum(Term x, Term skip, Term bias) {
  const Term wide = widened(x);
  return plus(wide, bias.cast(wide.dtype())) + widened(skip);
}

Term layer_norm(Term x, Term gamma, Term beta, float epsilon) {
  return x.op("LayerNormalization", {gamma.cast(x.dtype()), beta.cast(x.dtype())}, {{"epsilon", epsilon}});
}

Ids expand_skip_layer_norm(Builder& builder, const Node& node) {
  const auto [x, skip, gamma, beta, bias] = input_terms<5>(builder, node);
  const float epsilon = node.attrs.get_float("epsilon", kDefaultEpsilon);
  const Term sum = residual_sum(x, skip, bias);
  const Term mean = sum.op("ReduceMean", {x.ints({-1})});
  return ids_of({layer_norm(sum, gamma, beta, epsilon).cast(x.dtype()), mean.cast(DType::float32),
                 inverse_root_mean_square(sum - mean, {-1}, epsilon), sum.cast(x.dtype())});
}

Ids expand_skip_rms_norm(Builder& builder, const Node& node) {
  const auto [x, skip, gamma, bias] = input_terms<4>(builder, node);
  const float epsilon = node.attrs.get_float("epsilon", kDefaultEpsilon);
  const Term sum = residual_sum(x, skip, bias);
  const Term y = sum.op("RMSNormalization", {widened(gamma)}, {{"epsilon", epsilon}});
  const Term inverse = inverse_root_mean_square(sum, {-1}, epsilon);
  // Nothing is subtracted, so the mean that is reported is 0.
  const Term mean = inverse.op("Shape").op("ConstantOfShape");
  return ids_of({y.cast(x.dtype()), mean, inverse, sum.cast(x.dtype())});
}

Ids expand_rms_norm(Builder& builder, const Node& node) {
  const auto [x, scale] = input_terms<2>(builder, node);
  const Term y = x.op("RMSNormalization", {scale}, node.attrs);
  if (node.output(1) == kNoValue) return {y.id()};
  const Ints axes = axis_range(normalise_axis(node.attrs.get_int("axis", -1), x.rank()), x.rank());
  return ids_of({y, inverse_root_mean_square(widened(x), axes, node.attrs.get_float("epsilon", 1e-5F))});
}

/// The tokens of each entry that are not padding, or zeros if there is no mask.
Term unmasked_lengths(Term words, Term mask) {
  const Term lengths = mask ? mask.op("ReduceSum", {mask.ints({1})}, {{"keepdims", 0}})
                            : words.scalar(0).op("Expand", {words.size(0)});
  return lengths.cast(DType::int32);
}

Ids expand_embed_layer_norm(Builder& builder, const Node& node) {
  const auto [words, segments, word_table, position_table, segment_table, gamma, beta, mask, positions] =
      input_terms<9>(builder, node);
  require(!segments == !segment_table, "segment_ids and segment_embedding must be given together");
  const auto rows = [](Term table, Term ids) { return widened(table.op("Gather", {ids})); };
  Term sum = rows(word_table, words) + rows(position_table, positions ? positions : count_up(words.size(1)));
  if (segments) sum = sum + rows(segment_table, segments);
  const Term y = layer_norm(sum, gamma, beta, node.attrs.get_float("epsilon", kDefaultEpsilon));
  return ids_of({y.cast(word_table.dtype()), unmasked_lengths(words, mask), sum.cast(word_table.dtype())});
}

// Rows are picked before they are dequantised, so that the tables stay in eight bits.
Ids expand_quantised_embed_layer_norm(Builder& builder, const Node& node) {
  // Inputs 2 to 6 are three tables, gamma and beta. Their scales and zero points come in the same order.
  constexpr size_t kToScale = 6, kToZeroPoint = 11;
  const auto in = input_terms<18>(builder, node);
  const auto dequantised = [&](size_t i, Term ids = {}) {
    return (ids ? in[i].op("Gather", {ids}) : in[i])
        .op("DequantizeLinear", {in[i + kToScale], in[i + kToZeroPoint]});
  };
  const Term words = in[0], segments = in[1], mask = in[7];
  require(!segments == !in[4], "segment_ids and segment_embedding must be given together");
  const Term sum = plus(dequantised(2, words) + dequantised(3, count_up(words.size(1))),
                        segments ? dequantised(4, segments) : Term());
  return ids_of(
      {layer_norm(sum, dequantised(5), dequantised(6), node.attrs.get_float("epsilon", kDefaultEpsilon)),
       unmasked_lengths(words, mask)});
}

}  // namespace

OpList fused_norm_operators() {
  return {
      {.name = "SimplifiedLayerNormalization",
       .inputs = {2},
       .outputs = {1, 2},
       .attributes = kAnyAttributes,
       .expand = expand_rms_norm},
      {.domain = kMicrosoftDomain,
       .name = "EmbedLayerNormalization",
       .inputs = {7, 9},
       .outputs = {1, 3},
       .attributes = "epsilon mask_index_type",
       .expand = expand_embed_layer_norm},
      {.domain = kMicrosoftDomain,
       .name = "QEmbedLayerNormalization",
       .inputs = {18},
       .outputs = {1, 2},
       .attributes = "epsilon",
       .expand = expand_quantised_embed_layer_norm},
      {.domain = kMicrosoftDomain,
       .name = "SkipLayerNormalization",
       .inputs = {3, 5},
       .outputs = {1, 4},
       .attributes = "epsilon",
       .expand = expand_skip_layer_norm},
      {.domain = kMicrosoftDomain,
       .name = "SkipSimplifiedLayerNormalization",
       .inputs = {3, 4},
       .outputs = {1, 4},
       .attributes = "epsilon",
       .expand = expand_skip_rms_norm},
  };
}

}  // namespace planish
