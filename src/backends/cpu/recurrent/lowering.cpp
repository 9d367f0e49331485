// An RNN, GRU or LSTM becomes one GEMM over all steps, and a recurrence.
#include "backends/cpu/lowering.hpp"
#include "ops/nn/recurrent.hpp"
#include "ops/support/spelling.hpp"

namespace planish::cpu {
namespace {

/// W's and R's halves of B, summed, or apart where a reset gate scales R's half.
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

std::optional<Operation> operation_for(const GateActivation& activation) {
  using enum GateActivation::Kind;
  if (activation.kind == relu) return Operation{"Clip"_fn, 0, kInfinity};
  constexpr std::array kFunctions{std::pair{sigmoid, "Sigmoid"_fn},
                                  std::pair{tanh, "Tanh"_fn},
                                  std::pair{affine, "Affine"_fn},
                                  std::pair{leaky_relu, "LeakyRelu"_fn},
                                  std::pair{hard_sigmoid, "HardSigmoid"_fn},
                                  std::pair{elu, "Elu"_fn},
                                  std::pair{softsign, "Softsign"_fn},
                                  std::pair{softplus, "Softplus"_fn}};
  for (const auto& [kind, function] : kFunctions) {
    if (kind == activation.kind) return Operation{function, activation.alpha, activation.beta};
  }
  return std::nullopt;
}

/// R with rows of zeros before the candidate's, so that its GEMM, which waits for the reset gate, starts on a
/// panel.
Tensor with_candidate_apart(const Tensor& r) {
  const int64_t hidden = r.dim(2), gates = round_up(2 * hidden, kPanel);
  Tensor spaced = Tensor::zeros(DType::float32, {r.dim(0), gates + hidden, hidden});
  for (int64_t direction = 0; direction < r.dim(0); ++direction) {
    const float* const from = r.data<float>() + direction * 3 * hidden * hidden;
    float* const to = spaced.data<float>() + direction * (gates + hidden) * hidden;
    std::copy_n(from, 2 * hidden * hidden, to);
    std::copy_n(from + 2 * hidden * hidden, hidden * hidden, to + gates * hidden);
  }
  return spaced;
}

}  // namespace

Ids lower_recurrence(Builder& builder, const Node& node, Packing& packing) {
  namespace input = recurrent_input;
  if (!node.is("LSTM") && !node.is("GRU") && !node.is("RNN")) return {};
  const Recurrence layer(node);
  const Tensor* const w = float_weights(builder, node.input(input::weights));
  const Tensor* const r = float_weights(builder, node.input(input::recurrence));
  const Tensor* const b = builder.constant(node.input(input::bias));
  const ValueId lengths = node.input(input::lengths);
  if (w == nullptr || r == nullptr || (b == nullptr && node.input(input::bias) != kNoValue)) return {};
  const int64_t directions = w->dim(0), width = w->dim(1), features = w->dim(2), hidden = r->dim(2);
  std::vector<Operation> activations;
  for (int64_t direction = 0; direction < directions; ++direction) {
    for (const GateActivation& activation : layer.activations[direction]) {
      const std::optional<Operation> operation = operation_for(activation);
      if (!operation) return {};
      activations.push_back(*operation);
    }
  }
  const bool is_gru = layer.cell == Recurrence::Cell::gru, scales_bias = is_gru && layer.linear_before_reset;
  const bool resets_state = is_gru && !scales_bias;
  const auto [input_bias, state_bias] = recurrent_biases(b, directions, width, !scales_bias);
  const Tensor packed_w = packing.store.matrices(w->data<float>(), features, directions * width, 1, features);
  const Tensor rows = resets_state ? with_candidate_apart(*r) : *r;
  const Tensor packed_r = packing.store.matrices(rows.data<float>(), hidden, rows.dim(1), 1, hidden,
                                                 directions, rows.dim(1) * hidden);
  const Ids projected = ops::kGemm.emit(
      builder, {.data = node.inputs[0],
                .weights = fp32_weights(builder.add_constant(packed_w), features, directions * width),
                .post_ops = {.bias = builder.add_constant(input_bias)}});
  return ops::kRecurrence.emit(
      builder,
      {.projected = projected.front(),
       .weights = fp32_weights(builder.add_constant(packed_r), hidden, rows.dim(1)),
       .bias = scales_bias ? builder.add_constant(state_bias) : kNoValue,
       .lengths = lengths != kNoValue ? cast_to(builder, lengths, DType::int64) : kNoValue,
       .initial_hidden = node.input(input::hidden),
       .initial_cell = node.input(input::cell),
       .peepholes = node.input(input::peepholes),
       .cell = layer.cell,
       .directions = directions,
       .is_reversed = layer.runs_backwards(0),
       .resets_state = resets_state,
       .input_forget = layer.input_forget,
       .clip = layer.clip,
       .activations = std::move(activations)},
      node.outputs.size());
}

}  // namespace planish::cpu
