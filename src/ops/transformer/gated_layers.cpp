// The layers of language models with a recurrent state, such as Qwen3.5, in ONNX Runtime's domain.
#include "ops/contrib/microsoft.hpp"
#include "ops/families.hpp"
#include "ops/support/choice.hpp"

namespace planish {
namespace {

/// These serve speculative decoding on a GPU. Each is harmless at its default.
void refuse_gpu_settings(const Attributes& attrs,
                         std::initializer_list<std::pair<std::string_view, int64_t>> defaults) {
  for (const auto& [name, usual] : defaults) {
    if (attrs.get_int(name, usual) != usual)
      fail(ErrorCode::unsupported_operator, "{} must be {}; export the model for the CPU", name, usual);
  }
}

Term reshaped_to(Term x, Term shape) {
  return x.op("Reshape", {shape}, {{"allowzero", 1}});
}

Ids expand_contrib_causal_conv(Builder& builder, const Node& node) {
  refuse_gpu_settings(node.attrs, {{"ndim", 1},
                                   {"state_window", 0},
                                   {"state_update_capacity", 0},
                                   {"state_channels_last", -1},
                                   {"state_length", 0},
                                   {"input_channel_offset", 0},
                                   {"input_channels", 0}});
  const Attributes attrs{{"activation", node.attrs.get_string("activation", "none")},
                         {"dilation", node.attrs.get_int("dilation", 1)}};
  if (!node.attrs.get_bool("channels_last")) return builder.op("CausalConvWithState", node.inputs, attrs, 2);
  // The channels may be spread over several axes.
  const auto [x, weights, bias, past] = input_terms<4>(builder, node);
  const auto by_channel = [channels = weights.size(0)](Term tensor) {
    return tensor ? to_channels_first(reshaped_to(tensor, concat({tensor.size(0), tensor.size(1), channels})))
                  : tensor;
  };
  Ids results =
      builder.op("CausalConvWithState", ids_of({by_channel(x), weights, bias, by_channel(past)}), attrs, 2);
  for (ValueId& id : results) {
    const Term y = to_channels_last({builder, id});
    id = reshaped_to(y, concat({y.size(0), y.size(1), x.op("Shape", {}, {{"start", 2}})})).id();
  }
  return results;
}

/// Of [batch, length, heads * size], with each head repeated until there are `wanted`.
Term repeated_heads(Term x, int64_t heads, int64_t wanted) {
  require(heads > 0 && wanted % heads == 0, "{} heads cannot serve {}", heads, wanted);
  if (heads == wanted) return x;
  return x.reshape({0, 0, heads, 1, -1}).op("Expand", {x.ints({wanted / heads, 1})}).reshape({0, 0, -1});
}

/// Here `kv_num_heads` counts the states. The queries and the keys may each have fewer heads.
Ids expand_contrib_linear_attention(Builder& builder, const Node& node) {
  refuse_gpu_settings(node.attrs, {{"state_window", 0}});
  const auto [q, k, v, past, decay, beta] = input_terms<6>(builder, node);
  const int64_t heads = node.attrs.get_int("q_num_heads"), states = node.attrs.get_int("kv_num_heads");
  require(heads > 0 && states > 0 && q.dim(2) != 0, "cannot split {} among {} heads and {} states", q.shape(),
          heads, states);
  const int64_t key_heads = q.dim(2) == k.dim(2) ? heads : floor_div(k.dim(2) * heads, q.dim(2)).value();
  Attributes attrs = without(node.attrs, {"chunk_size", "state_window"});
  attrs.set({"q_num_heads", std::max(heads, states)});
  return builder.op("LinearAttention",
                    ids_of({repeated_heads(q, heads, std::max(heads, states)),
                            repeated_heads(k, key_heads, states), v, past, decay, beta}),
                    attrs, 2);
}

/// The logarithm of the decay, from [batch, length, heads] or [batch, length, heads, size].
Term delta_net_decay(const Attributes& attrs, Term raw, Term log_rates, Term bias) {
  const size_t activation =
      choice_of(attrs, "gate_activation", {"none", "softplus", "qwen", "sigmoid", "kda"});
  if (activation == 0) return raw;
  const auto by_head = [&](Term x) {
    return raw.rank() == 4 ? x.op("Reshape", {concat({raw.size(2), x.ints({-1})})}) : x;
  };
  const Term rates = by_head(log_rates).op("Exp"), shifted = bias ? raw + by_head(bias) : raw;
  if (activation <= 2) return shifted.op("Softplus") * rates.op("Neg");
  return (shifted * rates).op("Sigmoid") * raw.scalar(attrs.get_float("gate_lower_bound", -5));
}

/// LinearAttention with its gates and norms, on tensors that have an axis for the heads, and a transposed
/// state.
Ids expand_gated_delta_net(Builder& builder, const Node& node) {
  const Attributes& attrs = node.attrs;
  refuse_gpu_settings(attrs, {{"state_update_capacity", 0}});
  auto [q, k, v, cumulative, decay, beta, past, log_rates, decay_bias] = input_terms<9>(builder, node);
  if (cumulative)
    fail(ErrorCode::unsupported_operator,
         "cu_seqlens is not supported; export the model without paged attention");
  const DType dtype = q.dtype();
  // The tokens of all entries may share one axis.
  const bool has_batch_axis = q.rank() == (k ? 4 : 3);
  for (Term* x : {&q, &k, &v, &decay, &beta}) {
    *x = x->cast(DType::float32);
    if (*x && !has_batch_axis)
      *x = x->op("Reshape", {concat({past.size(0), x->ints({-1}), x->op("Shape", {}, {{"start", 1}})})});
  }
  if (!k) {
    const Term values = past.size(1) * past.size(2), width = (q.size(2) - values) / q.ints({2});
    const std::vector<Term> parts = q.split(2, {width, width, values});
    const auto by_head = [](Term x, Term size) {
      return x.op("Reshape", {concat({x.ints({0, 0, -1}), size})});
    };
    q = by_head(parts[0], past.size(3)), k = by_head(parts[1], past.size(3)),
    v = by_head(parts[2], past.size(2));
  }
  if (attrs.get_bool("qk_l2_norm")) {
    constexpr double kEpsilon = 1e-12;
    for (Term* x : {&q, &k})
      *x = *x / ((*x * *x).op("ReduceSum", {x->ints({3})}) + x->scalar(kEpsilon)).op("Sqrt");
  }
  const std::string_view rule = attrs.get_string("update_rule", "gated_delta");
  decay = rule.starts_with("gated") ? delta_net_decay(attrs, decay, log_rates, decay_bias).reshape({0, 0, -1})
                                    : Term();
  if (!rule.ends_with("delta")) beta = {};
  if (choice_of(attrs, "beta_activation", {"none", "sigmoid"}) == 1 && beta) beta = beta.op("Sigmoid");
  const auto merged = [](Term x) { return x.reshape({0, 0, -1}); };
  const auto swapped = [](Term state) { return state ? state.transpose({0, 1, 3, 2}) : state; };
  const Ids results =
      builder.op("LinearAttention", ids_of({merged(q), merged(k), merged(v), swapped(past), decay, beta}),
                 {{"q_num_heads", q.dim(2).value()},
                  {"kv_num_heads", k.dim(2).value()},
                  {"v_num_heads", v.dim(2).value()},
                  {"update_rule", rule},
                  {"scale", attrs.get_float("scale", 0)}},
                 2);
  const Term shape = has_batch_axis ? v.op("Shape") : concat({v.size(0) * v.size(1), v.size(2), v.size(3)});
  return ids_of({reshaped_to({builder, results[0]}, shape).cast(dtype), swapped({builder, results[1]})});
}

Ids expand_linear_attention_gate(Builder& builder, const Node& node) {
  const auto [a, bias, scale, b] = input_terms<4>(builder, node);
  return ids_of({((widened(a) + bias).op("Softplus") * scale).cast(a.dtype()), b ? b.op("Sigmoid") : b});
}

/// Each run of features as long as the scale is normalised by itself.
Ids expand_gated_rms_norm(Builder& builder, const Node& node) {
  const auto [x, scale, gate] = input_terms<3>(builder, node);
  const bool is_sigmoid = choice_of(node.attrs, "activation", {"silu", "swish", "sigmoid"}) == 2;
  const Term groups = reshaped_to(
      widened(x), concat({x.op("Shape", {}, {{"end", -1}}), x.size(-1) / scale.size(0), scale.size(0)}));
  const Term y =
      groups.op("RMSNormalization", {widened(scale)}, {{"epsilon", node.attrs.get_float("epsilon", 1e-5F)}});
  return ids_of(
      {(reshaped_to(y, x.op("Shape")) * widened(gate).op(is_sigmoid ? "Sigmoid" : "Swish")).cast(x.dtype())});
}

Ids expand_gated_add(Builder& builder, const Node& node) {
  const auto [x, y, gate, weights] = input_terms<4>(builder, node);
  return ids_of({x + y * (weights ? gate.op("MatMul", {weights}).op("Sigmoid") : gate)});
}

}  // namespace

OpList gated_layer_operators() {
  return {
      microsoft_composite("CausalConvWithState", {2, 4}, expand_contrib_causal_conv,
                          "activation channels_last dilation input_channel_offset input_channels ndim "
                          "state_channels_last state_length state_update_capacity state_window",
                          {1, 3}),
      microsoft_composite("GatedAdd", {3, 4}, expand_gated_add),
      microsoft_composite("GatedDeltaNet", {1, 11}, expand_gated_delta_net,
                          "beta_activation chunk_size gate_activation gate_lower_bound qk_l2_norm scale "
                          "state_update_capacity update_rule",
                          {1, 3}),
      microsoft_composite("GatedRMSNorm", {3}, expand_gated_rms_norm, "activation epsilon"),
      microsoft_composite("LinearAttention", {3, 6}, expand_contrib_linear_attention,
                          "chunk_size kv_num_heads q_num_heads scale state_window update_rule", {1, 2}),
      microsoft_composite("LinearAttentionGate", {3, 4}, expand_linear_attention_gate, {}, {1, 2}),
  };
}

}  // namespace planish
