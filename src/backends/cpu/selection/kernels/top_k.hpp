#pragma once

#include <cstdint>

#include "planish/tensor.hpp"

namespace planish::cpu {

/// One line of a TopK. The strides of the input and of both outputs are `stride` elements.
struct TopK {
  int64_t length = 0, k = 0, stride = 1;
  bool takes_largest = true;
  const void* x = nullptr;
  /// Either may be null.
  void* values = nullptr;
  int64_t* indices = nullptr;
  /// `top_k_scratch_bytes` of them.
  std::byte* scratch = nullptr;
};

size_t top_k_scratch_bytes(int64_t length, int64_t k);

/// The results are sorted. NaN is the largest value, and of equal ones the earlier comes first.
using TopKKernel = void (*)(const TopK&);
/// Null for a type that has none.
TopKKernel top_k_kernel(DType dtype);

}  // namespace planish::cpu
