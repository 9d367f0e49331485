// A composite operator is spelt in others while the engine is built, which may take a rank, a size or a type
// that only a run can tell. Its node is then deferred: disguised, so that no pass mistakes it for the newest
// form of its operator, and expanded once its inputs are at hand.
#pragma once

#include "ops/registry.hpp"

namespace planish {

Node deferred(Node node);
bool is_deferred(const Node& node);
/// The inverse of `deferred`.
Node undeferred(Node node);

/// An expansion cannot be trusted with a tensor of unknown type, which it may take for an integer.
bool has_untyped_input(const Builder& builder, const Node& node);

/// Whether the type of some deferred result is unknown until the run, in the graph or a subgraph.
bool has_untyped_deferred_output(const Graph& graph);

/// The normalised graph that a deferred node stands for, with the node's inputs and outputs, less those that
/// it leaves out. `inputs` has a fact for each of the node's. Null if they still say too little.
std::shared_ptr<Graph> expansion_of(const Node& node, std::span<const Fact> inputs);

/// Runs that graph through `run` on the node's inputs, and gives the node's outputs.
std::vector<Value> run_expansion(const Node& node, std::span<const Value> inputs,
                                 FunctionRef<std::vector<Value>(std::vector<Value>)> run);

/// For inputs of which everything is known, and that are still not enough.
[[noreturn]] void fail_to_expand();

}  // namespace planish
