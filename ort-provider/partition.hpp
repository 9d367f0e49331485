#pragma once

#include "graph.hpp"

namespace planish::provider {

/// The nodes that Planish can build and no other provider has taken, in as few groups as there can be. Each
/// can become one node without making a cycle. Why any node is left out goes to the log.
std::vector<Nodes> partition(const OrtGraph* graph, const OrtLogger* logger);

}  // namespace planish::provider
