#pragma once

#include "backends/cpu/reduction/kernels/axis.hpp"

namespace planish::cpu {

/// The operators that are built on a line's maximum and the sum of its exponentials.
enum class Exponentials : uint8_t { softmax, log_softmax, log_sum_exp };

/// Kernels along one dense row. Each may write over its input.
struct RowKernels {
  float (*sum)(const float* x, int64_t count);
  /// NaN if any is.
  float (*max)(const float* x, int64_t count);
  /// Leaves exp(x * scale + mask - peak) in `out`, and returns their sum. `mask` may be null.
  float (*exponentiate)(const float* x, float scale, const float* mask, float* out, int64_t count);
  void (*scale)(const float* x, float factor, float* out, int64_t count);
  void (*scale_columns)(const float* x, const float* factors, float* out, int64_t rows, int64_t columns);
  /// A plain copy, or with `scale` the Relu of x * scale + shift.
  void (*copy_columns)(const float* x, int64_t x_stride, const float* scale, const float* shift, float* out,
                       int64_t out_stride, int64_t rows, int64_t columns);
  /// Each row of a packed panel times its own factor.
  void (*scale_panel)(const float* panel, const float* factors, float* out, int64_t rows);
  /// Layer normalisation, or without `centres` RMS normalisation. `gain` and `bias` may be null.
  void (*standardise)(const float* x, const float* gain, const float* bias, float epsilon, bool centres,
                      float* out, int64_t count);
  /// For `log_sum_exp` these give one value for each line. Otherwise `out` is laid out as `x`.
  void (*dense_exponentials)(Exponentials, const float* x, const Lines&, float* out);
  /// For lines that lie side by side.
  void (*column_exponentials)(Exponentials, const float* x, const Lines&, float* out);
};

const RowKernels& row_kernels();

}  // namespace planish::cpu
