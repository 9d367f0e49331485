// What the paired GEMM needs to know of a layer's weights, which themselves stay as they are.
#pragma once

#include "backends/cpu/gemm/kernels/fp32.hpp"
#include "planish/tensor.hpp"

namespace planish::cpu {

/// The table behind a `Pairing`, for float32 panels whose rows are `taps` runs of `depth`. It is null where
/// pairing would not be faster, or would be less exact than the plain kernel.
Tensor pairing_table(PairPattern pattern, const Tensor& panels, int64_t taps, int64_t depth, int64_t columns);

/// For the block that starts at `column`. `rows` is the whole depth.
inline Pairing pairing_of(const float* table, int64_t rows, int64_t columns, int64_t column,
                          std::byte* scratch) {
  return {table[0], table + 1, table + 1 + rows + column, columns, scratch};
}

}  // namespace planish::cpu
