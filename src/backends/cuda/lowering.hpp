#pragma once

#include "ops/builder.hpp"
#include "runtime/backend.hpp"

namespace planish::cuda {

std::vector<std::string> lowering_switches();

/// Subgraphs too. What it leaves in standard operators may yet run on the GPU.
void lower_graph(Graph& graph, const LowerOptions& options);

/// Applies the precision plan to one graph whose MatMuls and convolutions are already the backend's own.
void apply_precision(Graph& graph, const PrecisionPlan& plan);

Ids fuse_epilogue(Builder& builder, const Node& node);
Ids fuse_chain(Builder& builder, const Node& node);
/// A chain widens whatever it loads, so it can skip a Cast that only does that.
Ids read_past_casts(Builder& builder, const Node& node);

}  // namespace planish::cuda
