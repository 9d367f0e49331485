#include <algorithm>
#include <cmath>

#include "base/cancellation.hpp"
#include "base/convert.hpp"
#include "ops/families.hpp"
#include "ops/math/matmul.hpp"

namespace planish {
namespace {

void infer_det(InferContext& ctx) {
  ctx.require_float(0);
  const Dims& shape = ctx.shape(0);
  require(shape.size() >= 2 && !differ(shape.back(), shape[shape.size() - 2]),
          "needs square matrices, but the shape is {}", shape);
  ctx.set_shape(0, Dims(shape.begin(), shape.end() - 2));
}

/// By elimination with partial pivoting, which destroys the matrix.
double determinant(Rows<double> matrix, int64_t n) {
  double result = 1;
  for (int64_t column = 0; column < n; ++column) {
    int64_t pivot = column;
    for (int64_t row = column + 1; row < n; ++row) {
      if (std::abs(matrix[row][column]) > std::abs(matrix[pivot][column]) || std::isnan(matrix[row][column]))
        pivot = row;
    }
    if (pivot != column) {
      std::swap_ranges(matrix[pivot], matrix[pivot + 1], matrix[column]);
      result = -result;
    }
    result *= matrix[column][column];
    for (int64_t row = column + 1; row < n && matrix[column][column] != 0; ++row) {
      const double factor = matrix[row][column] / matrix[column][column];
      count_work(n - column);
      for (int64_t i = column + 1; i < n; ++i) matrix[row][i] -= factor * matrix[column][i];
    }
  }
  return result;
}

void run_det(KernelContext& ctx) {
  const int64_t n = ctx.input(0).dim(-1);
  std::vector<double> matrices = to_doubles(ctx.input(0));
  Tensor y(DType::float64, ctx.output(0).shape());
  for (int64_t i = 0; i < y.size(); ++i)
    y.data<double>()[i] = determinant({matrices.data() + i * n * n, n}, n);
  ctx.set_output(0, y);
}

}  // namespace

OpList determinant_operators() {
  return {
      {.name = "Det", .since = 11, .infer = infer_det, .run = run_det},
  };
}

}  // namespace planish
