#include "ops/deferred.hpp"

#include <algorithm>
#include <utility>

#include "ops/builder.hpp"
#include "ops/control/facts.hpp"
#include "ops/families.hpp"

namespace planish {
namespace {

constexpr std::string_view kDeferredDomain = "planish";
constexpr std::string_view kDeferredName = "Deferred";

// The attributes that say what the node was. Its own stay beside them.
constexpr std::string_view kOwnDomain = "__domain";
constexpr std::string_view kOwnOp = "__op";
constexpr std::string_view kOwnOpset = "__opset";

constexpr std::array<size_t, 6> kLikelyRanks{3, 2, 4, 1, 0, 5};
// Every combination for three inputs.
constexpr size_t kMaxRankGuesses = 216;

/// The expansion for these ranks of the inputs at `unranked`. Null if the operator refuses them.
std::shared_ptr<Graph> expansion_at_ranks(const Node& node, std::vector<Fact> inputs,
                                          std::span<const size_t> unranked, FunctionRef<size_t()> next_rank) {
  for (const size_t i : unranked) inputs[i].shape = Dims(next_rank());
  try {
    return expansion_of(node, inputs);
  } catch (const Error& error) {
    if (error.code() == ErrorCode::out_of_memory || error.code() == ErrorCode::cancelled) throw;
    return nullptr;
  }
}

/// An expansion for some ranks that the operator takes: first the same for all, and then combinations.
std::shared_ptr<Graph> example_expansion(const InferContext& ctx) {
  std::vector<Fact> inputs(ctx.input_count());
  std::vector<size_t> unranked;
  size_t combinations = 1;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!ctx.has_input(i)) continue;
    inputs[i] = ctx.fact(i);
    if (inputs[i].dtype == DType::undefined) return nullptr;
    if (inputs[i].kind != Fact::Kind::tensor || inputs[i].shape) continue;
    unranked.push_back(i);
    combinations = std::min(combinations * kLikelyRanks.size(), kMaxRankGuesses);
  }
  if (unranked.empty()) return nullptr;
  for (const size_t rank : kLikelyRanks) {
    if (auto graph = expansion_at_ranks(ctx.node(), inputs, unranked, [&] { return rank; })) return graph;
  }
  for (size_t guess = 0; guess < combinations && unranked.size() > 1; ++guess) {
    size_t digits = guess;
    const auto next_rank = [&] {
      return kLikelyRanks[std::exchange(digits, digits / kLikelyRanks.size()) % kLikelyRanks.size()];
    };
    if (auto graph = expansion_at_ranks(ctx.node(), inputs, unranked, next_rank)) return graph;
  }
  return nullptr;
}

/// Later nodes need the types to be lowered. No operator's types depend on ranks, so any example gives them.
void infer_deferred(InferContext& ctx) {
  const std::shared_ptr<const Graph> example = example_expansion(ctx);
  for (size_t i = 0, next = 0; i < ctx.output_count(); ++i) {
    const bool is_known = example && ctx.has_output(i);
    ctx.set_dtype(i, is_known ? example->fact(example->outputs[next++]).dtype : DType::undefined);
  }
}

/// For the interpreter. A plan keeps its expansions from run to run instead.
void run_deferred(KernelContext& ctx) {
  std::vector<Fact> facts(ctx.input_count());
  std::ranges::transform(ctx.values(), facts.begin(), Fact::of);
  const std::shared_ptr<const Graph> graph = expansion_of(ctx.node(), facts);
  if (!graph) fail_to_expand();
  std::vector<Value> results = run_expansion(ctx.node(), ctx.values(), [&](std::vector<Value> inputs) {
    return ctx.environment().run_subgraph(*graph, std::move(inputs));
  });
  for (size_t i = 0; i < results.size(); ++i) ctx.set_output(i, std::move(results[i]));
}

/// Rewrites may have made enough known by now.
Ids expand_deferred(Builder& builder, const Node& node) {
  if (has_untyped_input(builder, node)) return {};
  const Node original = undeferred(node);
  return original.def->expand(builder, original);
}

}  // namespace

