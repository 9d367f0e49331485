#include "ops/support/spelling.hpp"

#include <numeric>

#include "base/dtype.hpp"

namespace planish {

ValueId cast_to(Builder& builder, ValueId x, DType dtype) {
  return builder.dtype(x) == dtype ? x : builder.op("Cast", {x}, {{"to", dtype}});
}

ValueId widened(Builder& builder, ValueId x) {
  return is_float(builder.dtype(x)) ? cast_to(builder, x, arithmetic_type(builder.dtype(x))) : x;
}

ValueId scaled_by(Builder& builder, ValueId x, double factor) {
  return factor == 1 ? x : builder.op("Mul", {x, builder.add_scalar(factor, builder.dtype(x))});
}

ValueId with_trailing_units(Builder& builder, ValueId x, int64_t count) {
  if (count <= 0) return x;
  Ints axes(static_cast<size_t>(count));
  std::iota(axes.begin(), axes.end(), -count);
  return builder.op("Unsqueeze", {x, builder.add_ints(axes)});
}

ValueId matrix_transposed(Builder& builder, ValueId x) {
  const size_t rank = builder.rank(x);
  if (rank < 2) return x;
  Ints order = axis_range(0, rank);
  std::swap(order[rank - 2], order[rank - 1]);
  return builder.op("Transpose", {x}, {{"perm", order}});
}

ValueId reshaped_like(Builder& builder, ValueId x, ValueId model) {
  return builder.op("Reshape", {x, builder.op("Shape", {model})}, {{"allowzero", 1}});
}

Ints axis_range(size_t first, size_t last) {
  Ints axes(last > first ? last - first : 0);
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

}  // namespace planish
