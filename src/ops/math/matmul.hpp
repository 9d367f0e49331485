// The matrix product, for the operators that are built on it.
#pragma once

#include "graph/operator.hpp"

namespace planish {

/// NumPy's rule: leading axes broadcast, and a vector counts as a matrix whose added axis is then dropped.
Dims matmul_shape(const Dims& a, const Dims& b);

/// MatMul before rounding: float64 for floats, and for integers uint64, in which sums wrap.
Tensor wide_matmul(const Tensor& a, const Tensor& b);

/// Rows that lie `stride` elements apart.
template <class T>
struct Rows {
  T* data;
  int64_t stride;

  T* operator[](int64_t row) const { return data + row * stride; }
};

/// c[m,n] += a[m,k] * b[k,n], for double and uint64_t.
template <class T>
void multiply_add(int64_t m, int64_t n, int64_t k, Rows<const T> a, Rows<const T> b, Rows<T> c);

}  // namespace planish
