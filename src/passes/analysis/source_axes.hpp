// Follows an axis backwards through a node, for the passes that leave out rows which nothing reads.
#pragma once

#include "graph/operator.hpp"

namespace planish {

/// For each input, the axis that an axis of the output follows. An input with none is shared by all
/// positions.
using SourceAxes = std::vector<std::optional<size_t>>;

/// Empty unless each position on this axis of output 0 is computed from the same position of the inputs.
/// Where the node broadcasts, an input's symbolic size may yet turn out to be 1.
SourceAxes source_axes(const Graph& graph, const Node& node, size_t axis);

}  // namespace planish
