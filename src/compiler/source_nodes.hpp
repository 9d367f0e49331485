#pragma once

#include "graph/graph.hpp"
#include "planish/profile.hpp"

namespace planish {

/// The nodes in the user's file whose work this one does, in the file's order.
std::vector<SourceNode> source_nodes(const Node& node);

}  // namespace planish
