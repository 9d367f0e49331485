// Stores as bfloat16 the tensors that pass only between bf16 layers, which halves their memory traffic.
#include <ranges>

#include "backends/cpu/gemm/epilogue.hpp"
#include "backends/cpu/gemm/micro_kernel.hpp"
#include "backends/cpu/lowering.hpp"

namespace planish::cpu {
namespace {

std::optional<GemmParams> bf16_layer(const Node& node) {
  const std::optional<GemmParams> layer = ops::kGemm.match(&node);
  const bool is_plain = layer && layer->weights.format == run_time_format(Precision::bf16).name &&
                        !layer->gates && !layer->joined;
  return is_plain ? layer : std::nullopt;
}

/// The kernel must be able to finish each sum while it is in a register.
bool can_round_result(const GemmParams& layer) {
  const int64_t taps = layer.convolution ? element_count(layer.convolution->window.kernel) : 1;
  return layer.weights.columns % (layer.groups() * kPanel) == 0 &&
         taps * layer.weights.channels <= layer.groups() * kBf16DepthBlock &&
         !Epilogue(layer.post_ops).has_second_pass();
}

}  // namespace

void keep_bf16_activations(Graph& graph) {
  std::vector<bool> is_narrow(graph.values.size());
  // A result has the type of its residual.
  std::vector<std::pair<ValueId, ValueId>> ties;
  for (const Node& node : graph.nodes) {
    const std::optional<GemmParams> layer = bf16_layer(node);
    if (layer) {
      is_narrow[node.output()] = can_round_result(*layer);
      if (layer->post_ops.residual) ties.emplace_back(layer->post_ops.residual.id, node.output());
      continue;
    }
    for (const ValueId id : node.inputs) {
      if (id != kNoValue) is_narrow[id] = false;
    }
  }
  for (const ValueId id : graph.outputs) is_narrow[id] = false;
  // Each tie points to a later node, so one walk back and one forward reach every tied value.
  for (const auto& [residual, result] : std::views::reverse(ties))
    is_narrow[residual] = is_narrow[residual] && is_narrow[result];
  for (const auto& [residual, result] : ties) is_narrow[result] = is_narrow[residual];

  // A rule may not change a type, so the nodes are edited where they stand.
  for (Node& node : graph.nodes) {
    if (!node.is(ops::kGemm) || !is_narrow[node.output()]) continue;
    GemmParams layer = ops::kGemm.params(node);
    layer.has_bf16_result = true;
    set_params(node, layer);
    graph.fact(node.output()).dtype = DType::bfloat16;
  }
}

}  // namespace planish::cpu
