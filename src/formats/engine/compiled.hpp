// A compiled section: a lowered graph and its interface. Only the code that wrote one ever reads it, so its
// layout may change freely.
#pragma once

#include "formats/engine/container.hpp"
#include "graph/graph.hpp"
#include "planish/network.hpp"

namespace planish {

/// What runs on one target, and how its inputs and outputs look to a user.
struct Compiled {
  std::vector<TensorInfo> inputs;
  std::vector<TensorInfo> outputs;
  std::shared_ptr<const Graph> graph;
  /// To the graph, these are constants.
  std::vector<TensorInfo> overridable_inputs{};
  /// Stands for what the build learnt from the rules of plugins; empty if the model uses none.
  std::string plugin_digest{};
};

/// Symbolic sizes are dropped: a plan relies only on constants.
Rope write_compiled(const Compiled& compiled);

/// Constants stay where they lie in the bytes. Throws `damaged_engine`, or `missing_plugin` for an operator
/// that is not registered.
Compiled read_compiled(const Bytes& section);

}  // namespace planish
