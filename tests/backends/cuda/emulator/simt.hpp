// What nvcc gives a .cu file. The host compiler includes this first.
#pragma once

#include <cuda_runtime_api.h>

#include <cmath>
#include <functional>

#include "backends/cuda/kernels/work.hpp"

#define PLANISH_EMULATED
#undef __launch_bounds__
#define __launch_bounds__(threads)
#undef __grid_constant__
#define __grid_constant__

/// Launches are in one dimension.
extern uint3 threadIdx, blockIdx, blockDim;

namespace planish::emulator {

/// Where in the source a thread waits. All the others must wait at the same place.
struct Site {
  const char* file;
  int line;
  bool operator==(const Site&) const = default;
};

enum class Scope : uint8_t { warp, block };

/// Returns when every thread of the scope has come.
void converge(Scope scope, Site site);
/// The same, unless the settings make it missing.
void barrier(Scope scope, Site site);
/// Memory through which the threads of a warp pass values to each other.
float* warp_exchange();

[[noreturn]] void fault(const char* what);
inline void check_alignment(const void* address, size_t alignment) {
  if (reinterpret_cast<uintptr_t>(address) % alignment != 0) fault("an address is misaligned");
}
/// Of one matrix of a tensor core, which here must lie in shared memory.
void check_tile(const void* corner, size_t pitch_bytes, size_t row_bytes);

/// `operands` are checked when the launch runs.
cudaError_t launch(const cudaLaunchConfig_t& config, const void* kernel, size_t parameter_bytes,
                   const cuda::Operands& operands, std::function<void()> thread);

}  // namespace planish::emulator

inline void __syncthreads(const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
  planish::emulator::barrier(planish::emulator::Scope::block, {file, line});
}

inline void __syncwarp(const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
  planish::emulator::barrier(planish::emulator::Scope::warp, {file, line});
}

float __shfl_xor_sync(unsigned lanes, float value, unsigned distance, const char* file = __builtin_FILE(),
                      int line = __builtin_LINE());

template <class Job>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, void (*kernel)(Job, planish::cuda::Operands),
                               const Job& job, const planish::cuda::Operands& operands) {
  return planish::emulator::launch(*config, reinterpret_cast<const void*>(kernel),
                                   sizeof(job) + sizeof(operands), operands, [=] { kernel(job, operands); });
}
