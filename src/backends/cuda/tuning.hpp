#pragma once

#include "backends/cuda/gpu.hpp"
#include "runtime/backend.hpp"

namespace planish::cuda {

/// Times the ways to do each MatMul and convolution of a lowered graph, at its typical shapes, and notes the
/// quickest in the node. At other shapes the libraries' heuristics still choose.
void tune(Graph& graph, const LowerOptions& options, Gpu& gpu);

}  // namespace planish::cuda
