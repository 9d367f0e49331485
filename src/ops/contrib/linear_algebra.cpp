// The inverse of a matrix, and the distances between the rows of two.
#include <algorithm>
#include <cmath>

#include "base/cancellation.hpp"
#include "base/convert.hpp"
#include "base/dtype.hpp"
#include "ops/families.hpp"
#include "ops/math/dot.hpp"
#include "ops/math/matmul.hpp"
#include "ops/support/choice.hpp"

namespace planish {
namespace {

void infer_inverse(InferContext& ctx) {
  ctx.require_float(0);
  const Dims& shape = ctx.shape(0);
  require(shape.size() >= 2 && !differ(shape.back(), shape[shape.size() - 2]),
          "needs square matrices, but the shape is {}", shape);
  ctx.set_shape(0, shape);
}

/// Gauss-Jordan elimination with partial pivoting. It turns `matrix` into the identity, and so `result` from
/// the identity into the inverse. A singular matrix gives infinities and NaN.
void invert(Rows<double> matrix, Rows<double> result, int64_t n) {
  for (int64_t column = 0; column < n; ++column) {
    int64_t pivot = column;
    for (int64_t row = column + 1; row < n; ++row) {
      if (std::abs(matrix[row][column]) > std::abs(matrix[pivot][column])) pivot = row;
    }
    const double divisor = matrix[pivot][column];
    for (const Rows<double>& side : {result, matrix}) {
      if (pivot != column) std::swap_ranges(side[pivot], side[pivot + 1], side[column]);
      for (int64_t i = 0; i < n; ++i) side[column][i] /= divisor;
    }
    for (int64_t row = 0; row < n; ++row) {
      if (row == column) continue;
      count_work(n);
      const double factor = matrix[row][column];
      for (int64_t i = 0; i < n; ++i) result[row][i] -= factor * result[column][i];
      for (int64_t i = column; i < n; ++i) matrix[row][i] -= factor * matrix[column][i];
    }
  }
}

void run_inverse(KernelContext& ctx) {
  const int64_t n = ctx.input(0).dim(-1);
  std::vector<double> matrices = to_doubles(ctx.input(0));
  Tensor y = Tensor::zeros(DType::float64, ctx.input(0).shape());
  for (int64_t first = 0; first < y.size(); first += n * n) {
    const Rows<double> result{y.data<double>() + first, n};
    for (int64_t i = 0; i < n; ++i) result[i][i] = 1;
    invert({matrices.data() + first, n}, result, n);
  }
  ctx.set_output(0, y);
}

bool takes_square_root(const Attributes& attrs) {
  return choice_of(attrs, "metric", {"sqeuclidean", "euclidean"}) == 1;
}

void infer_distances(InferContext& ctx) {
  takes_square_root(ctx.attrs());
  ctx.require_float(0);
  ctx.require_same_dtype({0, 1});
  ctx.set_shape(0, Dims(2));
  unify(ctx.shape(0, 2)[1], ctx.shape(1, 2)[1], "the lengths of the two inputs' rows");
  ctx.set_shape(0, {ctx.shape(0)[0], ctx.shape(1)[0]});
}

// By differences. A matrix product would be quicker, but loses the distances between near neighbours, which
// are the ones that matter.
void run_distances(KernelContext& ctx) {
  const bool takes_root = takes_square_root(ctx.attrs());
  const Tensor &a = ctx.input(0), &b = ctx.input(1);
  const int64_t length = a.dim(1);
  dispatch<float, double>(a.dtype(), [&]<class T>(T) {
    T* out = ctx.output(0).data<T>();
    for (int64_t row = 0; row < a.dim(0); ++row) {
      const T* const from = a.data<T>() + row * length;
      for (int64_t other = 0; other < b.dim(0); ++other) {
        count_work(length + 1);
        const T* const to = b.data<T>() + other * length;
        const double sum = sum_of(length, [=](int64_t i) {
          const double difference = from[i] - to[i];
          return difference * difference;
        });
        *out++ = static_cast<T>(takes_root ? std::sqrt(sum) : sum);
      }
    }
  });
}

}  // namespace

OpList linear_algebra_operators() {
  return {
      {.domain = kMicrosoftDomain, .name = "Inverse", .infer = infer_inverse, .run = run_inverse},
      {.domain = kMicrosoftDomain,
       .name = "CDist",
       .inputs = {2},
       .attributes = "metric",
       .infer = infer_distances,
       .run = run_distances,
       .widens = true},
  };
}

}  // namespace planish
