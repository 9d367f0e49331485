// What the operators with subgraphs share.
#pragma once

#include "ops/builder.hpp"

namespace planish {

/// A copy of one of the node's subgraphs, normalised for these facts of its own inputs and for what the
/// builder knows of the captures.
std::shared_ptr<const Graph> specialised(const Builder& builder, const Node& node, const Graph& subgraph,
                                         const std::vector<Fact>& own_inputs);

/// Where a body takes and gives the values that it carries from each turn to the next.
struct Carried {
  /// The same among the body's inputs as among the node's.
  size_t first_input = 0;
  size_t first_output = 0;
  size_t count = 0;
};

/// Replaces the node's body with one normalised for facts that hold on every turn, given those of its own
/// inputs on the first.
void specialise_body(const Builder& builder, Node& node, std::vector<Fact> own_inputs,
                     const Carried& carried);

/// Sets the first outputs to what the carried values end as.
void infer_carried(InferContext& ctx, const Carried& carried);

/// Of `turns` results of the body, stacked along a new axis.
Fact stacked_fact(const InferContext& ctx, size_t body_output, int64_t axis, const Dim& turns);

/// Runs a subgraph on its own inputs and the node's captures.
std::vector<Value> run_with_captures(const KernelContext& ctx, const Graph& subgraph,
                                     std::vector<Value> inputs);

/// A range of a tensor along an axis; with no length, one slice without that axis. A remote
/// tensor must be cut along its first axis, and gives a view.
Tensor copy_of_part(const Tensor& whole, size_t axis, int64_t start, std::optional<int64_t> length,
                    Environment& environment);

/// Joins tensors along an axis: one that they have, or a new one. There must be at least one.
Tensor concatenated(std::span<const Value> parts, int64_t axis, bool is_new_axis, Environment& environment);

/// Counts a growing list against the workspace. Its items may all share one tensor's memory, and a loop that
/// collects them for ever must still meet the limit.
class ListCharge {
 public:
  explicit ListCharge(Environment& environment) : environment_(environment) {}
  void add(size_t items);

 private:
  Environment& environment_;
  size_t items_ = 0;
  Tensor reserved_;
};

/// Collects the body's last results from turn to turn, and stacks them as the node's last outputs.
class ScanOutputs {
 public:
  ScanOutputs(KernelContext& ctx, const Carried& carried);

  /// Takes them from all the results of one turn.
  void add(std::vector<Value>& results);
  /// `first_inputs` tell the shapes of results that were never made. Empty lists stand for zeros.
  void finish(FunctionRef<std::vector<Fact>()> first_inputs, IntSpan axes = {}, IntSpan directions = {});

 private:
  KernelContext& ctx_;
  Carried carried_;
  std::vector<std::vector<Value>> collected_;
  ListCharge charge_;
};

}  // namespace planish
