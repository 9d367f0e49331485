// GEMM in the types that have no micro-kernels.
#pragma once

#include "backends/cpu/simd/layout.hpp"
#include "planish/tensor.hpp"

namespace planish::cpu {

/// c = a * b. Strides count elements. Integers wrap.
struct WideGemm {
  int64_t rows, columns, depth;
  const void* a;
  int64_t a_stride;
  const void* b;
  int64_t b_stride;
  void* c;
  int64_t c_stride;
  /// `kWideStripBytes` for each of the `depth` rows of `b`.
  std::byte* scratch;
};

inline constexpr int64_t kWideStripBytes = 3 * 64;

struct WideGemmKernels {
  using Multiply = void (*)(const WideGemm&);
  /// Null for a type that has none.
  Multiply (*of)(DType);
  /// The same for float32 or float64, with squared differences in place of products. `b` is transposed.
  Multiply (*distances_of)(DType);
};

const WideGemmKernels& wide_gemm_kernels();

}  // namespace planish::cpu
