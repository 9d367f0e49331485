// What NVIDIA's statuses and version numbers mean to a user. None of this needs a driver or a GPU.
#pragma once

#include <cublasLt.h>
#include <cuda_runtime_api.h>
#include <cudnn.h>

#include <optional>

#include "planish/error.hpp"

namespace planish::cuda {

struct Failure {
  ErrorCode code;
  std::string message;
};

/// `out_of_memory`; `backend_unavailable` for what the machine lacks; or else `run_failed`. The status must
/// not be success, and `doing` completes "cannot ...".
Failure failure_of(cudaError_t status, const char* doing);
Failure failure_of(cublasStatus_t status, const char* doing);
Failure failure_of(cudnnStatus_t status, const char* doing);

/// From what `cudaDriverGetVersion` gives.
std::optional<Failure> failure_of_driver(int version);
/// From what `cudaGetDeviceCount` returns.
std::optional<Failure> failure_of_device_search(cudaError_t status);
std::optional<Failure> failure_of_compute_capability(int major);

}  // namespace planish::cuda
