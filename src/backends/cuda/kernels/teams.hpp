// Threads that work together. A team has a `rank` for each member, a `size`, and a `combine` that gives them
// all the result over all their values.
#pragma once

#include "backends/cuda/kernels/elements.hpp"

namespace planish::cuda {

inline constexpr uint32_t kWarp = 32;
inline constexpr uint32_t kEveryLane = 0xffffffff;
/// In a block, unless its kernel says otherwise.
inline constexpr uint32_t kThreads = 256;
inline constexpr uint32_t kMaxThreads = 1024;

extern __shared__ __align__(128) char shared_memory[];

/// The launch must have asked for at least its size.
template <class Layout>
PLANISH_DEVICE Layout& shared_memory_as() {
  return *reinterpret_cast<Layout*>(shared_memory);
}

struct Sum {
  PLANISH_DEVICE float operator()(float a, float b) const { return a + b; }
};

struct Largest {
  PLANISH_DEVICE float operator()(float a, float b) const { return larger(a, b); }
};

struct Solo {
  uint32_t rank = 0, size = 1;

  template <class Join>
  PLANISH_DEVICE float combine(float value, Join /*join*/) const {
    return value;
  }
};

struct WarpTeam {
  uint32_t rank = threadIdx.x % kWarp, size = kWarp;

  template <class Join>
  PLANISH_DEVICE float combine(float value, Join join) const {
    for (uint32_t distance = kWarp / 2; distance > 0; distance /= 2)
      value = join(value, __shfl_xor_sync(kEveryLane, value, distance));
    return value;
  }
};

/// Of whole warps.
struct BlockTeam {
  /// It comes first in shared memory.
  struct Memory {
    float of_warps[kMaxThreads / kWarp];
  };

  uint32_t rank = threadIdx.x, size = blockDim.x;

  template <class Join>
  PLANISH_DEVICE float combine(float value, Join join) const {
    value = WarpTeam().combine(value, join);
    if (size == kWarp) return value;
    float* const of_warps = shared_memory_as<Memory>().of_warps;
    if (rank % kWarp == 0) of_warps[rank / kWarp] = value;
    __syncthreads();
    value = of_warps[0];
    for (uint32_t warp = 1; warp < size / kWarp; ++warp) value = join(value, of_warps[warp]);
    __syncthreads();
    return value;
  }
};

/// 1 / sqrt(variance + epsilon). `mean_of(term)` gives every member of a team the mean of a term over their
/// values.
template <class Mean>
PLANISH_DEVICE float inverse_deviation(Mean mean_of, float centre, float epsilon) {
  const auto variance_at = [&](float scale) {
    return mean_of([=](float x) { return (x - centre) * scale * ((x - centre) * scale); });
  };
  // The squares of finite values can overflow, but not at this scale.
  constexpr float kSafeScale = 0x1p-80F;
  const float variance = variance_at(1);
  return variance != INFINITY ? 1 / sqrtf(variance + epsilon) : kSafeScale / sqrtf(variance_at(kSafeScale));
}

}  // namespace planish::cuda
