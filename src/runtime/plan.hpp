#pragma once

#include "runtime/backend.hpp"
#include "runtime/partition.hpp"

namespace planish {

/// A graph that is ready to be bound, with what can be worked out before shapes are known. Immutable, and
/// shared by any number of runners.
class Plan {
 public:
  /// Whether it lasts as long as its engine, or is made by a context during a run.
  enum class Lifetime : uint8_t { engine, context };

  /// Every node must have its `def`. Of the facts only constants and types are relied on. With no backend, or
  /// for nodes that it declines, steps run on reference kernels.
  Plan(std::shared_ptr<const Graph> graph, const Backend* backend, Lifetime lifetime = Lifetime::engine);

  const Graph& graph() const { return *graph_; }
  const Backend* backend() const { return backend_; }
  Lifetime lifetime() const { return lifetime_; }
  /// Null unless the backend has a device.
  Accelerator* accelerator() const { return accelerator_.get(); }
  /// Where the node with this index runs.
  Device device_of(size_t node) const { return accelerator_ ? places_[node].device : Device::cpu; }
  /// The index of the last node to read the value; past the last node for a graph output.
  size_t last_reader(ValueId id) const { return last_readers_[id]; }
  /// The plan of a subgraph of one of the nodes.
  const std::shared_ptr<const Plan>& subplan(const Graph& subgraph) const;

 private:
  std::shared_ptr<const Graph> graph_;
  const Backend* backend_;
  Lifetime lifetime_;
  std::shared_ptr<Accelerator> accelerator_;
  /// Empty without an accelerator.
  std::vector<NodePlace> places_;
  std::vector<size_t> last_readers_;
  std::vector<std::shared_ptr<const Plan>> subplans_;
};

}  // namespace planish
