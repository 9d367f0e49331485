// The float32 GEMM, and the packing of its operands.
#pragma once

#include "backends/cpu/simd/layout.hpp"

namespace planish::cpu {

/// Skipping zeros works on this many columns at a time.
inline constexpr int64_t kSparseColumns = 4 * kPanel;
inline constexpr int64_t kMinSparseRows = 8;
inline constexpr int64_t kSparseScratchBytes = 67 << 10;

/// c = clamp(a * b + bias + residual). Each sum runs in the same order whatever `m` and `n` are.
struct Gemm {
  int64_t m = 0;
  int64_t n = 0;
  /// A row of `a` is `taps` runs of `depth` values.
  int64_t depth = 0;
  int64_t taps = 1;
  const float* a = nullptr;
  int64_t a_stride = 0;
  /// In place of `a`: where each run starts, as `[tap * m + row]`.
  const float* const* indirection = nullptr;
  /// Packed.
  const float* b = nullptr;
  /// Padded to whole panels; may be null.
  const float* bias = nullptr;
  float* c = nullptr;
  int64_t c_stride = 0;
  /// Laid out as `c`, which it may be; may be null.
  const float* residual = nullptr;
  Clamp clamp{};
  /// Whether `b` is small and used again and again. Otherwise it is read once, ahead of need, and so is the
  /// start of `next_b`.
  bool b_is_cached = false;
  const float* next_b = nullptr;
  /// Whether `c` may be in no cache, or another core's.
  bool c_is_far = false;
  /// `kSparseScratchBytes` with which to skip the zeros of `a`, where it has many; `b` must then be finite.
  std::byte* sparse_scratch = nullptr;

  /// Some of the rows of a GEMM that has no indirection.
  Gemm rows(int64_t first, int64_t count) const {
    Gemm part = *this;
    part.m = count;
    part.a += first * a_stride;
    part.c += first * c_stride;
    if (residual != nullptr) part.residual += first * c_stride;
    return part;
  }
};

struct GemmKernels {
  void (*multiply)(const Gemm&);
  /// Packs `b[row * row_stride + column * column_stride]`.
  void (*pack)(const float* b, int64_t rows, int64_t columns, int64_t row_stride, int64_t column_stride,
               float* packed);
  /// to[column * to_stride + row] = from[row * from_stride + column].
  void (*transpose)(const float* from, int64_t from_stride, int64_t rows, int64_t columns, float* to,
                    int64_t to_stride);
  /// out[row] = the dot product of `x` and that row of `rows`.
  void (*dot_rows)(const float* x, const float* rows, int64_t stride, int64_t count, int64_t length,
                   float* out);
  /// out = the sum of the rows, each times its weight, or times one if there are no weights.
  void (*sum_rows)(const float* weights, const float* rows, int64_t stride, int64_t count, int64_t length,
                   float* out);
  /// Columns of a register tile; a multiple of `kPanel`.
  int64_t tile_columns;
  /// Whether `multiply` makes use of `sparse_scratch`.
  bool can_skip_zeros;
};

const GemmKernels& gemm_kernels();

}  // namespace planish::cpu
