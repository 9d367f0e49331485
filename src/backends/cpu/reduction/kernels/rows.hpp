#pragma once

#include "backends/cpu/simd/layout.hpp"

namespace planish::cpu {

/// Kernels along one dense row. Each may write over its input.
struct RowKernels {
  float (*sum)(const float* x, int64_t count);
  /// NaN if any is.
  float (*max)(const float* x, int64_t count);
  /// Leaves exp(x * scale + mask - peak) in `out`, and returns their sum. `mask` may be null.
  float (*exponentiate)(const float* x, float scale, const float* mask, float* out, int64_t count);
  void (*scale)(const float* x, float factor, float* out, int64_t count);
  void (*scale_columns)(const float* x, const float* factors, float* out, int64_t rows, int64_t columns);
  /// Each row of a packed panel times its own factor.
  void (*scale_panel)(const float* panel, const float* factors, float* out, int64_t rows);
  /// Layer normalisation, or without `centres` RMS normalisation. `gain` and `bias` may be null.
  void (*standardise)(const float* x, const float* gain, const float* bias, float epsilon, bool centres,
                      float* out, int64_t count);
};

const RowKernels& row_kernels();

}  // namespace planish::cpu
