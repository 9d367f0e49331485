#pragma once

#include "runtime/backend.hpp"

namespace planish::cuda {

std::vector<std::string> lowering_switches();

/// Subgraphs too. What it leaves in standard operators may yet run on the GPU.
void lower_graph(Graph& graph, const LowerOptions& options);

/// The part of that which applies `precision` and `keep_fp32`, to one graph whose products are already ours.
void apply_precision(Graph& graph, const PrecisionPlan& plan);

}  // namespace planish::cuda