Node deferred(Node node) {
  node.attrs.set({kOwnDomain, std::exchange(node.domain, kDeferredDomain)});
  node.attrs.set({kOwnOp, std::exchange(node.op, kDeferredName)});
  node.attrs.set({kOwnOpset, std::exchange(node.opset, 1)});
  node.def = find_operator(node.domain, node.op, node.opset);
  return node;
}

bool is_deferred(const Node& node) {
  return node.op == kDeferredName && node.domain == kDeferredDomain;
}

Node undeferred(Node node) {
  node.domain = node.attrs.get_string(kOwnDomain);
  node.op = node.attrs.get_string(kOwnOp);
  node.opset = node.attrs.get_int(kOwnOpset);
  for (const std::string_view name : {kOwnDomain, kOwnOp, kOwnOpset}) node.attrs.erase(name);
  node.def = find_operator(node.domain, node.op, node.opset);
  require(node.def != nullptr && node.def->expand != nullptr, "{} has no expansion", node.op);
  return node;
}

bool has_untyped_input(const Builder& builder, const Node& node) {
  return std::ranges::any_of(node.inputs, [&](ValueId id) {
    return id != kNoValue && builder.fact(id).is_tensor() && builder.dtype(id) == DType::undefined;
  });
}

bool has_untyped_deferred_output(const Graph& graph) {
  const auto is_untyped = [&](ValueId id) {
    return id != kNoValue && graph.fact(id).dtype == DType::undefined;
  };
  const auto holds_one = [](const Attribute& attribute) {
    return attribute.graph && has_untyped_deferred_output(*attribute.graph);
  };
  return std::ranges::any_of(graph.nodes, [&](const Node& node) {
    return is_deferred(node) ? std::ranges::any_of(node.outputs, is_untyped)
                             : std::ranges::any_of(node.attrs, holds_one);
  });
}

std::shared_ptr<Graph> expansion_of(const Node& node, std::span<const Fact> inputs) {
  auto graph = std::make_shared<Graph>();
  Node& original = graph->nodes.emplace_back(undeferred(node));
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (node.inputs[i] == kNoValue) continue;
    graph->inputs.push_back(original.inputs[i] = graph->add_value(with_symbols(inputs[i])));
  }
  for (ValueId& id : original.outputs) {
    if (id != kNoValue) graph->outputs.push_back(id = graph->add_value());
  }
  normalise(*graph);
  const auto is_itself = [&](const Node& part) {
    return is_deferred(part) && part.attrs.get_string(kOwnOp) == node.attrs.get_string(kOwnOp) &&
           part.attrs.get_string(kOwnDomain) == node.attrs.get_string(kOwnDomain) &&
           part.attrs.get_int(kOwnOpset) == node.attrs.get_int(kOwnOpset);
  };
  return std::ranges::any_of(graph->nodes, is_itself) ? nullptr : graph;
}

std::vector<Value> run_expansion(const Node& node, std::span<const Value> inputs,
                                 FunctionRef<std::vector<Value>(std::vector<Value>)> run) {
  std::vector<Value> given;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (node.inputs[i] != kNoValue) given.push_back(inputs[i]);
  }
  std::vector<Value> results = run(std::move(given));
  std::vector<Value> outputs(node.outputs.size());
  for (size_t i = 0, next = 0; i < outputs.size(); ++i) {
    if (node.outputs[i] != kNoValue) outputs[i] = std::move(results[next++]);
  }
  return outputs;
}

void fail_to_expand() {
  fail(ErrorCode::invalid_node, "needs inputs that are constant, or whose sizes follow from the inputs' own");
}

OpList deferred_operators() {
  return {{.domain = kDeferredDomain,
           .name = kDeferredName,
           .inputs = {0, kAnyCount},
           .outputs = {0, kAnyCount},
           .infer = infer_deferred,
           .run = run_deferred,
           .expand = expand_deferred,
           .takes_containers = true}};
}

}  // namespace planish
