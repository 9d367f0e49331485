#pragma once

#include <cuda_runtime_api.h>

#include "backends/cuda/gpu.hpp"

namespace planish::cuda {

/// Throws the library's `Error`.
[[noreturn]] void raise(ErrorCode code, const std::string& message);

/// `doing` completes "cannot ...".
void check(cudaError_t status, const char* doing);

}  // namespace planish::cuda
