#pragma once

#include "ops/builder.hpp"
#include "runtime/backend.hpp"

namespace planish::cuda {

std::vector<std::string> lowering_switches();

/// Subgraphs too. What it leaves in standard operators may yet run on the GPU.
void lower_graph(Graph& graph, const LowerOptions& options);

}  // namespace planish::cuda
