// An LSTM or GRU becomes one GEMM over all steps, and a recurrence.
#include "backends/cpu/lowering.hpp"
#include "ops/nn/recurrent.hpp"

namespace planish::cpu {
namespace {

/// W's and R's halves of B, summed, or for GRU apart: its reset gate scales R's half.
std::array<Tensor, 2> recurrent_biases(const Tensor* given, int64_t directions, int64_t width, bool sums) {
  std::array biases{Tensor::zeros(DType::float32, {directions * width}),
                    Tensor::zeros(DType::float32, {directions * width})};
  for (int64_t i = 0; given != nullptr && i < given->size(); ++i) {
    const int64_t half = i / width % 2;
    biases[sums ? 0 : half].data<float>()[i / (2 * width) * width + i % width] += given->data<float>()[i];
  }
  for (Tensor& bias : biases) bias = padded_bias(&bias, directions * width);
  return biases;
}

}  // namespace

Ids lower_recurrence(Builder& builder, const Node& node, Packing& packing) {
  namespace input = recurrent_input;
  if (!node.is("LSTM") && !node.is("GRU")) return {};
  const Recurrence layer(node);
  const Tensor* const w = float_weights(builder, node.input(input::weights));
  const Tensor* const r = float_weights(builder, node.input(input::recurrence));
  const Tensor* const b = builder.constant(node.input(input::bias));
  const ValueId lengths = node.input(input::lengths);
  const bool is_lstm = layer.cell == Recurrence::Cell::lstm;
  if (w == nullptr || r == nullptr || (b == nullptr && node.input(input::bias) != kNoValue) ||
      (lengths != kNoValue && builder.dtype(lengths) != DType::int32) || !layer.is_plain() ||
      node.input(input::peepholes) != kNoValue || (!is_lstm && !layer.linear_before_reset)) {
    return {};
  }
  const int64_t directions = w->dim(0), width = w->dim(1), features = w->dim(2), hidden = r->dim(2);
  const auto [input_bias, state_bias] = recurrent_biases(b, directions, width, is_lstm);
  const Tensor packed_w = packing.store.matrices(w->data<float>(), features, directions * width, 1, features);
  const Tensor packed_r =
      packing.store.matrices(r->data<float>(), hidden, width, 1, hidden, directions, width * hidden);
  const Ids projected = ops::kGemm.emit(
      builder, {.data = node.inputs[0],
                .weights = fp32_weights(builder.add_constant(packed_w), features, directions * width),
                .post_ops = {.bias = builder.add_constant(input_bias)}});
  return ops::kRecurrence.emit(builder,
                               {.projected = projected.front(),
                                .weights = fp32_weights(builder.add_constant(packed_r), hidden, width),
                                .bias = is_lstm ? kNoValue : builder.add_constant(state_bias),
                                .lengths = lengths,
                                .initial_hidden = node.input(input::hidden),
                                .initial_cell = node.input(input::cell),
                                .directions = directions,
                                .is_reversed = layer.runs_backwards(0)},
                               node.outputs.size());
}

}  // namespace planish::cpu
