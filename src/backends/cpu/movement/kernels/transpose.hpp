#pragma once

#include "backends/cpu/simd/layout.hpp"

namespace planish::cpu {

struct TransposeKernels {
  /// to[column * to_stride + row] = from[row * from_stride + column].
  using Transpose = void (*)(const void* from, int64_t from_stride, int64_t rows, int64_t columns, void* to,
                             int64_t to_stride);
  /// For elements of this many bytes, or null.
  Transpose (*of)(int64_t size);
};

const TransposeKernels& transpose_kernels();

}  // namespace planish::cpu
