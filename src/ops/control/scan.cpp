// Scan and SequenceMap, which run a body once for each slice of tensors or each item of sequences.
#include <algorithm>

#include "ops/control/body.hpp"
#include "ops/control/facts.hpp"
#include "ops/movement/common.hpp"
#include "ops/support/input_facts.hpp"

namespace planish {
namespace {

/// A list attribute with an entry for each scanned input or output, all 0 by default.
Ints one_for_each(const Node& node, std::string_view name, size_t count) {
  const Ints& given = node.attrs.get_ints(name);
  require(given.empty() || given.size() == count, "{} needs {} entries, but has {}", name, count,
          given.size());
  return given.empty() ? Ints(count) : given;
}

size_t scanned_count(const Node& node, size_t inputs) {
  const int64_t count = node.attrs.get_int("num_scan_inputs");
  require(count >= 1 && static_cast<size_t>(count) <= inputs, "cannot scan {} of {} inputs", count, inputs);
  return static_cast<size_t>(count);
}

struct ScanLayout {
  explicit ScanLayout(const Node& node)
      : scanned(scanned_count(node, node.own_inputs().size())),
        state{.count = node.own_inputs().size() - scanned} {
    require(node.outputs.size() >= state.count, "has {} states, but only {} outputs", state.count,
            node.outputs.size());
    input_axes = one_for_each(node, "scan_input_axes", scanned);
    input_directions = one_for_each(node, "scan_input_directions", scanned);
    output_axes = one_for_each(node, "scan_output_axes", node.outputs.size() - state.count);
    output_directions = one_for_each(node, "scan_output_directions", output_axes.size());
  }

