// MatMul, Gemm and their relatives.
#include "ops/math/matmul.hpp"

#include <algorithm>

#include "base/cancellation.hpp"
#include "base/convert.hpp"
#include "base/dtype.hpp"
#include "ops/families.hpp"
#include "ops/support/axis_maps.hpp"
#include "ops/support/elementwise.hpp"
#include "ops/support/numbers.hpp"
#include "ops/support/spelling.hpp"

namespace planish {
namespace {

template <class Sizes>
Sizes batch_of(const Sizes& shape) {
  return {shape.begin(), shape.end() - std::min<int64_t>(std::ssize(shape), 2)};
}

template <class T>
void multiply_batches(const Tensor& a, const Tensor& b, Tensor& c) {
  // Weights are converted a few rows at a time, which spares a copy of them all and keeps the rows in cache.
  constexpr int64_t kPanelRows = 32;
  const int64_t m = a.rank() > 1 ? a.dim(-2) : 1;
  const int64_t n = b.rank() > 1 ? b.dim(-1) : 1;
  const int64_t k = a.dim(-1);
  const Shape batch = to_shape(broadcast(to_dims(batch_of(a.shape())), to_dims(batch_of(b.shape()))));
  const Ints a_strides = broadcast_strides(batch_of(a.shape()), batch);
  const Ints b_strides = broadcast_strides(batch_of(b.shape()), batch);
  const Tensor wide_a = converted(a, c.dtype());
  Tensor panel(c.dtype(), {std::min(kPanelRows, k), n});
  Ints index(batch.size());
  T* result = c.data<T>();
  do {
    const T* left = wide_a.data<T>() + offset_of(index, a_strides) * m * k;
    for (int64_t row = 0; row < k; row += kPanelRows) {
      const int64_t rows = std::min(kPanelRows, k - row);
      convert(b.dtype(), element_at(b, (offset_of(index, b_strides) * k + row) * n), c.dtype(), panel.raw(),
              rows * n);
      multiply_add<T>(m, n, rows, {left + row, k}, {panel.data<T>(), n}, {result, n});
    }
    result += m * n;
  } while (planish::advance(index, batch));
}

void infer_matmul(InferContext& ctx) {
  require_type(ctx, 0, Takes::numbers);
  ctx.require_same_dtype({0, 1});
  ctx.set_shape(0, matmul_shape(ctx.shape(0), ctx.shape(1)));
}

void run_matmul(KernelContext& ctx) {
  ctx.set_output(0, wide_matmul(ctx.input(0), ctx.input(1)));
}

template <class Sizes>
Sizes swap_last_two(Sizes sizes, bool swaps) {
  if (swaps && sizes.size() > 1) std::swap(sizes.back(), sizes[sizes.size() - 2]);
  return sizes;
}

Dims gemm_shape(const Attributes& attrs, const Dims& a, const Dims& b) {
  require(b.size() == 2, "B must be a matrix, but its shape is {}", b);
  return matmul_shape(swap_last_two(a, attrs.get_bool("transA")), swap_last_two(b, attrs.get_bool("transB")));
}

void infer_gemm(InferContext& ctx) {
  require_type(ctx, 0, Takes::numbers);
  ctx.require_same_dtype({0, 1, 2});
  const Dims shape = gemm_shape(ctx.attrs(), ctx.shape(0), ctx.shape(1));
  ctx.set_shape(0, shape);
  if (ctx.has_input(2)) require_broadcasts_to(ctx.shape(2), shape, "C");
}

void run_gemm(KernelContext& ctx) {
  const auto operand = [&](size_t i, std::string_view flag) {
    const Tensor& x = ctx.input(i);
    return ctx.attrs().get_bool(flag) ? transposed(x, swap_last_two(axis_range(0, x.rank()), true)) : x;
  };
  const Tensor sums = wide_matmul(operand(0, "transA"), operand(1, "transB"));
  const double alpha = ctx.attrs().get_float("alpha", 1);
  const double beta = ctx.has_input(2) ? ctx.attrs().get_float("beta", 1) : 0;
  const Tensor c = beta != 0 ? ctx.input(2) : scalar_tensor(0, sums.dtype());
  Tensor& y = ctx.output(0);
  const auto is_whole = [](double factor) {
    return factor == std::trunc(factor) && std::abs(factor) < 0x1p62;
  };
  if (is_integer(y.dtype()) && is_whole(alpha) && is_whole(beta)) {
    const auto combine = [&](int64_t sum, int64_t bias) {
      return plus(times(static_cast<int64_t>(alpha), sum), times(static_cast<int64_t>(beta), bias));
    };
    map_elements<int64_t>(y, combine, sums, c);
  } else {
    map_elements<double>(
        y, [&](double sum, double bias) { return alpha * sum + beta * bias; },
        is_signed_integer(y.dtype()) ? converted(sums, DType::int64) : sums, c);
  }
}

// In narrower types each step would round, or overflow, where Gemm does not.
Ids expand_gemm(Builder& builder, const Node& node) {
  ValueId a = node.inputs[0];
  ValueId b = node.inputs[1];
  const ValueId c = node.input(2);
  if (!is_wide_float(builder.dtype(a))) return {};
  const Dims shape = gemm_shape(node.attrs, builder.shape(a), builder.shape(b));
  if (c != kNoValue) require_broadcasts_to(builder.shape(c), shape, "C");

  if (node.attrs.get_bool("transA")) a = matrix_transposed(builder, a);
  if (node.attrs.get_bool("transB")) b = matrix_transposed(builder, b);
  const ValueId y = scaled_by(builder, builder.op("MatMul", {a, b}), node.attrs.get_float("alpha", 1));
  const float beta = node.attrs.get_float("beta", 1);
  return {c == kNoValue || beta == 0 ? y : builder.op("Add", {y, scaled_by(builder, c, beta)})};
}

void infer_grouped_matmul(InferContext& ctx) {
  ctx.require_float(0);
  ctx.require_same_dtype({0, 1, 3});
  require_type(ctx, 2, Takes::integers);
  ctx.set_shape(0, Dims(3));
  const Dims weights = swap_last_two(ctx.shape(1, 3), ctx.attrs().get_bool("transB"));
  const Dims products = matmul_shape(ctx.shape(0, 2), weights);
  const Dims& choices = ctx.shape(2, 2);
  ctx.set_shape(0, {unify(products[1], choices[0], "the rows of the input and of the indices"), choices[1],
                    weights[2]});
  if (!ctx.has_input(3)) return;
  const Dims expected{weights[0], weights[2]};
  require(may_match(ctx.shape(3), expected), "the bias must have the shape {}, but has {}", expected,
          ctx.shape(3));
}

/// Item `index` along the first axis, in borrowed memory.
Tensor item(const Tensor& tensor, int64_t index) {
  const Shape shape(tensor.shape().begin() + 1, tensor.shape().end());
  return {tensor.dtype(), shape, element_at(tensor, index * element_count(shape)), nullptr};
}

// The rows that chose a group are multiplied together, so that its weights are read once.
void run_grouped_matmul(KernelContext& ctx) {
  Tensor& y = ctx.output(0);
  if (y.size() == 0) return;
  const Tensor& x = ctx.input(0);
  const Ints groups = to_ints(ctx.input(2));
  Ints choices = axis_range(0, groups.size());
  const auto group_of = [&](int64_t choice) { return groups[choice]; };
  std::ranges::sort(choices, {}, group_of);
  for (auto first = choices.begin(), last = first; first != choices.end(); first = last) {
    const int64_t group = group_of(*first);
    require(group >= 0 && group < ctx.input(1).dim(0), "there is no group {} among {}", group,
            ctx.input(1).dim(0));
    last = std::ranges::upper_bound(choices, group, {}, group_of);
    Tensor rows(x.dtype(), {last - first, x.dim(1)});
    for (int64_t i = 0; i < last - first; ++i) {
      copy_elements(x.dtype(), element_at(x, first[i] / y.dim(1) * x.dim(1)), element_at(rows, i * x.dim(1)),
                    x.dim(1));
    }
    const Tensor weights = item(ctx.input(1), group);
    Tensor sums =
        wide_matmul(rows, ctx.attrs().get_bool("transB") ? transposed(weights, Ints{1, 0}) : weights);
    if (ctx.has_input(3)) map_elements<double>(sums, plus<double>, sums, item(ctx.input(3), group));
    for (int64_t i = 0; i < last - first; ++i) {
      convert(sums.dtype(), element_at(sums, i * y.dim(2)), y.dtype(), element_at(y, first[i] * y.dim(2)),
              y.dim(2));
    }
  }
}

}  // namespace

Dims matmul_shape(const Dims& a, const Dims& b) {
  require(!a.empty() && !b.empty(), "cannot multiply scalars as matrices: the shapes are {} and {}", a, b);
  require(!differ(a.back(), b[b.size() > 1 ? b.size() - 2 : 0]),
          "cannot multiply {} by {}: the inner sizes differ", a, b);
  Dims shape = broadcast(batch_of(a), batch_of(b));
  if (a.size() > 1) shape.push_back(a[a.size() - 2]);
  if (b.size() > 1) shape.push_back(b.back());
  return shape;
}

Tensor wide_matmul(const Tensor& a, const Tensor& b) {
  const Shape shape = to_shape(matmul_shape(to_dims(a.shape()), to_dims(b.shape())));
  Tensor c = Tensor::zeros(is_float(a.dtype()) ? DType::float64 : DType::uint64, shape);
  if (c.size() == 0) return c;
  dispatch<double, uint64_t>(c.dtype(), [&]<class T>(T) { multiply_batches<T>(a, b, c); });
  return c;
}

template <class T>
void multiply_add(int64_t m, int64_t n, int64_t k, Rows<const T> a, Rows<const T> b, Rows<T> c) {
  for (int64_t row = 0; row < m; ++row) {
    count_work(n * k);
    T* const sums = c[row];
    int64_t i = 0;
    // Four terms to each load and store of a sum.
    for (; i + 4 <= k; i += 4) {
      const std::array<T, 4> x{a[row][i], a[row][i + 1], a[row][i + 2], a[row][i + 3]};
      const T *b0 = b[i], *b1 = b[i + 1], *b2 = b[i + 2], *b3 = b[i + 3];
      for (int64_t j = 0; j < n; ++j)
        sums[j] += (x[0] * b0[j] + x[1] * b1[j]) + (x[2] * b2[j] + x[3] * b3[j]);
    }
    for (; i < k; ++i) {
      const T x = a[row][i];
      for (int64_t j = 0; j < n; ++j) sums[j] += x * b[i][j];
    }
  }
}

template void multiply_add(int64_t, int64_t, int64_t, Rows<const double>, Rows<const double>, Rows<double>);

OpList matmul_operators() {
  return {
      {.name = "MatMul",
       .inputs = {2},
       .infer = infer_matmul,
       .run = run_matmul,
       .traits = trait::inexact,
       .map_axis = map_matmul_axis<1>},
      {.name = "Gemm",
       .inputs = {2, 3},
       .attributes = "alpha beta broadcast<7 transA transB",
       .infer = infer_gemm,
       .run = run_gemm,
       .expand = expand_gemm,
       .traits = trait::inexact},
      {.name = "GroupedMatMul",
       .since = 29,
       .inputs = {3, 4},
       .attributes = "transB",
       .infer = infer_grouped_matmul,
       .run = run_grouped_matmul},
  };
}

}  // namespace planish
