#pragma once

#include <algorithm>
#include <span>

#include "backends/cpu/simd/layout.hpp"
#include "passes/fusion/operation.hpp"

namespace planish::cpu {

/// Applies one function to arrays. `out` may be one of them. Those that the function does not take must still
/// be readable.
using MapKernel = void (*)(const Operation&, const float* a, const float* b, const float* c, float* out,
                           int64_t count);

struct MapKernels {
  struct Entry {
    Function function;
    MapKernel kernel;
  };

  /// Null if the function has no kernel. It searches, so steps call it when they are bound.
  MapKernel find(Function function) const {
    const auto found = std::ranges::find(entries, function, &Entry::function);
    return found != entries.end() ? found->kernel : nullptr;
  }

  std::span<const Entry> entries;
  void (*fill)(float value, float* out, int64_t count);
};

const MapKernels& map_kernels();

}  // namespace planish::cpu
