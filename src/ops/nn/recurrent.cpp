// RNN, GRU and LSTM.
#include "ops/nn/recurrent.hpp"

#include <algorithm>

#include "base/convert.hpp"
#include "base/dtype.hpp"
#include "ops/builder.hpp"
#include "ops/families.hpp"
#include "ops/math/dot.hpp"
#include "ops/support/numbers.hpp"

namespace planish {
namespace {

namespace in = recurrent_input;
using Doubles = std::vector<double>;

Ids expand_batch_first(Builder& builder, const Node& node) {
  if (!node.attrs.get_bool("layout")) return {};
  const auto transpose = [&](ValueId id, Ints perm) {
    return id == kNoValue ? id : builder.op("Transpose", {id}, {{"perm", std::move(perm)}});
  };
  Ids inputs = node.inputs;
  for (const size_t i : {in::x, in::hidden, in::cell}) {
    if (i < inputs.size()) inputs[i] = transpose(inputs[i], {1, 0, 2});
  }
  Node steps_first = node;
  steps_first.attrs.erase("layout");
  Ids outputs = builder.copy(steps_first, inputs);
  for (size_t i = 0; i < outputs.size(); ++i) {
    outputs[i] = transpose(outputs[i], i == 0 ? Ints{2, 0, 1, 3} : Ints{1, 0, 2});
  }
  return outputs;
}

void infer_recurrent(InferContext& ctx) {
  const Recurrence recurrence(ctx.node());
  ctx.require_float(in::x);
  ctx.require_same_dtype({in::x, in::weights, in::recurrence, in::bias, in::hidden, in::cell, in::peepholes});
  if (ctx.has_input(in::lengths)) require_type(ctx, in::lengths, Takes::integers);
  for (const size_t i : {in::weights, in::recurrence}) require(ctx.has_input(i), "input {} is missing", i);

  // Each input of known rank adds to what is known of the sizes that it shares with the others.
  Dim steps, batch, features, hidden;
  if (ctx.attrs().has("hidden_size")) hidden = ctx.attrs().get_int("hidden_size");
  Dim directions = recurrence.direction_count();
  const auto match = [&](size_t i, std::string_view name, std::initializer_list<Dim*> sizes) {
    if (!ctx.has_input(i) || !ctx.fact(i).shape) return;
    const Dim* actual = ctx.shape(i, sizes.size()).data();
    for (Dim* size : sizes) *size = unify(*size, *actual++, name);
  };
  Dim rows;
  match(in::x, "the sizes of X", {&steps, &batch, &features});
  match(in::recurrence, "the sizes of R and of the hidden state", {&directions, &rows, &hidden});
  rows = unify(rows, hidden * recurrence.gate_count(), "the rows of R and those that its gates need");
  Dim biases = rows * 2;
  Dim peepholes = hidden * 3;
  match(in::weights, "the sizes of W and those of X and R", {&directions, &rows, &features});
  match(in::bias, "the sizes of B and those that R needs", {&directions, &biases});
  match(in::lengths, "the size of sequence_lens and the batch", {&batch});
  match(in::hidden, "the sizes of initial_h and of the state", {&directions, &batch, &hidden});
  match(in::cell, "the sizes of initial_c and of the state", {&directions, &batch, &hidden});
  match(in::peepholes, "the sizes of P and those that R needs", {&directions, &peepholes});
  ctx.set_shape(0, {steps, directions, batch, hidden});
  for (const size_t i : {1, 2}) ctx.set_shape(i, {directions, batch, hidden});
}

/// Part `index` of an input whose parts have `size` elements each; zeros if it is left out.
Doubles part_of(const KernelContext& ctx, size_t input, int64_t index, int64_t size) {
  Doubles part(size);
  if (ctx.has_input(input)) {
    const Tensor& tensor = ctx.input(input);
    convert(tensor.dtype(), element_at(tensor, index * size), DType::float64, part.data(), size);
  }
  return part;
}

/// The weights of one direction, and the step that they define.
class Cell {
 public:
  Cell(const KernelContext& ctx, const Recurrence& recurrence, int64_t direction)
      : recurrence_(recurrence),
        activations_(recurrence.activations[direction]),
        features_(ctx.input(in::x).dim(2)),
        size_(ctx.input(in::recurrence).dim(2)),
        rows_(size_ * recurrence.gate_count()),
        w_(part_of(ctx, in::weights, direction, rows_ * features_)),
        r_(part_of(ctx, in::recurrence, direction, rows_ * size_)),
        bias_(part_of(ctx, in::bias, direction, 2 * rows_)),
        peepholes_(ctx.has_input(in::peepholes) ? part_of(ctx, in::peepholes, direction, 3 * size_)
                                                : Doubles()),
        gates_(rows_),
        reset_(size_) {}

  void step(const double* x, double* h, double* c) {
    for (int64_t row = 0; row < rows_; ++row)
      gates_[row] = bias_[row] + dot(w_.data() + row * features_, x, features_);
    if (recurrence_.cell == Recurrence::Cell::gru) return step_gru(h);
    for (int64_t row = 0; row < rows_; ++row) gates_[row] += recur(row, h);
    if (recurrence_.cell == Recurrence::Cell::lstm) return step_lstm(h, c);
    for (int64_t j = 0; j < size_; ++j) h[j] = activate(0, gates_[j]);
  }

