// What ONNX Runtime's optimiser fuses, taken apart again for our own passes.
#include <algorithm>

#include "ops/contrib/microsoft.hpp"
#include "ops/families.hpp"
#include "ops/spelling.hpp"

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

}  // namespace

OpList fused_contrib_operators() {
  return {
      microsoft_composite("Gelu", {1}, expand_gelu),
      microsoft_composite("BiasGelu", {2}, expand_gelu),
      microsoft_composite("FastGelu", {1, 2}, expand_gelu),
      microsoft_composite("QuickGelu", {1}, expand_quick_gelu, "alpha"),
      microsoft_composite("FusedMatMul", {2}, expand_fused_matmul,
                          "alpha transA transB transBatchA transBatchB"),
      microsoft_composite("FusedConv", {2, 4}, expand_fused_conv,
                          "activation activation_params auto_pad dilations group kernel_shape pads strides"),
  };
}

}  // namespace planish
