// The one GEMM driver. It runs dense layers and direct convolutions in every precision: it cuts the result
// into blocks, shares them among threads, finds each block's rows and applies the post-operations. The
// multiplication itself is a micro-kernel's.
#pragma once

#include "backends/cpu/conv/geometry.hpp"
#include "backends/cpu/gemm/micro_kernel.hpp"

namespace planish::cpu {

/// A test may pass its own choice of micro-kernel, which must take the weights' format. The call is empty if
/// that does not suit the layer.
Call bind_gemm(const BindRequest& request, const GemmParams& params, const MicroKernel* choice = nullptr);

}  // namespace planish::cpu
