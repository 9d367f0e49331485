// The order of lowering's rules, and the names by which they are switched off.
#include "backends/cuda/lowering.hpp"

#include <algorithm>

#include "backends/cuda/rules/rules.hpp"
#include "ops/transformer/attend.hpp"
#include "passes/passes.hpp"
#include "passes/rewrites/rules.hpp"

namespace planish::cuda {
namespace {

constexpr std::string_view kAttention = "cuda-attention", kProducts = "cuda-products", kInt8 = "cuda-int8",
                           kConvolution = "cuda-convolution", kPooling = "cuda-pooling",
                           kChannelsLast = "cuda-channels-last", kPaddedStem = "cuda-padded-stem",
                           kNorms = "cuda-norms", kEpilogues = "cuda-epilogues",
                           kPackedHeads = "cuda-packed-heads", kElementwise = "cuda-elementwise",
                           kCacheAppend = "cuda-cache-append", kCompiledEngines = "cuda-compiled-engines";

/// With sizes that vary, each new one would cost another compilation.
Ids allow_compiled_engine(Builder& builder, const Node& node) {
  const auto is_fixed = [&](ValueId id) { return id == kNoValue || builder.fact(id).is_concrete(); };
  if (!std::ranges::all_of(node.inputs, is_fixed)) return {};
  if (const auto attention = ops::kAttention.match(&node))
    return attention->has_key_ranges() ? Ids() : ops::kFixedAttention.emit(builder, *attention);
  std::optional<LayerParams> layer = weighted_layer(&node);
  if (!layer) return {};
  layer->may_compile = true;
  return (layer->window ? ops::kConv : ops::kMatMul).emit_again(builder, node, *layer);
}

}  // namespace

std::vector<std::string> lowering_switches() {
  const auto names = {kAttention,    kProducts,    kInt8,           kConvolution, kPooling,
                      kChannelsLast, kPaddedStem,  kNorms,          kEpilogues,   kPackedHeads,
                      kCacheAppend,  kElementwise, kCompiledEngines};
  return {names.begin(), names.end()};
}

void lower_graph(Graph& graph, const LowerOptions& options) {
  const auto is_on = [&](std::string_view name) { return std::ranges::count(options.disabled, name) == 0; };
  const auto apply = [&](std::string_view name, const auto& rule) {
    if (is_on(name)) rewrite(graph, [&](Builder& builder, const Node& node) { return rule(builder, node); });
  };
  // Simplifying again lets all layers share one mask.
  if (rewrite(graph, is_on(kAttention) ? spell_unfused_attention : spell_attend))
    optimise(graph, options.disabled);
  apply(kAttention, fuse_attention);
  apply(kAttention, [](Builder& builder, const Node& node) {
    return absorb_transposes(builder, node, ops::kAttention, false);
  });
  apply(kAttention,
        [](Builder& builder, const Node& node) { return share_heads(builder, node, ops::kAttention); });
  apply(kProducts, lower_matmul_or_gemm);
  apply(kInt8, spell_out_dynamic_quantize);
  apply(kInt8, lower_quantised);
  // Layers that read the same uint8 codes have each made them signed.
  apply(kInt8, duplicate_merger());
  rewrite(graph, spell_out_batch_norm);
  ChannelsLast layout;
  rewrite(graph, [&](Builder& builder, const Node& node) {
    Ids results = is_on(kConvolution) ? lower_convolution(builder, node, layout) : Ids();
    if (results.empty() && is_on(kPooling)) results = lower_pool(builder, node, layout);
    return results.empty() && is_on(kChannelsLast) ? layout.carry(builder, node) : results;
  });
  apply(kChannelsLast, transpose_as_view);
  rewrite(graph, lower_row_norm);

  apply_precision(graph, options.precision);
  apply(kPaddedStem, pad_stem);
  apply(kNorms, fuse_into_norm);
  apply(kEpilogues, fuse_epilogue);
  apply(kEpilogues, fuse_integer_epilogue);
  apply(kNorms, fuse_shared_sum);
  if (is_on(kPackedHeads)) merge_head_projections(graph);
  apply(kPackedHeads, read_heads_in_place);
  apply(kPackedHeads,
        [](Builder& builder, const Node& node) { return read_packed_heads(builder, node, ops::kAttention); });
  apply(kCacheAppend, fuse_cache_append);
  apply(kElementwise, fuse_chain);
  apply(kElementwise, read_past_casts);
  apply(kCompiledEngines, allow_compiled_engine);
  edit_subgraphs(graph, [&](Graph& subgraph) { lower_graph(subgraph, options); });
}

}  // namespace planish::cuda