  size_t scanned;
  Carried state;
  Ints input_axes;
  Ints input_directions;
  Ints output_axes;
  Ints output_directions;
};

Fact slice_fact(const Fact& whole, int64_t axis) {
  require(whole.kind <= Fact::Kind::tensor, "can only scan tensors, not {}", whole);
  Fact slice = Fact::tensor(whole.dtype, whole.shape);
  if (slice.shape)
    slice.shape->erase(slice.shape->begin() +
                       static_cast<ptrdiff_t>(normalise_axis(axis, slice.shape->size())));
  return slice;
}

std::vector<Fact> first_turn_facts(const ScanLayout& layout, const InferContext& ctx) {
  std::vector<Fact> facts;
  for (size_t i = 0; i < layout.state.count; ++i) facts.push_back(ctx.fact(i));
  for (const int64_t axis : layout.input_axes) facts.push_back(slice_fact(ctx.fact(facts.size()), axis));
  return facts;
}

Dim turn_count(const ScanLayout& layout, const InferContext& ctx) {
  Dim turns;
  for (size_t i = 0; i < layout.scanned; ++i) {
    const std::optional<Dims>& shape = ctx.fact(layout.state.count + i).shape;
    if (!shape) continue;
    turns = unify(turns, (*shape)[normalise_axis(layout.input_axes[i], shape->size())],
                  "the lengths of the scanned inputs");
  }
  return turns;
}

void specialise_scan(const Builder& builder, Node& node) {
  const ScanLayout layout(node);
  specialise_body(builder, node, first_turn_facts(layout, InputFacts(builder, node)), layout.state);
}

void infer_scan(InferContext& ctx) {
  const ScanLayout layout(ctx.node());
  infer_carried(ctx, layout.state);
  const Dim turns = turn_count(layout, ctx);
  size_t output = layout.state.count;
  for (const int64_t axis : layout.output_axes) {
    ctx.output(output) = stacked_fact(ctx, output, axis, turns);
    ++output;
  }
}

/// Slices along the first axis are views.
bool scan_hands_on(const Node& node, size_t input) {
  const ScanLayout layout(node);
  const size_t states = layout.state.count;
  return input < states || input >= states + layout.scanned || layout.input_axes[input - states] == 0;
}

void run_scan(KernelContext& ctx) {
  const ScanLayout layout(ctx.node());
  const InputFacts facts(ctx);
  const int64_t turns = turn_count(layout, facts).value();
  const Graph& body = ctx.attrs().get_graph("body");
  const std::span<const Value> initial = ctx.values().first(layout.state.count);
  std::vector<Value> state(initial.begin(), initial.end());
  ScanOutputs scanned(ctx, layout.state);
  for (int64_t turn = 0; turn < turns; ++turn) {
    for (size_t i = 0; i < layout.scanned; ++i) {
      const Tensor& whole = ctx.input(layout.state.count + i);
      const int64_t position = layout.input_directions[i] != 0 ? turns - 1 - turn : turn;
      state.emplace_back(copy_of_part(whole, normalise_axis(layout.input_axes[i], whole.rank()), position,
                                      std::nullopt, ctx.environment()));
    }
    state = run_with_captures(ctx, body, std::move(state));
    scanned.add(state);
    state.resize(layout.state.count);
  }
  scanned.finish([&] { return first_turn_facts(layout, facts); }, layout.output_axes,
                 layout.output_directions);
  for (size_t i = 0; i < state.size(); ++i) ctx.set_output(i, std::move(state[i]));
}

/// A Scan of today's form with the outputs and captures of `old`, all of the outputs present.
Node new_scan(const Node& old, Attributes attrs) {
  Node scan = old;
  scan.opset = kLatestOpset;
  scan.def = nullptr;
  scan.attrs = std::move(attrs);
  std::ranges::fill(scan.outputs, 0);
  return scan;
}

/// Opset 8's Scan for one entry of the batch: it is cut to its length, scanned and padded out again.
std::shared_ptr<const Graph> scan_of_one_entry(const Builder& outer, const Node& node) {
  const size_t own = node.own_inputs().size();
  const size_t scanned = scanned_count(node, own - 1);
  auto graph = std::make_shared<Graph>();
  Builder builder(*graph);
  Ids inputs;
  for (size_t i = node.inputs[0] == kNoValue ? 1 : 0; i < node.inputs.size(); ++i) {
    const Fact& fact = outer.fact(node.inputs[i]);
    inputs.push_back(builder.add_input(i < own ? slice_fact(fact, 0) : fact));
  }
  const size_t states = own - 1 - scanned;
  const ValueId zero = builder.add_ints({0});
  ValueId padding = kNoValue;
  if (node.inputs[0] != kNoValue) {
    const ValueId length = builder.op("Unsqueeze", {inputs.front(), zero});
    inputs.erase(inputs.begin());
    const ValueId missing = builder.op("Sub", {builder.op("Shape", {inputs[states]}, {{"end", 1}}), length});
    padding = builder.op("Concat", {zero, missing}, {{"axis", 0}});
    for (ValueId& id : std::span(inputs).subspan(states, scanned))
      id = builder.op("Slice", {id, zero, length});
  }
  Attributes attrs = node.attrs;
  attrs.erase("directions");
  attrs.set({"scan_input_directions", one_for_each(node, "directions", scanned)});
  graph->outputs = builder.copy(new_scan(node, std::move(attrs)), inputs);
  for (size_t i = states; i < graph->outputs.size() && padding != kNoValue; ++i) {
    graph->outputs[i] = builder.op("Pad", {graph->outputs[i], padding, kNoValue, zero});
  }
  return graph;
}

// The batch axis, which only this form has, is one more Scan around today's.
Ids upgrade_scan(Builder& builder, const Node& node) {
  const Ids inputs(node.inputs.begin() + (node.inputs[0] == kNoValue ? 1 : 0), node.inputs.end());
  return builder.copy(new_scan(node, {{"body", scan_of_one_entry(builder, node)},
                                      {"num_scan_inputs", inputs.size() - node.capture_count}}),
                      inputs);
}

void specialise_sequence_map(const Builder& builder, Node& node) {
  std::vector<Fact> inputs;
  for (size_t i = 0; i < node.own_inputs().size(); ++i) {
    const Fact& fact = builder.fact(node.inputs[i]);
    inputs.push_back(i == 0 || fact.kind != Fact::Kind::tensor ? item_of(fact) : fact);
  }
  specialise_body(builder, node, std::move(inputs), {});
}

void infer_sequence_map(InferContext& ctx) {
  const Graph& body = ctx.attrs().get_graph("body");
  for (size_t i = 0; i < ctx.output_count(); ++i) {
    ctx.output(i) = sequence_of(seen_from_outside(body.fact(body.outputs[i]), ctx));
  }
}

void run_sequence_map(KernelContext& ctx) {
  const std::span<const Value> own = ctx.values().first(ctx.node().own_inputs().size());
  const size_t length = own.front().items().size();
  for (const Value& input : own) {
    if (input.is_tensor()) continue;
    require(input.items().size() == length, "the sequences must be equally long, but have {} and {} items",
            length, input.items().size());
  }
  std::vector<std::vector<Value>> outputs(ctx.output_count());
  for (size_t turn = 0; turn < length; ++turn) {
    std::vector<Value> inputs;
    for (const Value& input : own) inputs.push_back(input.is_tensor() ? input : input.items()[turn]);
    std::vector<Value> results = run_with_captures(ctx, ctx.attrs().get_graph("body"), std::move(inputs));
    for (size_t i = 0; i < outputs.size(); ++i)
      outputs[i].push_back(ctx.environment().on_cpu(std::move(results[i])));
  }
  for (size_t i = 0; i < outputs.size(); ++i) ctx.set_output(i, Value::sequence(std::move(outputs[i])));
}

}  // namespace

OpList scan_operators() {
  return {
      {.name = "Scan",
       .since = 8,
       .inputs = {2, kAnyCount},
       .outputs = {1, kAnyCount},
       .attributes = "body directions->scan_input_directions num_scan_inputs",
       .expand = upgrade_scan},
      {.name = "Scan",
       .since = 9,
       .inputs = {1, kAnyCount},
       .outputs = {1, kAnyCount},
       .attributes = "body num_scan_inputs scan_input_axes scan_input_directions scan_output_axes "
                     "scan_output_directions",
       .infer = infer_scan,
       .run = run_scan,
       .specialise = specialise_scan,
       .takes_containers = true,
       .hands_on = scan_hands_on},
      {.name = "SequenceMap",
       .since = 17,
       .inputs = {1, kAnyCount},
       .outputs = {1, kAnyCount},
       .attributes = "body",
       .infer = infer_sequence_map,
       .run = run_sequence_map,
       .specialise = specialise_sequence_map,
       .takes_containers = true},
  };
}

}  // namespace planish
