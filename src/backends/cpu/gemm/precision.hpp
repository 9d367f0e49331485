// What `precision` and `keep_fp32` do, and how the weights of a model in 16 bits get back to that size.
#pragma once

#include "backends/cpu/lowering.hpp"

namespace planish::cpu {

/// The precision that will be had on the target: "fp32", with a warning, for "bf16" without its dot product.
PrecisionPlan attainable_precision(const LowerOptions& options);

/// Stores a lowered graph's weights in 16 bits where the precision asks for it; and for a model that
/// `had_float16`, wherever that loses nothing.
void narrow_weights(Graph& graph, const LowerOptions& options, bool had_float16);

}  // namespace planish::cpu
