// What a decoder does before its attention: it rotates queries and keys, and appends to its caches.
#pragma once

#include "backends/cuda/kernels/elements.hpp"

namespace planish::cuda {

PLANISH_ANYWHERE uint32_t item_count(const Rotation& rotation) {
  return rotation.rows.count * rotation.size;
}

PLANISH_DEVICE void compute(const Rotation& rotation, const Operands& operands, uint32_t item) {
  const auto floats = [&](int input, int tensor) {
    return static_cast<const float*>(operands.inputs[input]) +
           rotation.rows.offset(tensor, item / rotation.size);
  };
  const float* const x = floats(0, 0);
  const int32_t feature = item % rotation.size, pairs = rotation.pairs;
  float result = x[feature];
  if (feature < 2 * pairs) {
    const bool is_second = rotation.is_interleaved ? feature % 2 == 1 : feature >= pairs;
    const int32_t angle = rotation.has_table_per_feature ? feature
                          : rotation.is_interleaved      ? feature / 2
                                                         : feature % pairs;
    const int32_t distance = rotation.is_interleaved ? 1 : pairs;
    const float partner = is_second ? x[feature - distance] : -x[feature + distance];
    result = result * floats(1, 1)[angle] + partner * floats(2, 1)[angle];
  }
  static_cast<float*>(operands.output)[item] = result;
}

PLANISH_ANYWHERE uint32_t item_count(const CacheAppend& append) {
  return append.heads.count * (append.rows - append.first_row) * append.columns;
}

PLANISH_DEVICE void compute(const CacheAppend& append, const Operands& operands, uint32_t item) {
  const int32_t column = item % append.columns, line = item / append.columns,
                lines = append.rows - append.first_row;
  const int32_t head = line / lines, row = append.first_row + line % lines;
  const auto* const counts = static_cast<const int64_t*>(operands.inputs[2]);
  const int64_t kept = counts != nullptr ? counts[head / append.heads_each] : append.past_rows;
  if (kept < 0 || kept > append.past_rows || kept + append.fresh_rows > append.rows) {
    *operands.fault = 1;
    return;
  }
  const int32_t fresh_row = row - static_cast<int32_t>(kept);
  if (fresh_row < 0 && append.is_in_place) return;
  float value = 0;
  if (fresh_row < 0) {
    value = load(append.dtype, operands.inputs[1], (head * append.past_rows + row) * append.columns + column);
  } else if (fresh_row < append.fresh_rows) {
    value = load(append.dtype, operands.inputs[0],
                 append.heads.offset(0, head) + fresh_row * append.fresh_row_stride +
                     column * append.fresh_column_stride);
  }
  const int32_t place = append.start + head * append.head_stride + row / kPageRows * append.page_stride +
                        row % kPageRows * append.columns + column;
  store(append.stored, operands.output, place, value);
}

}  // namespace planish::cuda
