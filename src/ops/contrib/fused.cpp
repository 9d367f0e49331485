// What ONNX Runtime's optimiser fuses, taken apart again for our own passes.
#include <algorithm>

#include "ops/contrib/microsoft.hpp"
#include "ops/families.hpp"
#include "ops/support/spelling.hpp"

namespace planish {
namespace {

ValueId plus_optional(Builder& builder, ValueId x, ValueId addend) {
  return addend == kNoValue ? x : builder.op("Add", {x, addend});
}

Ids expand_gelu(Builder& builder, const Node& node) {
  return {builder.op("Gelu", {plus_optional(builder, node.inputs[0], node.input(1))},
                     {{"approximate", node.op == "FastGelu" ? "tanh" : "none"}})};
}

Ids expand_quick_gelu(Builder& builder, const Node& node) {
  return {builder.op("Swish", node.inputs, {{"alpha", node.attrs.get_float("alpha", 1.702F)}})};
}

Ids expand_fused_matmul(Builder& builder, const Node& node) {
  const auto operand = [&](ValueId x, std::string_view transposes_batch, std::string_view transposes) {
    if (node.attrs.get_bool(transposes_batch) && builder.rank(x) > 2) {
      // The first axis is the rows, and goes behind the batch.
      Ints order = axis_range(0, builder.rank(x));
      std::rotate(order.begin(), order.begin() + 1, order.end() - 1);
      x = builder.op("Transpose", {x}, {{"perm", order}});
    }
    return node.attrs.get_bool(transposes) ? matrix_transposed(builder, x) : x;
  };
  ValueId a = operand(node.inputs[0], "transBatchA", "transA");
  ValueId b = operand(node.inputs[1], "transBatchB", "transB");
  const float alpha = node.attrs.get_float("alpha", 1);
  if (alpha != 1) {
    // The product may overflow a narrow type before alpha brings it back.
    a = widened(builder, a);
    b = widened(builder, b);
  }
  return {cast_to(builder, scaled_by(builder, builder.op("MatMul", {a, b}), alpha),
                  builder.dtype(node.inputs[0]))};
}

ValueId activated(Builder& builder, ValueId x, std::string_view name, const std::vector<float>& parameters) {
  const auto parameter = [&](size_t i) {
    require(i < parameters.size(), "{} needs more activation_params than {}", name, parameters.size());
    return parameters[i];
  };
  if (name.empty()) return x;
  if (name == "LeakyRelu") return builder.op(name, {x}, {{"alpha", parameter(0)}});
  if (name == "HardSigmoid") return builder.op(name, {x}, {{"alpha", parameter(0)}, {"beta", parameter(1)}});
  if (name == "Clip") {
    const DType dtype = builder.dtype(x);
    return builder.op(name,
                      {x, builder.add_scalar(parameter(0), dtype), builder.add_scalar(parameter(1), dtype)});
  }
  require(name == "Relu" || name == "Tanh" || name == "Sigmoid" || name == "HardSwish",
          "there is no activation '{}'", name);
  return builder.op(name, {x});
}

Ids expand_fused_conv(Builder& builder, const Node& node) {
  Attributes geometry = node.attrs;
  geometry.erase("activation");
  geometry.erase("activation_params");
  const ValueId y = builder.op("Conv", {node.inputs[0], node.inputs[1], node.input(2)}, geometry);
  return {activated(builder, plus_optional(builder, y, node.input(3)),
                    node.attrs.get_string("activation", ""), node.attrs.get_floats("activation_params"))};
}

/// The activation is an operator's name, and its attributes come with the prefix `activation_`.
Ids expand_activated_product(Builder& builder, const Node& node) {
  constexpr std::string_view kPrefix = "activation_";
  constexpr auto kActivations = std::to_array<std::string_view>(
      {"Elu", "Gelu", "HardSigmoid", "HardSwish", "LeakyRelu", "ParametricSoftplus", "Relu", "ScaledTanh",
       "Selu", "Sigmoid", "Softmax", "Softplus", "Softsign", "Tanh", "ThresholdedRelu"});
  Attributes of_product, of_activation;
  for (Attribute attribute : without(node.attrs, {"activation"})) {
    Attributes& owner = attribute.name.starts_with(kPrefix) ? of_activation : of_product;
    if (&owner == &of_activation) attribute.name.erase(0, kPrefix.size());
    owner.set(std::move(attribute));
  }
  const ValueId y =
      builder.op(node.op == "FusedGemm" ? "Gemm" : "com.microsoft::FusedMatMul", node.inputs, of_product);
  const std::string_view name = node.attrs.get_string("activation", "");
  if (name.empty()) return {y};
  require(std::ranges::count(kActivations, name) > 0, "there is no activation '{}'", name);
  return {builder.op(name, {y}, of_activation)};
}

Ids expand_gemm_fast_gelu(Builder& builder, const Node& node) {
  const auto [x, weights, bias] = input_terms<3>(builder, node);
  return ids_of({x.op("MatMul", {weights}).op("com.microsoft::FastGelu", {bias})});
}

Ids expand_bias_add(Builder& builder, const Node& node) {
  const auto [x, bias, skip] = input_terms<3>(builder, node);
  return ids_of({x + bias + skip});
}

/// Of the last axis.
std::pair<Term, Term> halves_of(Term x) {
  require(!x.dim(-1).is_constant() || x.dim(-1).value() % 2 == 0,
          "the last axis of {} must have an even size", x.shape());
  const Term half = x.size(-1) / x.ints({2});
  const std::vector<Term> parts = x.split(-1, {half, half});
  return {parts[0], parts[1]};
}

Ids expand_bias_split_gelu(Builder& builder, const Node& node) {
  const auto [x, bias] = input_terms<2>(builder, node);
  const auto [values, gates] = halves_of(x + bias);
  return ids_of({values * gates.op("Gelu")});
}

Ids expand_contrib_swiglu(Builder& builder, const Node& node) {
  const auto [x, given_up] = input_terms<2>(builder, node);
  auto [gate, up] = given_up ? std::pair(widened(x), widened(given_up)) : halves_of(widened(x));
  if (const float limit = node.attrs.get_float("limit", 0); limit > 0) {
    gate = gate.op("Clip", {Term(), gate.scalar(limit)});
    up = up.op("Clip", {up.scalar(-limit), up.scalar(limit)});
  }
  gate = gate.op("Swish", {}, {{"alpha", node.attrs.get_float("activation_alpha", 1)}});
  if (node.attrs.get_bool("round_activation")) gate = widened(gate.cast(x.dtype()));
  return ids_of({(gate * (up + up.scalar(node.attrs.get_float("activation_beta", 0)))).cast(x.dtype())});
}

/// A row runs from `axis` to the end. Each row of the bias serves neighbouring rows, or else they take turns.
Ids expand_bias_softmax(Builder& builder, const Node& node) {
  const auto [x, bias] = input_terms<2>(builder, node);
  const Term width = x.op("Flatten", {}, {{"axis", node.attrs.get_int("axis", 1)}}).size(1),
             any = x.ints({-1});
  const Term rows = bias.op("Reshape", {concat({any, width})});
  const Term sum = node.attrs.get_int("is_inner_broadcast") != 0
                       ? x.op("Reshape", {concat({rows.size(0), any, width})}) + rows.unsqueeze({1})
                       : x.op("Reshape", {concat({any, rows.size(0), width})}) + rows;
  return {reshaped_like(builder, sum.op("Softmax").id(), x.id())};
}

}  // namespace

OpList fused_contrib_operators() {
  return {
      microsoft_composite("Gelu", {1}, expand_gelu),
      microsoft_composite("BiasGelu", {2}, expand_gelu),
      microsoft_composite("FastGelu", {1, 2}, expand_gelu),
      microsoft_composite("QuickGelu", {1}, expand_quick_gelu, "alpha"),
      microsoft_composite("FusedMatMul", {2}, expand_fused_matmul,
                          "alpha transA transB transBatchA transBatchB"),
      microsoft_composite("TransposeMatMul", {2}, expand_fused_matmul, "alpha transA transB"),
      microsoft_composite(
          "FusedMatMulActivation", {2}, expand_activated_product,
          "activation activation_alpha activation_axis activation_beta activation_gamma alpha "
          "transA transB transBatchA transBatchB"),
      microsoft_composite(
          "FusedGemm", {2, 3}, expand_activated_product,
          "activation activation_alpha activation_beta activation_gamma alpha beta transA transB"),
      microsoft_composite("GemmFastGelu", {2, 3}, expand_gemm_fast_gelu),
      microsoft_composite("BiasAdd", {3}, expand_bias_add),
      microsoft_composite("BiasSplitGelu", {2}, expand_bias_split_gelu),
      microsoft_composite("BiasSoftmax", {2}, expand_bias_softmax, "axis is_inner_broadcast"),
      microsoft_composite("SwiGLU", {1, 2}, expand_contrib_swiglu,
                          "activation_alpha activation_beta limit round_activation"),
      microsoft_composite("FusedConv", {2, 4}, expand_fused_conv,
                          "activation activation_params auto_pad dilations group kernel_shape pads strides"),
  };
}

}  // namespace planish
