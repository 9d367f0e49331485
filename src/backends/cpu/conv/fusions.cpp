// What a depthwise convolution takes over from its neighbours.
#include <set>

#include "backends/cpu/lowering.hpp"
#include "base/convert.hpp"
#include "ops/math/reduction.hpp"
#include "passes/analysis/queries.hpp"

namespace planish::cpu {
namespace {

// Narrower rows of pixels make poor GEMMs, and the whole image is then small enough for the cache anyway.
constexpr int64_t kMinBottleneckWidth = 14;
// Each row of pixels passes over all the weights, which must stay in the smallest second-level cache.
constexpr size_t kMaxBottleneckBytes = 200 << 10;

/// Whether the dense layer should be done for one row of the block's pixels at a time.
bool suits_bottleneck(const Builder& builder, const DepthwiseParams& block, const GemmParams& dense) {
  size_t bytes = builder.constant(dense.weights.values.id)->byte_size();
  if (block.expansion) bytes += builder.constant(block.expansion->weights.values.id)->byte_size();
  return dense.is_float_dense() && !dense.gates && !dense.weights.awaits_rounding &&
         block.window.rank() == 2 && !block.projection && block.typical_width >= kMinBottleneckWidth &&
         bytes <= kMaxBottleneckBytes;
}

bool averages_along_width(const Graph& graph, const Node& node) {
  if (!node.is("ReduceMean") || node.input(1) == kNoValue) return false;
  const std::optional<Dims>& shape = graph.fact(node.inputs[0]).shape;
  const Tensor& listed = graph.fact(node.inputs[1]).constant;
  if (!shape || !listed) return false;
  return std::ranges::count(reduced_axes(node.attrs, to_ints(listed), shape->size()),
                            std::ssize(*shape) - 2) > 0;
}

}  // namespace

Ids fuse_bottleneck(Builder& builder, const Node& node) {
  if (!is_any_of(node, {ops::kGemm, ops::kDepthwise})) return {};
  const Node* const before = sole_producer(builder, node.inputs[0]);
  const bool expands = node.is(ops::kDepthwise);
  const Node* const depthwise = expands ? &node : before;
  std::optional<DepthwiseParams> block = ops::kDepthwise.match(depthwise);
  std::optional<GemmParams> dense = ops::kGemm.match(expands ? before : &node);
  if (!block || !dense || !suits_bottleneck(builder, *block, *dense)) return {};
  if (expands && dense->post_ops.residual) return {};
  if (expands) block->data = dense->data;
  dense->weights.pairing = {};
  (expands ? block->expansion : block->projection) = {dense->weights, dense->post_ops};
  return ops::kDepthwise.emit_again(builder, *depthwise, *block);
}

// Squeeze-excite averages what a depthwise convolution has made. The convolution can average each row of
// pixels while that is in cache, which leaves only a small tensor to reduce.
void fuse_row_means(Graph& graph) {
  std::set<ValueId> averaged;
  for (const Node& node : graph.nodes) {
    if (averages_along_width(graph, node)) averaged.insert(node.inputs[0]);
  }
  if (averaged.empty()) return;
  rewrite(graph, [&](Builder& builder, const Node& node) -> Ids {
    if (const auto block = ops::kDepthwise.match(&node)) {
      if (block->projection || !averaged.contains(node.output())) return {};
      Node averaging = node;
      averaging.outputs.push_back(node.output());  // A copy gets new outputs, so only their number matters.
      return builder.copy(averaging, node.inputs);
    }
    const Node* const producer =
        averages_along_width(graph, node) ? builder.producer(node.inputs[0]) : nullptr;
    if (producer == nullptr || !producer->is(ops::kDepthwise) || producer->output(1) == kNoValue) return {};
    return builder.copy(node, {producer->output(1), node.inputs[1]});
  });
}

}  // namespace planish::cpu
