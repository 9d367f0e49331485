// RNN, GRU and LSTM as scans, one for each direction.
#include "formats/nnef/writing/lowering.hpp"
#include "ops/nn/recurrent.hpp"
#include "ops/registry.hpp"

namespace planish::nnef {
namespace {

Term part(Term x, int64_t axis, int64_t index, int64_t size) {
  return x.slice(axis, x.ints({index * size}), x.ints({(index + 1) * size}));
}

/// The next states, from what the step's input adds to the gates. Only a GRU has an `extra`: the bias that
/// its reset gate scales under `linear_before_reset`, and otherwise the matrix that follows that gate.
Ids cell(const Recurrence& recurrence, const std::vector<Term>& states, Term from_input, Term feedback,
         Term extra) {
  const auto gate = [&](Term all, int64_t index) { return part(all, 1, index, states[0].dim(1).value()); };
  const Term fed_back = states[0].op("MatMul", {feedback});
  if (recurrence.cell == Recurrence::Cell::rnn) return {(from_input + fed_back).op("Tanh").id()};
  if (recurrence.cell == Recurrence::Cell::lstm) {
    const Term sum = from_input + fed_back;
    const auto opening = [&](int64_t index) { return gate(sum, index).op("Sigmoid"); };
    const Term memory = opening(2) * states[1] + opening(0) * gate(sum, 3).op("Tanh");
    return ids_of({opening(1) * memory.op("Tanh"), memory});
  }
  const Term from_state = recurrence.linear_before_reset ? plus(fed_back, extra) : fed_back;
  const auto opening = [&](int64_t index) {
    return (gate(from_input, index) + gate(from_state, index)).op("Sigmoid");
  };
  const Term recalled = recurrence.linear_before_reset ? opening(1) * gate(from_state, 2)
                                                       : (opening(1) * states[0]).op("MatMul", {extra});
  const Term fresh = (gate(from_input, 2) + recalled).op("Tanh");
  return {(fresh + opening(0) * (states[0] - fresh)).id()};
}

/// A Scan, whose outputs are the last states and then every hidden state.
Ids scan_of(Builder& builder, const Node& node, const Recurrence& recurrence, int64_t direction) {
  const auto [x, weights, feedback, bias, lengths, hidden, memory] = input_terms<7>(builder, node);
  const int64_t size = feedback.dim(2).value();
  const auto half_of_bias = [&](Term both, int64_t half) {
    return both ? part(both.pick(0, direction), 0, half, size * recurrence.gate_count()) : both;
  };
  const Term zeros = x.scalar(0).op("Expand", {concat({x.size(1), x.ints({size})})});
  const auto initial = [&](Term given) {
    return given ? part(given, 0, direction, 1).op("Squeeze", {given.ints({0})}) : zeros;
  };
  std::vector<Term> outer{initial(hidden)};
  if (recurrence.cell == Recurrence::Cell::lstm) outer.push_back(initial(memory));
  const size_t state_count = outer.size();
  const Term projected =
      plus(x.op("MatMul", {weights.pick(0, direction).transpose({1, 0})}), half_of_bias(bias, 0));
  const Term matrix = feedback.pick(0, direction).transpose({1, 0});
  if (recurrence.cell != Recurrence::Cell::gru) {
    outer.insert(outer.end(), {plus(projected, half_of_bias(bias, 1)), matrix});
  } else if (recurrence.linear_before_reset) {
    outer.insert(outer.end(), {projected, matrix});
    if (bias) outer.push_back(half_of_bias(bias, 1));
  } else {
    outer.insert(outer.end(), {plus(projected, half_of_bias(bias, 1)), part(matrix, 1, 0, 2 * size),
                               part(matrix, 1, 2, size)});
  }

  const auto body = std::make_shared<Graph>();
  Builder inner(*body);
  Node scan;
  std::vector<Term> seen;
  for (const Term value : outer) {
    const Dims shape(value.shape().begin() + (seen.size() == state_count ? 1 : 0), value.shape().end());
    seen.emplace_back(inner, inner.add_input(Fact::tensor(value.dtype(), shape)));
    scan.inputs.push_back(value.id());
  }
  seen.resize(state_count + 3);
  body->outputs = cell(recurrence, seen, seen[state_count], seen[state_count + 1], seen[state_count + 2]);
  body->outputs.push_back(body->outputs[0]);
  const Ints backwards{recurrence.runs_backwards(direction) ? 1 : 0};
  scan.op = "Scan";
  scan.opset = kLatestOpset;
  scan.origin = node.origin;
  scan.outputs.resize(state_count + 1);
  scan.capture_count = outer.size() - state_count - 1;
  scan.attrs = {{"body", std::shared_ptr<const Graph>(body)},
                {"num_scan_inputs", 1},
                {"scan_input_directions", backwards},
                {"scan_output_directions", backwards}};
  return builder.copy(scan, scan.inputs);
}

}  // namespace

Ids lower_recurrence(Builder& builder, const Node& node) {
  const Recurrence recurrence(node);
  if (!recurrence.is_plain() || node.input(recurrent_input::lengths) != kNoValue ||
      node.input(recurrent_input::peepholes) != kNoValue)
    return {};
  Ids results(node.outputs.size(), kNoValue);
  for (int64_t direction = 0; direction < recurrence.direction_count(); ++direction) {
    const Ids scanned = scan_of(builder, node, recurrence, direction);
    for (size_t i = 0; i < results.size(); ++i) {
      const int64_t axis = i == 0 ? 1 : 0;
      const Term value = Term(builder, i == 0 ? scanned.back() : scanned[i - 1]).unsqueeze({axis});
      results[i] = (direction == 0 ? value : concat({Term(builder, results[i]), value}, axis)).id();
    }
  }
  return results;
}

}  // namespace planish::nnef
