// Whether the rows of a batch can affect each other.
#pragma once

#include "graph/graph.hpp"

namespace planish {

/// Empty if row i of each output is provably what row i of the inputs would give alone; otherwise the first
/// thing that casts doubt on it. The graph is normalised, with the symbol `batch` on axis 0 of its inputs.
std::string row_dependence(const Graph& graph, const Dim& batch);

}  // namespace planish
