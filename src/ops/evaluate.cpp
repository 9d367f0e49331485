#include "ops/evaluate.hpp"

#include <algorithm>
#include <bit>
#include <numeric>
#include <random>
#include <utility>

#include "base/cancellation.hpp"
#include "base/convert.hpp"
#include "base/dtype.hpp"
#include "ops/support/mix.hpp"

namespace planish {
namespace {

bool can_hold_elements(const Fact& fact) {
  return fact.is_concrete() && (fact.dtype == DType::int64 || fact.dtype == DType::int32) &&
         product(fact.shape.value()).value() <= kMaxSymbolicElements;
}

// Runs the kernel on positions in a table of dimensions, and looks the result up in that table.
void move_elements(const Node& node, const InferContext& ctx, std::span<Fact> outputs) {
  const size_t moved = std::min(node.def->moved_inputs, ctx.input_count());
  bool any_symbolic = false;
  for (size_t i = 0; i < ctx.input_count(); ++i) {
    if (!ctx.has_input(i)) continue;
    if (i < moved ? !can_hold_elements(ctx.fact(i)) : !ctx.fact(i).constant) return;
    any_symbolic = any_symbolic || (i < moved && (ctx.fact(i).elements || ctx.fact(i).constant));
  }
  if (!any_symbolic || !std::ranges::all_of(outputs, can_hold_elements)) return;

  Dims table;
  std::vector<Value> inputs(ctx.input_count());
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!ctx.has_input(i)) continue;
    inputs[i] = ctx.fact(i).constant;
    if (i >= moved) continue;
    const Dims elements = ctx.elements(i);
    Ints positions(elements.size());
    std::iota(positions.begin(), positions.end(), table.size());
    table.insert(table.end(), elements.begin(), elements.end());
    inputs[i] = converted(tensor_of(positions, to_shape(ctx.shape(i))), ctx.dtype(i));
  }
  std::vector<Value> results(outputs.size());
  Interpreter interpreter;
  run_reference(node, inputs, outputs, results, interpreter);
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (!results[i].is_tensor()) continue;
    Dims& elements = outputs[i].elements.emplace();
    for (const int64_t position : to_ints(results[i].tensor()))
      elements.push_back(table[static_cast<size_t>(position)]);
  }
}

void settle_elements(Fact& fact) {
  if (!fact.elements || !is_concrete(*fact.elements)) return;
  if (fact.is_concrete()) {
    fact.constant = converted(tensor_of(to_shape(*fact.elements), to_shape(fact.shape.value())), fact.dtype);
  }
  fact.elements.reset();
}

bool are_all_empty(std::span<const Fact> facts) {
  return !facts.empty() && std::ranges::all_of(facts, [](const Fact& fact) {
    return fact.is_concrete() && std::ranges::count(*fact.shape, Dim(0)) > 0;
  });
}

bool needs_widening(std::span<const Value> inputs, std::span<const Fact> output_facts) {
  return std::ranges::any_of(output_facts, is_narrow_float, &Fact::dtype) ||
         std::ranges::any_of(
             inputs, [](const Value& v) { return v.is_tensor() && is_narrow_float(v.tensor().dtype()); });
}

void run_widened(KernelContext& ctx, std::span<const Fact> output_facts) {
  std::vector<Value> inputs(ctx.values().begin(), ctx.values().end());
  for (Value& input : inputs) {
    if (input.is_tensor() && is_narrow_float(input.tensor().dtype()))
      input = converted(input.tensor(), DType::float32);
  }
  std::vector<Fact> facts(output_facts.begin(), output_facts.end());
  for (Fact& fact : facts) {
    if (is_narrow_float(fact.dtype)) fact.dtype = DType::float32;
  }
  std::vector<Value> outputs(facts.size());
  KernelContext wide(ctx.node(), inputs, facts, outputs, ctx.environment());
  ctx.node().def->run(wide);
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (!outputs[i].is_none()) ctx.set_output(i, std::move(outputs[i]));
  }
}

/// A string tensor's size leaves out its characters, which joining or repeating it can multiply without end.
void check_room_for_characters(const KernelContext& ctx) {
  if (ctx.output_count() == 0) return;
  const Fact& result = ctx.output_fact(0);
  if (result.dtype != DType::string || !result.is_concrete()) return;
  const auto count = static_cast<double>(element_count(to_shape(*result.shape)));
  double characters = 0;
  for (const Value& input : ctx.values()) {
    if (!input.is_tensor() || input.tensor().dtype() != DType::string) continue;
    const double repeats = ctx.node().is("Concat") ? 1 : count / static_cast<double>(input.tensor().size());
    for (const std::string& string : input.tensor().values<std::string>())
      characters += repeats * static_cast<double>(string.size());
  }
  ctx.environment().allocate(DType::uint8, {static_cast<int64_t>(std::min(characters, 0x1p62))});
}

}  // namespace

std::vector<Fact> infer_node(const Node& node, std::span<const Fact* const> inputs) {
  const OpDef& def = *node.def;
  for (size_t i = 0; i < inputs.size() && !def.takes_containers; ++i) {
    const Fact* input = inputs[i];
    if (input != nullptr && input->kind > Fact::Kind::tensor) {
      fail(ErrorCode::invalid_node, "input {} must be a tensor, but is {}", i, *input);
    }
  }
  const bool has_first = !inputs.empty() && inputs[0] != nullptr;
  std::vector<Fact> outputs(node.outputs.size(),
                            Fact::tensor(has_first ? inputs[0]->dtype : DType::undefined));
  InferContext ctx(node, inputs, outputs);
  try {
    def.infer(ctx);
  } catch (const Undetermined&) {
    return outputs;
  }
  if (def.is_view && has_first && !outputs.empty()) {
    outputs[0].elements = inputs[0]->elements;
  } else if (def.moved_inputs > 0 &&
             std::ranges::any_of(inputs, [](const Fact* f) { return f != nullptr && !f->constant; })) {
    move_elements(node, ctx, outputs);
  }
  std::ranges::for_each(outputs, settle_elements);
  return outputs;
}

