#pragma once

#include "backends/cpu/simd/layout.hpp"

namespace planish::cpu {

/// One token's change to the state of a head of linear attention, which has a row for each feature of a key.
struct MemoryUpdate {
  int64_t rows, columns;
  float* state;
  /// What each row is first multiplied by.
  const float* decays;
  const float* key;
  const float* value;
  /// With one, what the key recalls moves towards the value. If it is null, the value is added to that.
  const float* rate;
};

struct MemoryKernels {
  void (*update)(const MemoryUpdate&);
};

const MemoryKernels& memory_kernels();

}  // namespace planish::cpu
