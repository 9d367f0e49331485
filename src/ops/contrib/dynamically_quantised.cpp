// What ONNX Runtime's dynamic quantiser writes, and what its optimiser then fuses.
#include "ops/contrib/microsoft.hpp"
#include "ops/families.hpp"

namespace planish {
namespace {

Ids expand_matmul_integer_to_float(Builder& builder, const Node& node) {
  const auto [a, b, a_scale, b_scale, a_zero, b_zero, bias] = input_terms<7>(builder, node);
  const Term sums = a.op("MatMulInteger", {b, a_zero, b_zero}).cast(DType::float32);
  const Term y = plus(sums * (widened(a_scale) * widened(b_scale)), bias.cast(DType::float32));
  return ids_of({y.cast(a_scale.dtype())});
}

Ids expand_dynamic_quantize_matmul(Builder& builder, const Node& node) {
  const Ids a = builder.op("DynamicQuantizeLinear", {node.inputs[0]}, {}, 3);
  return {builder.op("com.microsoft::MatMulIntegerToFloat",
                     {a[0], node.inputs[1], a[1], node.inputs[2], a[2], node.input(3), node.input(4)})};
}

/// From codes [directions, depth, gates], with a scale for each direction or each gate, to LSTM's floats
/// [directions, gates, depth].
Term lstm_weights(Term codes, Term scale, Term zero_point) {
  require(codes.rank() == 3, "quantised weights must have rank 3, but their shape is {}", codes.shape());
  const auto lined_up = [&](Term parameter) {
    require((parameter.rank() == 1 || parameter.rank() == 2) && !differ(parameter.dim(0), codes.dim(0)),
            "a scale or zero point of shape {} does not suit weights of shape {}", parameter.shape(),
            codes.shape());
    return parameter.cast(DType::float32).reshape({0, -1, 1});
  };
  return (codes.transpose({0, 2, 1}).cast(DType::float32) - lined_up(zero_point)) * lined_up(scale);
}

// The inputs and the state are not rounded to eight bits, which brings the result closer to the model that
// was quantised, and keeps the rows of a batch independent.
Ids expand_dynamic_quantize_lstm(Builder& builder, const Node& node) {
  const auto [x, w, r, bias, lengths, hidden, cell, peepholes, w_scale, w_zero, r_scale, r_zero] =
      input_terms<12>(builder, node);
  return builder.op("LSTM",
                    ids_of({x, lstm_weights(w, w_scale, w_zero), lstm_weights(r, r_scale, r_zero), bias,
                            lengths, hidden, cell, peepholes}),
                    node.attrs, 3);
}

}  // namespace

OpList dynamically_quantised_operators() {
  return {
      microsoft_composite(
          "DynamicQuantizeLSTM", {12}, expand_dynamic_quantize_lstm,
          "activation_alpha activation_beta activations clip direction hidden_size input_forget", {0, 3}),
      microsoft_composite("DynamicQuantizeMatMul", {3, 5}, expand_dynamic_quantize_matmul),
      microsoft_composite("MatMulIntegerToFloat", {4, 7}, expand_matmul_integer_to_float),
  };
}

}  // namespace planish
