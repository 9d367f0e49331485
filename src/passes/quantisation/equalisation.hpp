// The channels that a depthwise convolution reads differ widely in size, so one grid leaves the small ones a
// few levels. Integer kernels take only one scale for a tensor. So each small channel is multiplied by a gain
// first, and its filter is divided by it, which comes to a scale for each channel.
#pragma once

#include "passes/quantisation/graphs.hpp"

namespace planish::qdq {

/// Fills in the gains, once the grids are known.
void equalise(const Scheme& scheme, Rounding& rounding);

}  // namespace planish::qdq
