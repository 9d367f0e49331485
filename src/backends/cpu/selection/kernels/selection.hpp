// Finding the elements that pass a test.
#pragma once

#include "backends/cpu/simd/layout.hpp"

namespace planish::cpu {

/// Which axis is horizontal makes no difference to an overlap.
struct Corners {
  float top, left, bottom, right;
};

/// Boxes in blocks of `kPanel`, so that one box can be compared with a whole block at once.
struct BoxBlock {
  float top[kPanel], left[kPanel], bottom[kPanel], right[kPanel];
};

struct SelectionKernels {
  int64_t (*count_true)(const uint8_t* flags, int64_t count);
  /// These list positions in order, and return how many. They may write one more.
  int64_t (*list_true)(const uint8_t* flags, int64_t count, int64_t* positions);
  int64_t (*list_at_least)(const float* scores, int64_t count, float threshold, int64_t* positions);
  /// Whether the intersection over the union with any of the boxes is above the threshold.
  bool (*overlaps)(const Corners& box, const BoxBlock* blocks, int64_t count, float threshold);
};

const SelectionKernels& selection_kernels();

}  // namespace planish::cpu
