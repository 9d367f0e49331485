// The values of `OpDef::map_axis` that several families share.
#pragma once

#include "base/shape.hpp"
#include "graph/operator.hpp"

namespace planish {

/// Every axis of input 0 stays where it is.
inline std::optional<size_t> keeps_all_axes(const InferContext& /*ctx*/, size_t input, size_t axis) {
  return input == 0 ? std::optional(axis) : std::nullopt;
}

/// Only the batch of input 0 does, as in a convolution.
inline std::optional<size_t> keeps_batch_axis(const InferContext& ctx, size_t input, size_t axis) {
  return axis == 0 ? keeps_all_axes(ctx, input, axis) : std::nullopt;
}

/// The attribute `axis`, as an axis of input 0.
inline size_t working_axis(const InferContext& ctx, int64_t fallback) {
  return normalise_axis(ctx.attrs().get_int("axis", fallback), ctx.rank(0));
}

/// All but the attribute `axis` do, which has this default.
template <int64_t kDefaultAxis>
std::optional<size_t> keeps_other_axes(const InferContext& ctx, size_t input, size_t axis) {
  return axis != working_axis(ctx, kDefaultAxis) ? keeps_all_axes(ctx, input, axis) : std::nullopt;
}

/// For a MatMul whose right-hand side is input `kRight`.
template <size_t kRight>
std::optional<size_t> map_matmul_axis(const InferContext& ctx, size_t input, size_t axis) {
  const size_t rank = ctx.rank(input);
  if ((input != 0 && input != kRight) || rank < 2 || axis == rank - (input == 0 ? 1 : 2)) return std::nullopt;
  // A vector on the left leaves the result no axis of rows.
  if (ctx.rank(0) == 1 && axis == rank - 1) return axis - 1;
  return axis + std::max(ctx.rank(0), ctx.rank(kRight)) - rank;
}

}  // namespace planish
