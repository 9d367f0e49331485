// One node at a time: its shape rule and its reference kernel.
#pragma once

#include <mutex>

#include "graph/operator.hpp"

namespace planish {

/// What the node's rule says of its outputs. Inputs that are left out are null. An output whose symbolic
/// elements turn out to be numbers comes back as a constant.
std::vector<Fact> infer_node(const Node& node, std::span<const Fact* const> inputs);

/// The same, for inputs that are at hand.
std::vector<Fact> infer_for_values(const Node& node, std::span<const Value> inputs);

/// Runs the reference kernel, given what `infer_node` said.
void run_reference(const Node& node, std::span<const Value> inputs, std::span<const Fact> output_facts,
                   std::span<Value> outputs, Environment& environment);

/// Both, for inputs that are at hand. Errors do not yet name the node.
std::vector<Value> evaluate(const Node& node, std::span<const Value> inputs, Environment& environment);

/// Gives each run of each random node its seed. Runners on any threads may share one, and then one series.
class Seeds {
 public:
  /// Without a seed, runs differ from process to process, except in nodes that have their own.
  explicit Seeds(std::optional<uint64_t> seed = std::nullopt) : seed_(seed) {}
  uint64_t next(const Node& node);

 private:
  struct Series {
    /// Nodes from one place in the file take turns at one series.
    uint64_t place;
    uint64_t start;
    uint64_t draws = 0;
  };

  static uint64_t mixed_with_place(uint64_t key, const Node& node);
  uint64_t start_of(const Node& node);

  std::mutex mutex_;
  std::optional<uint64_t> seed_;
  std::vector<Series> series_;
};

/// Runs normalised graphs on reference kernels with no plan at all: the constant folder, and the oracle in
/// tests.
class Interpreter : public Environment {
 public:
  explicit Interpreter(std::optional<uint64_t> seed = std::nullopt) : seeds_(seed) {}

  std::vector<Value> run(const Graph& graph, std::vector<Value> inputs);

  std::vector<Value> run_subgraph(const Graph& subgraph, std::vector<Value> inputs) override;
  Tensor allocate(DType dtype, Shape shape) override;
  uint64_t next_seed(const Node& node) override { return seeds_.next(node); }

 private:
  Seeds seeds_;
};

}  // namespace planish
