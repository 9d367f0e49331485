// The MatMuls that cuBLASLt has no algorithm for. A thread makes one sum.
#pragma once

#include "backends/cuda/kernels/elements.hpp"

namespace planish::cuda {

PLANISH_ANYWHERE uint32_t item_count(const DirectMatMul& product) {
  return static_cast<uint32_t>(product.batch * product.d.columns * product.d.rows);
}

PLANISH_ANYWHERE void compute(const DirectMatMul& product, const Operands& operands, uint32_t item) {
  const auto rows = static_cast<uint32_t>(product.d.rows), columns = static_cast<uint32_t>(product.d.columns);
  const uint32_t matrix = item / rows / columns;
  const int64_t a = matrix * product.a.batch_stride + item % rows;
  const int64_t b = matrix * product.b.batch_stride + item / rows % columns * product.b.rows;
  const DType dtype = product.options.dtype;
  float sum = 0;
  for (int64_t i = 0; i < product.b.rows; ++i) {
    sum += load(dtype, operands.inputs[kWeights], static_cast<int32_t>(a + i * rows)) *
           load(dtype, operands.inputs[kData], static_cast<int32_t>(b + i));
  }
  store(dtype, operands.output, static_cast<int32_t>(item), product.scale * sum);
}

}  // namespace planish::cuda
