// The standard's Attention and FlexAttention.
#include <cmath>

#include "base/dtype.hpp"
#include "ops/families.hpp"
#include "ops/transformer/attend.hpp"

namespace planish {
namespace {

std::optional<float> scale_of(const Attributes& attrs) {
  return attrs.has("scale") ? std::optional(attrs.get_float("scale")) : std::nullopt;
}

DType softmax_type(const Attributes& attrs, Term query) {
  const DType dtype = dtype_from_code(
      attrs.get_int("softmax_precision", static_cast<int64_t>(arithmetic_type(query.dtype()))));
  require(is_float(dtype), "softmax_precision must be a floating-point type, not {}", dtype);
  return dtype;
}

int64_t window_size(const Attributes& attrs, std::string_view name) {
  const int64_t size = attrs.get_int(name, -1);
  require(size >= -1, "{} must be at least -1, but is {}", name, size);
  return size;
}

Ids expand_attention(Builder& builder, const Node& node) {
  const Attributes& attrs = node.attrs;
  const auto [q, k, v, given_mask, past_key, past_value, lengths] = input_terms<7>(builder, node);
  require(!past_key == !past_value, "past_key and past_value must be given together");
  require(!past_key || !lengths, "nonpad_kv_seqlen cannot be used with past_key");
  const auto heads = [&](Term x, std::string_view count) {
    return x.rank() == 3 ? split_heads(x, attrs.get_int(count)) : x;
  };
  AttentionInputs in{.query = heads(q, "q_num_heads"),
                     .key = after_past(past_key, heads(k, "kv_num_heads")),
                     .value = after_past(past_value, heads(v, "kv_num_heads")),
                     .scale = scale_of(attrs),
                     .softcap = attrs.get_float("softcap", 0),
                     .wants_double = softmax_type(attrs, q) == DType::float64};

  if (given_mask) {
    const bool is_boolean = given_mask.dtype() == DType::boolean;
    Term mask = is_boolean || is_float(given_mask.dtype()) ? given_mask : given_mask.cast(q.dtype());
    // From opset 24 a short mask hides the keys that it does not reach; before, one of length 1 is broadcast.
    if (node.opset >= 24 || (mask.rank() > 0 && differ(mask.dim(-1), 1))) {
      mask = cover_keys(mask, in.key, is_boolean ? 0 : -HUGE_VAL);
    }
    (is_boolean ? in.allowed : in.bias) = mask;
  }
  const Term first_position = past_key  ? past_key.size(2)
                              : lengths ? lengths - in.query.size(2)
                                        : q.ints({0});
  const int64_t left = window_size(attrs, "left_window_size"),
                right = window_size(attrs, "right_window_size");
  in.visible = within_window(in.query, first_position, left, attrs.get_bool("is_causal") ? 0 : right);
  if (lengths) in.visible = in.visible & within_length(lengths);
  in.zeroes_blind_rows = given_mask || lengths || left >= 0;

  const AttentionResults results = attend(in);
  const std::array stages{results.scaled_scores, results.capped_scores, results.masked_scores,
                          results.probabilities};
  const int64_t stage = attrs.get_int("qk_matmul_output_mode", 0);
  require(stage >= 0 && stage < std::ssize(stages), "qk_matmul_output_mode must be from 0 to 3, not {}",
          stage);
  const Term y = q.rank() == 3 ? merge_heads(results.output) : results.output;
  return ids_of({y.cast(q.dtype()), in.key, in.value, stages[stage].cast(q.dtype())});
}

Ids expand_flex_attention(Builder& builder, const Node& node) {
  // A node with subgraphs cannot be deferred, and need not be: its inputs have four axes.
  const auto ranked = [&](size_t i) {
    const Term x(builder, node.inputs[i]);
    return builder.fact(x.id()).shape ? x : x.reshape({0, 0, 0, 0});
  };
  const Term q = ranked(0), k = ranked(1), v = ranked(2);
  const DType seen_type = softmax_type(node.attrs, q);
  const auto modifier = [&](std::string_view name) -> std::function<Term(Term)> {
    if (!node.attrs.has(name)) return nullptr;
    return [&, name](Term x) {
      Ids inputs(node.captures().begin(), node.captures().end());
      inputs.insert(inputs.begin(), x.cast(seen_type).id());
      const Ids outputs = builder.inline_graph(node.attrs.get_graph(name), inputs);
      require(outputs.size() == 1, "{} must have one output, but has {}", name, outputs.size());
      return Term(builder, outputs[0]).cast(x.dtype());
    };
  };
  const AttentionResults results = attend({.query = q,
                                           .key = k,
                                           .value = v,
                                           .scale = scale_of(node.attrs),
                                           .wants_double = seen_type == DType::float64,
                                           .edit_scores = modifier("score_mod"),
                                           .edit_probabilities = modifier("prob_mod")});
  return {results.output.cast(q.dtype()).id()};
}

}  // namespace

OpList attention_operators() {
  return {
      {.name = "Attention",
       .since = 23,
       .inputs = {3, 7},
       .outputs = {1, 4},
       .attributes =
           "is_causal kv_num_heads q_num_heads qk_matmul_output_mode scale softcap softmax_precision",
       .expand = expand_attention},
      {.name = "Attention",
       .since = 24,
       .inputs = {3, 7},
       .outputs = {1, 4},
       .attributes = "is_causal kv_num_heads left_window_size>=25 q_num_heads qk_matmul_output_mode "
                     "right_window_size>=25 scale softcap softmax_precision",
       .expand = expand_attention},
      {.domain = "ai.onnx.preview",
       .name = "FlexAttention",
       .inputs = {3},
       .attributes = "prob_mod scale score_mod softmax_precision",
       .expand = expand_flex_attention},
  };
}

}  // namespace planish
