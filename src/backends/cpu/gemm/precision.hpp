// Applies the precision plan to packed weights. It also returns the weights of a 16-bit model to that size.
#pragma once

#include "backends/cpu/lowering.hpp"

namespace planish::cpu {

/// The plan that the target can carry out. Without a bf16 dot product, bf16 becomes fp32, with a warning.
PrecisionPlan attainable_precision(const LowerOptions& options);

/// Stores a lowered graph's weights in fewer bits where the precision asks for it; and for a model that
/// `had_float16`, wherever that loses nothing.
void narrow_weights(Graph& graph, const LowerOptions& options, bool had_float16);

}  // namespace planish::cpu
