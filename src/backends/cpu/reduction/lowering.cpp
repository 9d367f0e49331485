#include "backends/cpu/lowering.hpp"
#include "ops/math/reduction.hpp"
#include "ops/support/spelling.hpp"
#include "passes/analysis/queries.hpp"

namespace planish::cpu {

// The kernels take only neighbouring axes, so axes that lie apart are first brought together, at the end.
Ids gather_reduced_axes(Builder& builder, const Node& node) {
  if (!node.domain.empty() || !node.op.starts_with("Reduce")) return {};
  const Dims shape = builder.shape(node.inputs[0]);
  const Ints axes = reduced_axes(builder, node);
  const auto is_kept = [&](int64_t axis) { return !std::ranges::binary_search(axes, axis); };
  const auto separates = [&](int64_t axis) {
    return axis > axes.front() && axis < axes.back() && is_kept(axis) && shape[axis] != 1;
  };
  Ints order = axis_range(0, shape.size());
  if (axes.empty() || std::ranges::none_of(order, separates)) return {};

  // These give the same in two steps, and a first one over the last axis leaves little to move.
  ValueId x = node.inputs[0];
  if (builder.dtype(x) == DType::float32 && !is_kept(order.back()) &&
      is_any_of(node, {"ReduceMean", "ReduceMax", "ReduceMin", "ReduceSum"})) {
    const int64_t last_kept = *std::ranges::find_if(order.rbegin(), order.rend(), is_kept);
    x = builder.op(node.op, {x, builder.add_ints(axis_range(last_kept + 1, shape.size()))});
  }
  std::ranges::stable_partition(order, is_kept);
  const ValueId together = builder.op("Transpose", {x}, {{"perm", order}});
  const ValueId last_axes = builder.add_ints(axis_range(shape.size() - axes.size(), shape.size()));
  const ValueId reduced = builder.op(node.op, {together, last_axes}, {{"keepdims", false}});
  return {node.attrs.get_bool("keepdims", true) ? builder.op("Unsqueeze", {reduced, builder.add_ints(axes)})
                                                : reduced};
}

}  // namespace planish::cpu
