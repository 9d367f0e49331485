// Whether a convolution or a pool is better left channels-first, for the planar kernels.
#pragma once

#include "backends/cpu/lowering.hpp"

namespace planish::cpu {

/// For each value, whether something later will want it with its channels last.
std::vector<bool> wanted_channels_last(const Graph& graph);

/// `weights` are those of a Conv, and null for a pool.
bool prefers_planar(const Builder& builder, const Node& node, const Window& window, const Tensor* weights,
                    const Packing& packing);

}  // namespace planish::cpu
