// GEMMs that only 64-bit Arm has. They take the same packed weights as the others.
#pragma once

#include "backends/cpu/gemm/kernels/narrow.hpp"
#include "backends/cpu/int8/kernels/int8.hpp"

namespace planish::cpu {

/// 24 sums, two vectors of `a` and three of `b` take 29 of the 32 registers.
inline constexpr int64_t kInterleavedRows = 8, kInterleavedColumns = 12;

/// Each is null on a processor that lacks its instructions.
struct NeonKernels {
  /// Gives the bits of `GemmKernels::multiply`. The scratch memory takes a slice of the rows, in whole tiles.
  void (*multiply_interleaved)(const Gemm&, float* scratch) = nullptr;
  /// On SMMLA, which the i8mm extension brings. Both sides are signed.
  void (*multiply_int8)(const IntegerGemm&) = nullptr;
  /// On BFMMLA.
  Bf16Kernels::Multiply multiply_bf16 = nullptr;
};

const NeonKernels& neon_kernels();

}  // namespace planish::cpu
