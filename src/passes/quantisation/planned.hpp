// The parts of a precision plan that change the graph itself, and so hold on every backend.
#pragma once

#include "passes/analysis/precision_plan.hpp"

namespace planish {

/// Puts QuantizeLinear and DequantizeLinear around the "int8-fixed" layers of a normalised graph, and the
/// nodes between them. A node whose tensors lack ranges stays float32. The result is to be normalised again,
/// or written out. `weight_limit` is the largest code of a weight.
Graph with_fixed_scales(Graph graph, const BuildOptions& options, int weight_limit = 127);

/// Rounds the constant matrices of the "int8-weights" and "int4-weights" layers, in subgraphs too.
void round_weights(Graph& graph, const PrecisionPlan& plan);

}  // namespace planish
