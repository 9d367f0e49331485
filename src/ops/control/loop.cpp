// Loop. Its body takes the turn's number, the condition and the carried values, and gives the condition, the
// carried values and the scan outputs.
#include <algorithm>

#include "ops/control/body.hpp"
#include "ops/control/facts.hpp"
#include "ops/movement/common.hpp"

namespace planish {
namespace {

constexpr size_t kTripCount = 0;
constexpr size_t kCondition = 1;

Carried carried_by(const Node& node) {
  return {.first_input = 2, .first_output = 1, .count = std::max<size_t>(node.own_inputs().size(), 2) - 2};
}

bool has_control(const Node& node, size_t i) {
  return i < node.own_inputs().size() && node.inputs[i] != kNoValue;
}

/// The turn's number and the condition are scalars, but some bodies declare them as vectors of one.
Shape control_shape(const Graph& body, size_t i) {
  require(i < body.inputs.size(), "the body must take the turn's number and the condition");
  const std::optional<Dims>& declared = body.fact(body.inputs[i]).shape;
  return Shape(declared && declared->size() == 1 ? 1 : 0, 1);
}

std::vector<Fact> control_facts(const Graph& body) {
  return {Fact::tensor(DType::int64, to_dims(control_shape(body, kTripCount))),
          Fact::tensor(DType::boolean, to_dims(control_shape(body, kCondition)))};
}

void specialise_loop(const Builder& builder, Node& node) {
  const Carried carried = carried_by(node);
  std::vector<Fact> inputs = control_facts(node.attrs.get_graph("body"));
  for (size_t i = 0; i < carried.count; ++i)
    inputs.push_back(builder.fact(node.inputs[carried.first_input + i]));
  specialise_body(builder, node, std::move(inputs), carried);
}

bool is_true(const Fact& fact) {
  return fact.constant && to_int(fact.constant) != 0;
}

/// Known where nothing but the trip count ends the loop.
Dim turn_count(const InferContext& ctx) {
  if (!has_control(ctx.node(), kTripCount)) return {};
  require_integers(ctx, {kTripCount});
  Dim count = max(only_element(ctx, kTripCount), 0);
  if (!has_control(ctx.node(), kCondition)) return count;
  const Graph& body = ctx.attrs().get_graph("body");
  const bool stays_true =
      body.outputs.front() == body.inputs[kCondition] || is_true(body.fact(body.outputs.front()));
  return is_true(ctx.fact(kCondition)) && stays_true ? count : Dim();
}

void infer_loop(InferContext& ctx) {
  const Carried carried = carried_by(ctx.node());
  infer_carried(ctx, carried);
  Dim turns = turn_count(ctx);
  if (turns.is_unknown()) turns = Dim::fresh_symbol();
  for (size_t i = carried.count; i < ctx.output_count(); ++i) {
    ctx.output(i) = stacked_fact(ctx, carried.first_output + i, 0, turns);
  }
}

/// Whether the body does nothing with this input but append to it and hand it on as that output.
bool only_appends(const Graph& body, ValueId input, ValueId output) {
  ValueId sequence = input;
  Ids stages{input};
  const auto is_stage = [&](ValueId id) { return std::ranges::count(stages, id) > 0; };
  for (const Node& node : body.nodes) {
    if (node.is("SequenceInsert") && node.input(0) == sequence && node.input(2) == kNoValue) {
      stages.push_back(sequence = node.output());
    } else if (std::ranges::any_of(node.inputs, is_stage)) {
      return false;
    }
  }
  return sequence == output && std::ranges::count_if(body.outputs, is_stage) == 1;
}

/// An insertion copies its sequence, so a loop that collects n items would take n^2 steps. Where it can, the
/// body is given an empty sequence at each turn, and what it appends is collected here.
class Collections {
 public:
  Collections(const Graph& body, const Carried& carried, std::vector<Value>& state, Environment& environment)
      : state_(state), charge_(environment) {
    for (size_t i = 0; i < state.size(); ++i) {
      if (state[i].kind() == Value::Kind::sequence &&
          only_appends(body, body.inputs.at(carried.first_input + i),
                       body.outputs.at(carried.first_output + i))) {
        items_.emplace_back(i, std::vector<Value>());
      }
    }
  }

  void take() {
    for (auto& [i, items] : items_) {
      charge_.add(state_[i].items().size());
      items.insert(items.end(), state_[i].items().begin(), state_[i].items().end());
      state_[i] = Value::sequence({});
    }
  }

  void give_back() {
    take();
    for (auto& [i, items] : items_) state_[i] = Value::sequence(std::move(items));
  }

 private:
  std::vector<Value>& state_;
  ListCharge charge_;
  std::vector<std::pair<size_t, std::vector<Value>>> items_;
};

void run_loop(KernelContext& ctx) {
  const Node& node = ctx.node();
  const Graph& body = node.attrs.get_graph("body");
  const Carried carried = carried_by(node);
  const int64_t trip_count = has_control(node, kTripCount) ? to_int(ctx.input(kTripCount)) : INT64_MAX;
  // A counted loop with no condition ignores its body's. With neither, only the body's can ever end it.
  const bool heeds_condition = has_control(node, kCondition) || !has_control(node, kTripCount);
  bool condition = !has_control(node, kCondition) || to_int(ctx.input(kCondition)) != 0;
  const Shape turn_shape = control_shape(body, kTripCount);
  const Shape condition_shape = control_shape(body, kCondition);

  std::vector<Value> state;
  for (size_t i = 0; i < carried.count; ++i) state.push_back(ctx.values()[carried.first_input + i]);
  ScanOutputs scanned(ctx, carried);
  Collections collections(body, carried, state, ctx.environment());
  for (int64_t turn = 0; turn < trip_count && (condition || !heeds_condition); ++turn) {
    std::vector<Value> inputs{Tensor(TensorView(&turn, turn_shape)),
                              Tensor(TensorView(&condition, condition_shape))};
    collections.take();
    std::ranges::move(state, std::back_inserter(inputs));
    std::vector<Value> results = run_with_captures(ctx, body, std::move(inputs));
    condition = to_int(ctx.environment().on_cpu(results.front()).tensor()) != 0;
    std::ranges::move(std::span(results).subspan(carried.first_output, carried.count), state.begin());
    scanned.add(results);
  }
  collections.give_back();
  scanned.finish([&] {
    std::vector<Fact> inputs = control_facts(body);
    for (const Value& value : state) inputs.push_back(Fact::of(value));
    return inputs;
  });
  for (size_t i = 0; i < state.size(); ++i) ctx.set_output(i, std::move(state[i]));
}

}  // namespace

OpList loop_operators() {
  return {
      {.name = "Loop",
       .inputs = {0, kAnyCount},
       .outputs = {1, kAnyCount},
       .attributes = "body",
       .infer = infer_loop,
       .run = run_loop,
       .specialise = specialise_loop,
       .takes_containers = true,
       .hands_on = [](const Node& node,
                      size_t input) { return input > kCondition || !has_control(node, input); }},
  };
}

}  // namespace planish
