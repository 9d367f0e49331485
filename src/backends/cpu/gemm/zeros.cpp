// Finds the products whose left-hand side is likely to be mostly zeros.
#include <cmath>

#include "backends/cpu/gemm/epilogue.hpp"
#include "backends/cpu/lowering.hpp"
#include "passes/analysis/queries.hpp"

namespace planish::cpu {
namespace {

constexpr int kMaxViews = 4;

/// A guess will do, since the kernel looks at the values themselves.
bool is_rectified(const Builder& builder, ValueId id) {
  const Node* node = builder.producer(id);
  for (int step = 0; node != nullptr && step < kMaxViews; ++step) {
    if (Epilogue(node->attrs).clamp.low == 0 || node->is(ops::kPool)) return true;
    if (is_any_of(*node, {"Relu", "Clip"})) return true;
    if (!node->def->is_view && !is_any_of(*node, {"Transpose", "Concat"})) return false;
    node = builder.producer(node->inputs[0]);
  }
  return false;
}

}  // namespace

Ids skip_zeros(Builder& builder, const Node& node) {
  const bool is_indirect =
      node.is(ops::kConv) && static_cast<ConvMethod>(node.attrs.get_int("method")) == ConvMethod::indirect;
  if ((!is_indirect && !node.is(ops::kDense)) || !is_rectified(builder, node.inputs[0])) return {};
  // Zero times an infinite weight is NaN, and must stay so.
  const Tensor* const weights = float_weights(builder, node.inputs[1]);
  if (weights == nullptr || !std::isfinite(row_kernels().sum(weights->data<float>(), weights->size())))
    return {};
  Node marked = node;
  marked.attrs.set({"skips_zeros", true});
  return builder.copy(marked, marked.inputs);
}

}  // namespace planish::cpu
