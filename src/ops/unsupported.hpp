#pragma once

#include "graph/graph.hpp"

namespace planish {

/// For a node whose operator the registry lacks: why, and what the user can do about it.
std::string why_unsupported(const Node& node);

}  // namespace planish
