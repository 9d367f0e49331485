// The operators that ONNX Runtime's 8-bit quantiser writes.
#include <algorithm>

#include "ops/contrib/microsoft.hpp"
#include "ops/families.hpp"
#include "ops/support/spelling.hpp"

namespace planish {
namespace {

/// From data, scale and zero point in three inputs in a row.
ValueId dequantised(Builder& builder, const Node& node, size_t first) {
  return builder.op("DequantizeLinear", {node.input(first), node.input(first + 1), node.input(first + 2)});
}

/// To the type of input 0, by scale and zero point in two inputs in a row.
ValueId quantised(Builder& builder, ValueId x, const Node& node, size_t first) {
  return builder.op("QuantizeLinear", {x, node.input(first), node.input(first + 1)},
                    {{"output_dtype", builder.dtype(node.inputs[0])}});
}

Ids expand_binary(Builder& builder, const Node& node) {
  const Ids operands{dequantised(builder, node, 0), dequantised(builder, node, 3)};
  return {quantised(builder, builder.op(node.op == "QLinearAdd" ? "Add" : "Mul", operands), node, 6)};
}

Ids expand_unary(Builder& builder, const Node& node) {
  const std::string_view op = std::string_view(node.op).substr(std::string_view("QLinear").size());
  const Attributes attrs = without(node.attrs, {"channels_last"});
  const Term x(builder, dequantised(builder, node, 0));
  if (!node.attrs.get_bool("channels_last")) return {quantised(builder, x.op(op, {}, attrs).id(), node, 3)};
  return ids_of({to_channels_last(
      {builder, quantised(builder, to_channels_first(x).op(op, {}, attrs).id(), node, 3)})});
}

Ids expand_qlinear_where(Builder& builder, const Node& node) {
  const ValueId y =
      builder.op("Where", {node.inputs[0], dequantised(builder, node, 1), dequantised(builder, node, 4)});
  return {builder.op("QuantizeLinear", {y, node.inputs[7], node.inputs[8]})};
}

/// Before opset 13, Softmax took everything from its axis on as one row.
Ids expand_softmax(Builder& builder, const Node& node) {
  const ValueId x = dequantised(builder, node, 0);
  const int64_t axis = node.attrs.get_int("axis", -1);
  if (node.attrs.get_int("opset") >= 13)
    return {quantised(builder, builder.op("Softmax", {x}, {{"axis", axis}}), node, 3)};
  const ValueId rows = builder.op("Softmax", {builder.op("Flatten", {x}, {{"axis", axis}})});
  return {builder.op("Reshape", {quantised(builder, rows, node, 3), builder.op("Shape", {x})})};
}

Ids expand_concat(Builder& builder, const Node& node) {
  require(node.inputs.size() % 3 == 2, "each tensor needs a scale and a zero point");
  Ids parts;
  for (size_t i = 2; i < node.inputs.size(); i += 3) parts.push_back(dequantised(builder, node, i));
  return {builder.op("QuantizeLinear",
                     {builder.op("Concat", parts, node.attrs), node.inputs[0], node.inputs[1]})};
}

Ids expand_global_average_pool(Builder& builder, const Node& node) {
  const ValueId x = dequantised(builder, node, 0);
  const ValueId mean =
      node.attrs.get_bool("channels_last")
          ? builder.op("ReduceMean",
                       {x, builder.add_ints(axis_range(1, std::max<size_t>(builder.rank(x), 1) - 1))},
                       {{"noop_with_empty_axes", 1}})
          : builder.op("GlobalAveragePool", {x});
  return {quantised(builder, mean, node, 3)};
}

Ids expand_qgemm(Builder& builder, const Node& node) {
  const Ids& in = node.inputs;
  const ValueId a = node.attrs.get_bool("transA") ? matrix_transposed(builder, in[0]) : in[0];
  const ValueId b = node.attrs.get_bool("transB") ? matrix_transposed(builder, in[3]) : in[3];
  ValueId sums = builder.op("MatMulInteger", {a, b, in[2], node.input(5)});
  if (node.input(6) != kNoValue) sums = builder.op("Add", {sums, in[6]});
  const ValueId scale =
      builder.op("Mul", {scaled_by(builder, in[1], node.attrs.get_float("alpha", 1)), in[4]});
  const ValueId y = builder.op("Mul", {cast_to(builder, sums, DType::float32), scale});
  return {node.input(7) == kNoValue ? y : builder.op("QuantizeLinear", {y, in[7], node.input(8)})};
}

}  // namespace

OpList quantised_contrib_operators() {
  return {
      microsoft_composite("QuantizeLinear", {2, 3}, expand_to_standard, "axis"),
      microsoft_composite("DequantizeLinear", {2, 3}, expand_to_standard, "axis"),
      microsoft_composite("QLinearAdd", {7, 8}, expand_binary),
      microsoft_composite("QLinearMul", {7, 8}, expand_binary),
      microsoft_composite("QLinearGlobalAveragePool", {5}, expand_global_average_pool, "channels_last"),
      microsoft_composite("QLinearAveragePool", {4, 5}, expand_unary,
                          "auto_pad ceil_mode channels_last count_include_pad kernel_shape pads strides"),
      microsoft_composite("QLinearLeakyRelu", {4, 5}, expand_unary, "alpha"),
      microsoft_composite("QLinearSigmoid", {4, 5}, expand_unary),
      microsoft_composite("QLinearSoftmax", {4, 5}, expand_softmax, "axis opset"),
      microsoft_composite("QLinearWhere", {9}, expand_qlinear_where),
      microsoft_composite("QLinearMatMul", {8}, expand_to_standard),
      microsoft_composite("QLinearConcat", {5, kAnyCount}, expand_concat, "axis"),
      microsoft_composite("QGemm", {5, 9}, expand_qgemm, "alpha transA transB"),
  };
}

}  // namespace planish
