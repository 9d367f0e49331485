// The GEMMs that cuBLASLt has no algorithm for, and what follows an int8 GEMM. A thread makes one result.
#pragma once

#include "backends/cuda/kernels/elementwise.hpp"

namespace planish::cuda {

PLANISH_ANYWHERE uint32_t item_count(const Gemm& gemm) {
  return static_cast<uint32_t>(gemm.batch * gemm.d.columns * gemm.d.rows);
}

template <class Number>
PLANISH_DEVICE Number sum_of_products(const Gemm& gemm, const Operands& operands, uint32_t item) {
  const auto rows = static_cast<uint32_t>(gemm.d.rows), columns = static_cast<uint32_t>(gemm.d.columns);
  const int64_t depth = gemm.b.rows, matrix = item / rows / columns;
  const int64_t a = matrix * gemm.a.batch_stride + item % rows * (gemm.transposes_a ? depth : 1);
  const int64_t b = matrix * gemm.b.batch_stride + item / rows % columns * depth;
  const auto at = [&](int input, int64_t offset) {
    return load_lanes<Number, 1, true>(gemm.dtype, operands.inputs[input], static_cast<int32_t>(offset))
        .lanes[0];
  };
  Number sum = 0;
  for (int64_t i = 0; i < depth; ++i)
    sum += at(kWeights, a + i * (gemm.transposes_a ? 1 : rows)) * at(kData, b + i);
  return sum;
}

PLANISH_DEVICE void compute(const Gemm& gemm, const Operands& operands, uint32_t item) {
  if (gemm.dtype == DType::int8) {
    pack_at<int32_t>(operands.output, item).lanes[0] = sum_of_products<int32_t>(gemm, operands, item);
  } else {
    store(gemm.result_type, operands.output, item, gemm.scale * sum_of_products<float>(gemm, operands, item));
  }
}

PLANISH_ANYWHERE uint32_t item_count(const IntegerEpilogue& epilogue) {
  return epilogue.rows * epilogue.columns;
}

PLANISH_DEVICE void compute(const IntegerEpilogue& epilogue, const Operands& operands, uint32_t item) {
  using In = IntegerEpilogue;
  const uint32_t start = item / epilogue.columns * epilogue.pitch, column = item % epilogue.columns;
  // Unsigned, since the terms may overflow where their total does not.
  const auto integer = [&](int input, uint32_t i) {
    return pack_at<uint32_t>(operands.inputs[input], i).lanes[0];
  };
  const auto real = [&](int input, uint32_t i) { return pack_at<float>(operands.inputs[input], i).lanes[0]; };
  const void* const given = operands.inputs[In::kZeroPoint];
  const DType data_type = epilogue.data_shift != 0 ? DType::uint8 : DType::int8;
  const int32_t zero_point =
      given != nullptr ? load_lanes<int32_t, 1, true>(data_type, given, 0).lanes[0] : 0;
  uint32_t sum =
      integer(In::kSums, start + column) - (zero_point - epilogue.data_shift) * integer(In::kTerms, column);
  if (epilogue.has_weight_zero_points)
    sum -= integer(In::kTerms, epilogue.columns + column) * integer(In::kSums, start + epilogue.columns);
  if (operands.inputs[In::kScale] == nullptr) {
    pack_at<uint32_t>(operands.output, item).lanes[0] = sum;
    return;
  }
  float result = static_cast<float>(static_cast<int32_t>(sum)) *
                 real(In::kScale, epilogue.has_scale_per_column ? column : 0);
  if (operands.inputs[In::kBias] != nullptr) result += real(In::kBias, column);
  if (operands.inputs[In::kResidual] != nullptr) result += real(In::kResidual, item);
  pack_at<float>(operands.output, item).lanes[0] = apply(epilogue.activation, result);
}

}  // namespace planish::cuda
