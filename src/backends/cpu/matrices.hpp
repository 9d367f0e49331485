// Stacks of matrices that are read or written through a transposition.
#pragma once

#include "graph/operator.hpp"
#include "ops/support/permuted.hpp"

namespace planish::cpu {

/// A dense tensor, transposed, and then broadcast to a stack of the shape `batch`. Strides count elements,
/// and are 0 along an axis of size 1.
class Matrices {
 public:
  Matrices() = default;
  /// `part` is as in `StridedInput`.
  Matrices(const Shape& stored_shape, IntSpan permutation, IntSpan batch, int64_t part = -1);

  /// Of the matrix at this row-major position in the stack.
  int64_t offset(int64_t index) const {
    int64_t result = start_;
    for (size_t axis = batch_.size(); axis-- > 0; index /= batch_[axis])
      result += index % batch_[axis] * strides_[axis];
    return result;
  }

  int64_t rows = 0;
  int64_t columns = 0;
  int64_t row_stride = 0;
  int64_t column_stride = 0;

 private:
  Shape batch_;
  Ints strides_;
  int64_t start_ = 0;
};

inline Matrices::Matrices(const Shape& stored_shape, IntSpan permutation, IntSpan batch, int64_t part)
    : batch_(batch.begin(), batch.end()) {
  Shape shape = permuted(stored_shape, permutation);
  strides_ = permuted(strides_of(stored_shape), permutation);
  if (part >= 0) {
    start_ = part * strides_.front();
    shape.erase(shape.begin());
    strides_.erase(strides_.begin());
  }
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) strides_[axis] = 0;
  }
  shape.insert(shape.begin(), batch.size() + 2 - shape.size(), 1);
  strides_.insert(strides_.begin(), shape.size() - strides_.size(), 0);
  rows = shape[batch.size()];
  columns = shape.back();
  row_stride = strides_[batch.size()];
  column_stride = strides_.back();
}

}  // namespace planish::cpu