void run_reference(const Node& node, std::span<const Value> inputs, std::span<const Fact> output_facts,
                   std::span<Value> outputs, Environment& environment) try {
  KernelContext ctx(node, inputs, output_facts, outputs, environment);
  const OpDef& def = *node.def;
  if (def.run != nullptr) check_room_for_characters(ctx);
  if (def.run == nullptr) {
    if (!def.is_view) fail(ErrorCode::internal, "there is no reference kernel");
    if (!inputs[0].is_tensor()) return ctx.set_output(0, inputs[0]);
    ctx.set_output(0, ctx.input(0).reshaped(to_shape(output_facts[0].shape.value())));
  } else if (!def.takes_containers && !node.has_subgraphs() && are_all_empty(output_facts)) {
    // A kernel would still walk the other axes, whose product can be 2^48.
    for (size_t i = 0; i < outputs.size(); ++i) ctx.output(i);
  } else if (def.widens && needs_widening(inputs, output_facts)) {
    run_widened(ctx, output_facts);
  } else {
    def.run(ctx);
  }
} catch (const Undetermined&) {
  // Of a tensor that is at hand, everything is known.
  fail(ErrorCode::invalid_node, "an input that must be a tensor is not one");
}

std::vector<Fact> infer_for_values(const Node& node, std::span<const Value> inputs) {
  std::vector<Fact> facts(inputs.size());
  std::vector<const Fact*> present(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    facts[i] = Fact::of(inputs[i]);
    if (node.inputs[i] != kNoValue) present[i] = &facts[i];
  }
  return infer_node(node, present);
}

std::vector<Value> evaluate(const Node& node, std::span<const Value> inputs, Environment& environment) {
  const std::vector<Fact> output_facts =
      node.has_subgraphs() ? std::vector<Fact>(node.outputs.size()) : infer_for_values(node, inputs);
  std::vector<Value> outputs(node.outputs.size());
  run_reference(node, inputs, output_facts, outputs, environment);
  return outputs;
}

/// The place in the file tells nodes apart in any build of the model, whatever order it runs them in.
uint64_t Seeds::mixed_with_place(uint64_t key, const Node& node) {
  if (!node.origin) return key;
  key += static_cast<uint64_t>(node.origin->index);
  for (const std::string& level : node.origin->path) {
    for (const char c : level) key = mix(key + static_cast<uint8_t>(c));
  }
  return key;
}

uint64_t Seeds::start_of(const Node& node) {
  if (const Attribute* own = node.attrs.find("seed")) {
    return own->floats.empty() ? static_cast<uint64_t>(node.attrs.get_int("seed"))
                               : std::bit_cast<uint32_t>(own->floats[0]);
  }
  if (!seed_) seed_ = std::random_device()();
  return mixed_with_place(mix(*seed_), node);
}

uint64_t Seeds::next(const Node& node) {
  const std::lock_guard lock(mutex_);
  const Series wanted{mixed_with_place(0, node), start_of(node)};
  auto series = std::ranges::find_if(series_, [&](const Series& other) {
    return other.place == wanted.place && other.start == wanted.start;
  });
  if (series == series_.end()) series = series_.insert(series, wanted);
  return mix(mix(series->start + 1) + ++series->draws);
}

std::vector<Value> Interpreter::run(const Graph& graph, std::vector<Value> inputs) {
  require(inputs.size() == graph.inputs.size(), "the graph takes {} inputs, got {}", graph.inputs.size(),
          inputs.size());
  std::vector<Value> values(graph.values.size());
  std::vector<const Node*> last_reader(values.size());
  for (ValueId id = 0; id < values.size(); ++id) values[id] = graph.fact(id).constant;
  for (size_t i = 0; i < inputs.size(); ++i) values[graph.inputs[i]] = std::move(inputs[i]);
  for (const Node& node : graph.nodes) {
    for (const ValueId id : node.inputs) {
      if (id != kNoValue) last_reader[id] = &node;
    }
  }
  for (const ValueId id : graph.outputs) last_reader[id] = nullptr;

  const auto gather = [&](const Ids& ids) {
    std::vector<Value> gathered;
    for (const ValueId id : ids) gathered.push_back(id == kNoValue ? Value() : values[id]);
    return gathered;
  };
  for (const Node& node : graph.nodes) {
    check_cancelled();
    try {
      std::vector<Value> results = evaluate(node, gather(node.inputs), *this);
      for (size_t i = 0; i < results.size(); ++i) {
        if (node.outputs[i] != kNoValue) values[node.outputs[i]] = std::move(results[i]);
      }
    } catch (const Error& error) {
      throw Error(diagnose(node, error));
    }
    for (const ValueId id : node.inputs) {
      if (id != kNoValue && last_reader[id] == &node) values[id] = {};
    }
  }
  return gather(graph.outputs);
}

std::vector<Value> Interpreter::run_subgraph(const Graph& subgraph, std::vector<Value> inputs) {
  return run(subgraph, std::move(inputs));
}

Tensor Interpreter::allocate(DType dtype, Shape shape) {
  return {dtype, std::move(shape)};
}

}  // namespace planish
