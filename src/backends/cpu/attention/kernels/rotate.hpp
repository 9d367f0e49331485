#pragma once

#include <cstdint>

namespace planish::cpu {

/// One row of `kRotate`, whose result must not overlap it.
struct Rotation {
  int64_t size;
  int64_t pairs;
  /// From a pair's first angle to its second: `pairs` with a table for each feature, and otherwise 0.
  int64_t second_angle;
  bool is_interleaved;
};

struct RotateKernels {
  void (*rotate)(const Rotation&, const float* x, const float* cosines, const float* sines, float* out);
};

const RotateKernels& rotate_kernels();

}  // namespace planish::cpu
