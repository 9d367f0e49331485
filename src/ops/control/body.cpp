#include "ops/control/body.hpp"

#include <algorithm>

#include "base/cancellation.hpp"
#include "base/remote.hpp"
#include "ops/control/facts.hpp"
#include "ops/movement/common.hpp"

namespace planish {
namespace {

// Each attempt normalises the body, and so repeats all the attempts of the loops inside it. These limits keep
// that from growing exponentially, and a long chain of carried values from being relaxed one at a time.
constexpr int kAttemptsWithSizes = 3;
constexpr int kAttemptsWithRanks = 5;
constexpr size_t kDeepestExactNest = 5;

size_t loop_nesting(const Graph& graph) {
  size_t deepest = 0;
  for (const Node& node : graph.nodes) {
    for (const Attribute& attribute : node.attrs) {
      if (attribute.graph)
        deepest = std::max(deepest, loop_nesting(*attribute.graph) + (node.is("If") ? 0 : 1));
    }
  }
  return deepest;
}

Graph normalised_for(Graph graph, const std::vector<Fact>& inputs) {
  require(graph.inputs.size() == inputs.size(), "a subgraph takes {} inputs, but is given {}",
          graph.inputs.size(), inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) graph.fact(graph.inputs[i]) = inputs[i];
  normalise(graph);
  return graph;
}

/// For `weaker` made by joining `fact` with another.
bool says_as_much(const Fact& weaker, const Fact& fact) {
  const auto unknowns = [](const Fact& of) {
    return of.shape ? std::ranges::count_if(*of.shape, &Dim::is_unknown) : -1;
  };
  return weaker.kind == fact.kind && weaker.optional == fact.optional && unknowns(weaker) == unknowns(fact);
}

void forget_for_attempt(Fact& fact, int attempt) {
  if (attempt >= kAttemptsWithRanks) fact.shape.reset();
  if (attempt >= kAttemptsWithSizes && fact.shape) fact.shape = Dims(fact.shape->size());
}

/// Any shape is true of the tensors of an empty sequence, so it can start as that of what the body inserts.
bool guess_item_shape(const Graph& body, ValueId result, Fact& sequence) {
  const auto insert = std::ranges::find(body.nodes, result, [](const Node& node) { return node.output(); });
  if (insert == body.nodes.end() || !insert->is("SequenceInsert")) return false;
  sequence.shape = body.fact(insert->input(1)).shape;
  return sequence.shape.has_value();
}

}  // namespace

std::shared_ptr<const Graph> specialised(const Builder& builder, const Node& node, const Graph& subgraph,
                                         const std::vector<Fact>& own_inputs) {
  const size_t own = subgraph.inputs.size() - node.capture_count;
  require(own == own_inputs.size(), "the subgraph must take {} inputs, but takes {}", own_inputs.size(), own);
  std::vector<Fact> inputs(own);
  std::ranges::transform(own_inputs, inputs.begin(), with_symbols);
  for (const ValueId id : node.captures()) inputs.push_back(builder.fact(id));
  return std::make_shared<const Graph>(normalised_for(subgraph, inputs));
}

void specialise_body(const Builder& builder, Node& node, std::vector<Fact> own_inputs,
                     const Carried& carried) {
  const Graph& original = node.attrs.get_graph("body");
  require(node.outputs.size() >= carried.count, "carries {} values, but has only {} outputs", carried.count,
          node.outputs.size());
  require(original.outputs.size() == carried.first_output + node.outputs.size(),
          "the body must give {} outputs, but gives {}", carried.first_output + node.outputs.size(),
          original.outputs.size());
  const std::span<Fact> facts = std::span(own_inputs).subspan(carried.first_input, carried.count);
  const int first_attempt = loop_nesting(original) < kDeepestExactNest ? 0 : kAttemptsWithRanks;
  for (int attempt = first_attempt;; ++attempt) {
    for (Fact& fact : facts) forget_for_attempt(fact = without_contents(fact), attempt);
    std::shared_ptr<const Graph> body = specialised(builder, node, original, own_inputs);
    bool holds = true;
    for (size_t i = 0; i < facts.size(); ++i) {
      const ValueId result = body->outputs[carried.first_output + i];
      const Node* const source = builder.producer(node.input(carried.first_input + i));
      if (attempt == 0 && source != nullptr && source->is("SequenceEmpty") &&
          guess_item_shape(*body, result, facts[i])) {
        holds = false;
        continue;
      }
      Fact weaker = join(facts[i], body->fact(result));
      holds = holds && says_as_much(weaker, facts[i]);
      facts[i] = std::move(weaker);
    }
    if (holds) return node.attrs.set({"body", std::move(body)});
  }
}

void infer_carried(InferContext& ctx, const Carried& carried) {
  const Graph& body = ctx.attrs().get_graph("body");
  for (size_t i = 0; i < carried.count; ++i) {
    ctx.output(i) = seen_from_outside(body.fact(body.inputs[carried.first_input + i]), ctx);
  }
}

Fact stacked_fact(const InferContext& ctx, size_t body_output, int64_t axis, const Dim& turns) {
  const Graph& body = ctx.attrs().get_graph("body");
  const Fact item = seen_from_outside(body.fact(body.outputs[body_output]), ctx);
  require(item.kind <= Fact::Kind::tensor, "output {} of the body must be a tensor, but is {}", body_output,
          item);
  Fact stack = Fact::tensor(item.dtype, item.shape);
  if (stack.shape) {
    const size_t place = normalise_axis(axis, stack.shape->size() + 1);
    stack.shape->insert(stack.shape->begin() + static_cast<ptrdiff_t>(place), turns);
  }
  return stack;
}

std::vector<Value> run_with_captures(const KernelContext& ctx, const Graph& subgraph,
                                     std::vector<Value> inputs) {
  const std::span<const Value> captures = ctx.values().last(ctx.node().capture_count);
  inputs.insert(inputs.end(), captures.begin(), captures.end());
  check_cancelled();
  return ctx.environment().run_subgraph(subgraph, std::move(inputs));
}

Tensor copy_of_part(const Tensor& whole, size_t axis, int64_t start, std::optional<int64_t> length,
                    Environment& environment) {
  Shape shape = whole.shape();
  shape[axis] = length.value_or(1);
  Tensor part;
  if (is_remote(whole)) {
    const size_t offset = start * (whole.byte_size() / whole.dim(0));
    part = Tensor(whole.dtype(), shape, nullptr, offset_by(whole.owner(), offset));
  } else {
    part = environment.allocate(whole.dtype(), shape);
    read_part(whole, axis, start, part);
  }
  if (!length) shape.erase(shape.begin() + static_cast<ptrdiff_t>(axis));
  return part.reshaped(std::move(shape));
}

Tensor concatenated(std::span<const Value> parts, int64_t axis, bool is_new_axis, Environment& environment) {
  const Tensor& first = parts.front().tensor();
  const size_t joint = normalise_axis(axis, first.rank() + (is_new_axis ? 1 : 0));
  const auto shape_of = [&](const Tensor& part) {
    Shape shape = part.shape();
    if (is_new_axis) shape.insert(shape.begin() + static_cast<ptrdiff_t>(joint), 1);
    return shape;
  };
  Shape whole = shape_of(first);
  whole[joint] = 0;
  for (const Value& value : parts) {
    const Tensor& part = value.tensor();
    require(part.dtype() == first.dtype() && part.rank() == first.rank(), "cannot join {}{} and {}{}",
            first.dtype(), first.shape(), part.dtype(), part.shape());
    Shape shape = shape_of(part);
    shape[joint] = whole[joint] += shape[joint];
    require(shape == whole, "cannot join {} and {} on {}axis {}", first.shape(), part.shape(),
            is_new_axis ? "a new " : "", joint);
  }
  if (joint == 0 && std::ranges::all_of(parts, [](const Value& part) { return is_remote(part); }))
    return environment.join_remote(parts, whole);
  Tensor result = environment.allocate(first.dtype(), whole);
  int64_t start = 0;
  for (const Value& value : parts) {
    const Tensor part = environment.on_cpu(value).tensor().reshaped(shape_of(value.tensor()));
    write_part(part, joint, start, result);
    start += part.shape()[joint];
  }
  return result;
}

void ListCharge::add(size_t items) {
  items_ += items;
  const auto bytes = static_cast<int64_t>(items_ * sizeof(Value));
  if (bytes > reserved_.size()) reserved_ = environment_.allocate(DType::uint8, {2 * bytes});
}

ScanOutputs::ScanOutputs(KernelContext& ctx, const Carried& carried)
    : ctx_(ctx),
      carried_(carried),
      collected_(ctx.output_count() - carried.count),
      charge_(ctx.environment()) {}

void ScanOutputs::add(std::vector<Value>& results) {
  const std::span<Value> scanned = std::span(results).last(collected_.size());
  charge_.add(scanned.size());
  for (size_t i = 0; i < scanned.size(); ++i) collected_[i].push_back(std::move(scanned[i]));
}

void ScanOutputs::finish(FunctionRef<std::vector<Fact>()> first_inputs, IntSpan axes, IntSpan directions) {
  const Graph& body = ctx_.attrs().get_graph("body");
  std::optional<Graph> sharper;
  // The shape that a turn would have given, with 0 for sizes that only running it could tell.
  const auto unmade = [&](size_t output) {
    const Fact& stored = body.fact(body.outputs[output]);
    if (!stored.is_concrete() && !sharper) {
      std::vector<Fact> inputs = first_inputs();
      for (const Value& capture : ctx_.values().last(ctx_.node().capture_count))
        inputs.push_back(Fact::of(capture));
      try {
        sharper = normalised_for(body, inputs);
      } catch (const Error&) {
        sharper = body;  // A body that never runs need not be valid for these inputs.
      }
    }
    const Fact& exact = sharper ? sharper->fact(sharper->outputs[output]) : stored;
    Shape shape;
    for (const Dim& dim : (exact.shape ? exact : stored).shape.value_or(Dims()))
      shape.push_back(dim.is_constant() ? dim.value() : 0);
    require(stored.dtype != DType::undefined, "output {} of the body has no known type", output);
    return std::pair(stored.dtype, shape);
  };

  for (size_t i = 0; i < collected_.size(); ++i) {
    const size_t output = carried_.count + i;
    const int64_t axis = axes.empty() ? 0 : axes[i];
    if (!directions.empty() && directions[i] != 0) std::ranges::reverse(collected_[i]);
    if (collected_[i].empty()) {
      auto [dtype, shape] = unmade(carried_.first_output + output);
      shape.insert(shape.begin() + static_cast<ptrdiff_t>(normalise_axis(axis, shape.size() + 1)), 0);
      ctx_.set_output(output, Tensor(dtype, std::move(shape)));
    } else {
      ctx_.set_output(output, concatenated(collected_[i], axis, true, ctx_.environment()));
    }
  }
}

}  // namespace planish