 private:
  double recur(int64_t row, const double* h) const {
    return bias_[rows_ + row] + dot(&r_[row * size_], h, size_);
  }

  double activate(size_t which, double x) const {
    return activations_[which](std::clamp<double>(x, -recurrence_.clip, recurrence_.clip));
  }

  void step_gru(double* h) {
    for (int64_t row = 0; row < 2 * size_; ++row) gates_[row] = activate(0, gates_[row] + recur(row, h));
    for (int64_t j = 0; j < size_; ++j) reset_[j] = gates_[size_ + j] * h[j];
    for (int64_t j = 0, row = 2 * size_; j < size_; ++j, ++row) {
      gates_[row] +=
          recurrence_.linear_before_reset ? gates_[size_ + j] * recur(row, h) : recur(row, reset_.data());
    }
    for (int64_t j = 0; j < size_; ++j) {
      h[j] = (1 - gates_[j]) * activate(1, gates_[2 * size_ + j]) + gates_[j] * h[j];
    }
  }

  void step_lstm(double* h, double* c) const {
    for (int64_t j = 0; j < size_; ++j) {
      const auto gate = [&](int64_t block) {
        const int64_t row = block * size_ + j;
        return activate(0, gates_[row] + (peepholes_.empty() ? 0 : peepholes_[row] * c[j]));
      };
      const double input = gate(0);
      const double forget = recurrence_.input_forget ? 1 - input : gate(2);
      c[j] = forget * c[j] + input * activate(1, gates_[3 * size_ + j]);
      h[j] = gate(1) * activate(2, c[j]);
    }
  }

  const Recurrence& recurrence_;
  const std::array<GateActivation, 3>& activations_;
  int64_t features_, size_, rows_;
  Doubles w_, r_, bias_, peepholes_;
  Doubles gates_, reset_;
};

void run_recurrent(KernelContext& ctx) {
  const Recurrence recurrence(ctx.node());
  const Tensor& x = ctx.input(in::x);
  const int64_t steps = x.dim(0), batch = x.dim(1), features = x.dim(2);
  const int64_t size = ctx.input(in::recurrence).dim(2), directions = recurrence.direction_count();
  const Ints lengths = ctx.has_input(in::lengths) ? to_ints(ctx.input(in::lengths)) : Ints(batch, steps);
  const Doubles zeros(size);
  const auto store = [&](size_t output, int64_t row, const Doubles& state) {
    if (!ctx.has_output(output)) return;
    convert(DType::float64, state.data(), x.dtype(), element_at(ctx.output(output), row * size), size);
  };
  for (size_t i = 0; i < ctx.output_count(); ++i) {
    if (ctx.has_output(i)) ctx.output(i);
  }

  Doubles input(features);
  for (int64_t direction = 0; direction < directions; ++direction) {
    Cell cell(ctx, recurrence, direction);
    for (int64_t entry = 0; entry < batch; ++entry) {
      const int64_t length = lengths[entry], row = direction * batch + entry;
      require(length >= 0 && length <= steps, "sequence_lens holds {}, but X has {} steps", length, steps);
      Doubles h = part_of(ctx, in::hidden, row, size);
      Doubles c = part_of(ctx, in::cell, row, size);
      for (int64_t i = 0; i < length; ++i) {
        const int64_t t = recurrence.runs_backwards(direction) ? length - 1 - i : i;
        convert(x.dtype(), element_at(x, (t * batch + entry) * features), DType::float64, input.data(),
                features);
        cell.step(input.data(), h.data(), c.data());
        store(0, t * directions * batch + row, h);
      }
      for (int64_t t = length; t < steps; ++t) store(0, t * directions * batch + row, zeros);
      store(1, row, length > 0 ? h : zeros);
      store(2, row, length > 0 ? c : zeros);
    }
  }
}

/// The sequences of a batch stay apart. The output is [steps, directions, batch, hidden].
std::optional<size_t> map_recurrent_axis(const InferContext& /*ctx*/, size_t input, size_t axis) {
  namespace in = recurrent_input;
  const bool is_batch =
      input == in::lengths || ((input == in::x || input == in::hidden || input == in::cell) && axis == 1);
  return is_batch ? std::optional<size_t>(2) : std::nullopt;
}

OpDef recurrent(std::string_view name, size_t max_inputs, size_t max_outputs, std::string_view attributes) {
  return {.name = name,
          .inputs = {3, max_inputs},
          .outputs = {0, max_outputs},
          .attributes = attributes,
          .infer = infer_recurrent,
          .run = run_recurrent,
          .expand = expand_batch_first,
          .map_axis = map_recurrent_axis};
}

}  // namespace

OpList recurrent_operators() {
  return {
      recurrent("RNN", 6, 2,
                "activation_alpha activation_beta activations clip direction hidden_size layout>=14 "
                "output_sequence<7"),
      recurrent("GRU", 6, 2,
                "activation_alpha activation_beta activations clip direction hidden_size layout>=14 "
                "linear_before_reset>=3 output_sequence<7"),
      recurrent("LSTM", 8, 3,
                "activation_alpha activation_beta activations clip direction hidden_size input_forget "
                "layout>=14 output_sequence<7"),
  };
}

}  // namespace planish
