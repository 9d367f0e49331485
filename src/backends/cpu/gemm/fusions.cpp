// What a GEMM takes over from its neighbours.
#include <cmath>

#include "backends/cpu/gemm/epilogue.hpp"
#include "backends/cpu/lowering.hpp"
#include "backends/cpu/reduction/kernels/rows.hpp"
#include "passes/analysis/queries.hpp"

namespace planish::cpu {
namespace {

/// Adds a post-operation to a layer of this many columns, if the kernels can do it.
bool append_post_op(Builder& builder, PostOps& post_ops, PostOps next, int64_t columns) {
  if (map_kernels().find(next.activation.function) == nullptr) return false;
  if (next.bias) {
    // The bias is padded, and added to any that the layer has, at build time.
    const Tensor* const values = float_weights(builder, next.bias.id);
    if (values == nullptr || post_ops.residual) return false;
    Tensor bias = padded_bias(values, columns);
    if (const Tensor* earlier = builder.constant(std::exchange(post_ops.bias, {}).id)) {
      for (int64_t i = 0; i < columns; ++i) bias.data<float>()[i] += earlier->data<float>()[i];
    }
    next.bias = builder.add_constant(bias);
  }
  return post_ops.append(next);
}

}  // namespace

bool is_rectified(const Builder& builder, ValueId id) {
  constexpr int kMaxViews = 4;
  const Node* node = builder.producer(id);
  for (int step = 0; node != nullptr && step < kMaxViews; ++step) {
    if (const auto gemm = ops::kGemm.match(node)) return clamp_of(gemm->post_ops.activation).low == 0;
    if (const auto block = ops::kDepthwise.match(node))
      return clamp_of((block->projection ? block->projection->post_ops : block->post_ops).activation).low ==
             0;
    if (is_any_of(*node, {ops::kPool, "Relu", "Clip"})) return true;
    if (!node->def->is_view && !is_any_of(*node, {"Transpose", "Concat"})) return false;
    node = builder.producer(node->inputs[0]);
  }
  return false;
}

Ids fuse_epilogue(Builder& builder, const Node& node) {
  return fuse_post_op(builder, node, [&](const Node& producer, PostOps next) -> Ids {
    if (builder.dtype(producer.output()) != DType::float32) return {};
    if (auto gemm = ops::kGemm.match(&producer)) {
      if (!append_post_op(builder, gemm->post_ops, next, gemm->weights.columns)) return {};
      return ops::kGemm.emit_again(builder, producer, *gemm);
    }
    auto depthwise = ops::kDepthwise.match(&producer);
    if (!depthwise || next.residual ||
        !append_post_op(builder, depthwise->post_ops, next, depthwise->channels))
      return {};
    return ops::kDepthwise.emit_again(builder, producer, *depthwise);
  });
}

Ids fuse_gates(Builder& builder, const Node& node) {
  std::optional<GemmParams> dense = ops::kGemm.match(&node);
  const Node* const scaling =
      dense && dense->is_float_dense() ? sole_producer(builder, dense->data.id) : nullptr;
  for (size_t i = 0; scaling != nullptr && scaling->is("Mul") && i < 2; ++i) {
    Dims expected = builder.shape(scaling->inputs[i]);
    if (expected.size() < 3) continue;
    std::fill(expected.begin() + 1, expected.end() - 1, 1);
    if (builder.shape(scaling->inputs[1 - i]) != expected) continue;
    dense->data = scaling->inputs[i];
    dense->gates = scaling->inputs[1 - i];
    return ops::kGemm.emit_again(builder, node, *dense);
  }
  return {};
}

Ids skip_zeros(Builder& builder, const Node& node) {
  std::optional<GemmParams> gemm = ops::kGemm.match(&node);
  if (!gemm || gemm->method() != ConvMethod::indirect || !is_rectified(builder, gemm->data.id)) return {};
  // Zero times an infinite weight is NaN, and must stay so.
  const Tensor* const weights = float_weights(builder, gemm->weights.values.id);
  if (weights == nullptr || !std::isfinite(row_kernels().sum(weights->data<float>(), weights->size())))
    return {};
  gemm->skips_zeros = true;
  return ops::kGemm.emit_again(builder, node, *gemm);
}

}  // namespace planish::cpu
