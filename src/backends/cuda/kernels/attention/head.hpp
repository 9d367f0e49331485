// What the attention kernels share: the matrices of one head, and the arithmetic of a softmax in parts.
#pragma once

#include "backends/cuda/kernels/teams.hpp"

namespace planish::cuda {

/// One of the matrices of an `Attention`, at one position of its grid.
class HeadMatrix {
 public:
  PLANISH_DEVICE HeadMatrix(const Attention& attention, int which, const void* memory, uint32_t head)
      : layout(attention.matrices[which]),
        memory_(const_cast<void*>(memory)),
        start_(layout.start + attention.grid.offset(which, head)) {}

  /// From a column that is a multiple of `kCount`, with zeros past the edges.
  template <int kCount>
  PLANISH_DEVICE Pack<float, kCount> read(int32_t row, int32_t column) const {
    Pack<float, kCount> values{};
    if (!contains(row, column)) return values;
    if (layout.has_vectors) return load_lanes<float, kCount>(layout.dtype, memory_, offset(row, column));
    PLANISH_UNROLL
    for (int i = 0; i < kCount; ++i) {
      if (column + i < layout.columns) values.lanes[i] = load(layout.dtype, memory_, offset(row, column + i));
    }
    return values;
  }

  /// The same without converting, for a matrix that has vectors of this type.
  template <class Element>
  PLANISH_DEVICE Pack<Element, kVector> read_as_stored(int32_t row, int32_t column) const {
    return contains(row, column) ? pack_at<Element, kVector>(memory_, offset(row, column))
                                 : Pack<Element, kVector>{};
  }

  /// Of a matrix of bounds: this query's, from 0 to `most`; or `fallback` if the matrix is left out.
  PLANISH_DEVICE int32_t bound(int32_t row, int32_t most, int32_t fallback) const {
    if (!contains(row, 0)) return fallback;
    const int64_t given = pack_at<int64_t>(memory_, offset(row, 0)).lanes[0];
    return given < 0 ? 0 : given > most ? most : static_cast<int32_t>(given);
  }

  /// Leaves out what is past the edges.
  template <int kCount>
  PLANISH_DEVICE void write(int32_t row, int32_t column, const Pack<float, kCount>& values) const {
    if (!contains(row, column)) return;
    if (layout.has_vectors) return store_lanes(layout.dtype, memory_, offset(row, column), values);
    PLANISH_UNROLL
    for (int i = 0; i < kCount; ++i) {
      if (column + i < layout.columns) store(layout.dtype, memory_, offset(row, column + i), values.lanes[i]);
    }
  }

  const Attention::Matrix& layout;

 private:
  PLANISH_DEVICE bool contains(int32_t row, int32_t column) const {
    return row < layout.rows && column < layout.columns;
  }
  PLANISH_DEVICE int32_t offset(int32_t row, int32_t column) const {
    return start_ + row / kPageRows * layout.page_stride + row % kPageRows * layout.row_stride +
           column * layout.column_stride;
  }

  void* memory_;
  int32_t start_;
};

struct KeySpan {
  PLANISH_DEVICE bool contains(int32_t key) const { return key >= first && key < end; }

  int32_t first, end;
};

struct Head {
  PLANISH_DEVICE Head(const Attention& attention, const Operands& operands, uint32_t index)
      : queries(attention, Attention::kQueries, operands.inputs[Attention::kQueries], index),
        keys(attention, Attention::kKeys, operands.inputs[Attention::kKeys], index),
        values(attention, Attention::kValues, operands.inputs[Attention::kValues], index),
        mask(attention, Attention::kMask, operands.inputs[Attention::kMask], index),
        first_keys(attention, Attention::kFirstKeys, operands.inputs[Attention::kFirstKeys], index),
        end_keys(attention, Attention::kEndKeys, operands.inputs[Attention::kEndKeys], index),
        result(attention, Attention::kResult, operands.output, index) {}

  PLANISH_DEVICE KeySpan visible_keys(int32_t query) const {
    const int32_t count = keys.layout.rows;
    return {first_keys.bound(query, count, 0), end_keys.bound(query, count, count)};
  }

  /// Without a mask, that has no rows, and so reads as zeros.
  HeadMatrix queries, keys, values, mask, first_keys, end_keys, result;
};

/// exp(score - peak), but 0 for a masked key even if all keys so far are masked.
PLANISH_DEVICE float softmax_weight(float score, float peak) {
  constexpr float kLog2OfE = 1.44269504F;
  return score == -INFINITY ? 0 : exp2f((score - peak) * kLog2OfE);
}

/// A sum of weighted values, over the total of the weights.
PLANISH_DEVICE float weighted_mean(const Attention& attention, float sum, float total) {
  // A total that is 0 or NaN means that the softmax was all NaN.
  const bool is_zero = !(total > 0) && (attention.zeroes_nan || (attention.zeroes_blind_rows && total == 0) ||
                                        attention.matrices[Attention::kKeys].rows == 0);
  return is_zero ? 0 : sum * (1 / total);
}

}  // namespace planish::cuda
