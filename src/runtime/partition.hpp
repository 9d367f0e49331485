#pragma once

#include "runtime/backend.hpp"

namespace planish {

struct NodePlace {
  Device device = Device::cpu;
  /// A view, or arithmetic on shapes that the binder does. Neither is a step of a run.
  bool is_free = false;
};

/// Decides where each node of a lowered graph runs. Plans follow it, and `inspect` reports it. The only later
/// change is that a device may hand a node back to the CPU at sizes that its kernel cannot take.
std::vector<NodePlace> partition(const Graph& graph, const Backend& backend);

}  // namespace planish
