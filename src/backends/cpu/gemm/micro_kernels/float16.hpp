#pragma once

#include "backends/cpu/gemm/micro_kernel.hpp"

namespace planish::cpu {

/// Whether float16 holds these float32 values with about its full precision: none overflows, and they are not
/// all denormal.
bool fits_float16(const Tensor& values);

/// The values rounded to float16 or bfloat16.
Tensor narrowed(WeightStore& store, const Tensor& values, DType dtype);

}  // namespace planish::cpu
