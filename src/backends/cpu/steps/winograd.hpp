#pragma once

#include "backends/cpu/kernels/kernels.hpp"
#include "backends/cpu/steps/winograd_tiles.hpp"

namespace planish::cpu {

/// F(size x size, 3 x 3), with channels in and out that are multiples of `kPanel`.
Call bind_winograd(const BindRequest& request, const Sweep& sweep, int64_t size);

}  // namespace planish::cpu
