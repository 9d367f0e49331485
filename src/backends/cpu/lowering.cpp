#include "backends/cpu/lowering.hpp"

#include <algorithm>

#include "backends/cpu/conv/layout_choice.hpp"
#include "backends/cpu/gemm/micro_kernel.hpp"
#include "backends/cpu/gemm/pairing.hpp"
#include "backends/cpu/gemm/precision.hpp"
#include "ops/deferred.hpp"
#include "ops/evaluate.hpp"
#include "ops/transformer/attend.hpp"
#include "passes/analysis/decisions.hpp"
#include "passes/analysis/queries.hpp"
#include "passes/analysis/typical_shapes.hpp"
#include "passes/passes.hpp"
#include "passes/rewrites/float16.hpp"

namespace planish::cpu {
namespace {

struct PackingRule {
  std::string_view name;
  Ids (*rule)(Builder&, const Node&, Packing&);
};

Ids carry_layout(Builder& builder, const Node& node, Packing& packing) {
  return packing.layout.carry(builder, node);
}

constexpr auto kPackingRules = std::to_array<PackingRule>({
    {"cpu-integer-products", lower_int8_layer},
    {"cpu-convolution", lower_convolution},
    {"cpu-transposed-convolution", lower_transposed_convolution},
    {"cpu-depth-to-space", lower_depth_to_space},
    {"cpu-pooling", lower_pool},
    {"cpu-regions", lower_roi_align},
    {"cpu-dense", lower_matmul},
    {"cpu-block-dense", lower_block_matmul},
    {"cpu-grouped-dense", lower_grouped_matmul},
    {"cpu-recurrence", lower_recurrence},
    {"cpu-channels-last", carry_layout},
});

struct Fusion {
  std::string_view name;
  Ids (*rule)(Builder&, const Node&);
};

constexpr std::string_view kWinograd = "winograd";
constexpr std::string_view kPlanar = "cpu-planar";
constexpr std::string_view kPairs = "cpu-pairs";
constexpr std::string_view kPadding = "cpu-padding";
constexpr std::string_view kKeyRanges = "cpu-key-ranges";
constexpr std::string_view kBf16Activations = "cpu-bf16-activations";
constexpr std::string_view kSqueezeExcite = "cpu-squeeze-excite";
// Before packing, which would take a MatMul with constant keys or values for a dense layer.
constexpr Fusion kAttention{"cpu-attention", fuse_attention};

// Last, since the fusions before it look for reductions as the model has them.
constexpr Fusion kReducedAxes{"cpu-reduced-axes", gather_reduced_axes};

constexpr auto kLayerFusions = std::to_array<Fusion>({
    {"cpu-strided-operands", absorb_transposes},
    {"cpu-integer-scales", fuse_integer_scale},
    {"cpu-shared-heads", share_heads},
    {"cpu-epilogues", fuse_epilogue},
    {"cpu-bytes", fuse_quantisation},
    {kSqueezeExcite, fuse_gates},
    {"cpu-bottlenecks", fuse_bottleneck},
    {"cpu-int8-bottlenecks", fuse_int8_bottleneck},
    {"cpu-skip-zeros", skip_zeros},
});

// After the search for padding, which has to see elementwise nodes one by one.
constexpr auto kChainFusions = std::to_array<Fusion>({
    {"cpu-joined-rows", join_rows},
    {"cpu-spellings", spell_out},
    {"cpu-elementwise", fuse_elementwise},
    {"cpu-cache-append", fuse_cache_append},
    {"cpu-packed-heads", read_packed_heads},
});

bool is_on(const LowerOptions& options, std::string_view name) {
  return std::ranges::count(options.disabled, name) == 0;
}

void pack_weights(Graph& graph, const LowerOptions& options, bool is_subgraph) {
  Packing packing(graph, options, is_subgraph);
  rewrite(graph, [&](Builder& builder, const Node& node) {
    Ids results;
    for (const auto& [name, rule] : kPackingRules) {
      if (results.empty() && is_on(options, name)) results = rule(builder, node, packing);
    }
    return results;
  });
}

void fuse(Graph& graph, std::span<const Fusion> fusions, const LowerOptions& options) {
  for (const auto& [name, rule] : fusions) {
    if (is_on(options, name)) rewrite(graph, rule);
  }
}

void lower(Graph& graph, LowerOptions options, bool is_subgraph, bool had_float16) {
  rewrite(graph, is_on(options, kAttention.name) ? spell_unfused_attention : spell_attend);
  if (is_on(options, kAttention.name)) rewrite(graph, kAttention.rule);
  pack_weights(graph, options, is_subgraph);
  fuse(graph, kLayerFusions, options);
  if (is_on(options, kPadding)) skip_padding(graph);
  if (is_on(options, kKeyRanges)) find_key_ranges(graph);
  fuse(graph, kChainFusions, options);
  if (is_on(options, kSqueezeExcite)) fuse_row_means(graph);
  if (is_on(options, kReducedAxes.name)) rewrite(graph, kReducedAxes.rule);
  narrow_weights(graph, options, had_float16);
  options.typical_inputs.clear();
  edit_subgraphs(graph, [&](Graph& subgraph) { lower(subgraph, options, true, had_float16); });
  if (options.precision.uses(Precision::bf16) && is_on(options, kBf16Activations))
    keep_bf16_activations(graph);
}

}  // namespace

Packing::Packing(const Graph& graph, const LowerOptions& given_options, bool is_subgraph)
    : options(given_options),
      must_be_exact(feeds_decision(graph, is_subgraph)),
      allows_winograd(is_on(options, kWinograd)),
      allows_pairing(is_on(options, kPairs)),
      target(machine::target_named(options.target)),
      store(graph) {
  const auto slides_window = [](const Node& node) {
    return is_any_of(node, {"Conv", "ConvInteger", "QLinearConv", "MaxPool", "AveragePool"});
  };
  if (std::ranges::none_of(graph.nodes, slides_window)) return;
  typical_shapes = typical_shapes_of(graph, options.typical_inputs);
  if (is_on(options, kPlanar)) is_wanted_channels_last = wanted_channels_last(graph);
}

PackedWeights Packing::layer_weights(Builder& builder, ValueId panels, int64_t taps, int64_t channels,
                                     int64_t columns, Precision precision, ValueId source) const {
  PackedWeights weights = fp32_weights(panels, channels, columns);
  weights.awaits_rounding = rounds_rows(precision);
  if (!allows_pairing || weights.awaits_rounding || target.pairs.period == 0 || !may_be_inexact(source))
    return weights;
  if (const Tensor table = pairing_table(target.pairs, *builder.constant(panels), taps, channels, columns))
    weights.pairing = builder.add_constant(table);
  return weights;
}

std::vector<std::string> lowering_switches() {
  std::vector<std::string> names{std::string(kWinograd),       std::string(kPlanar),
                                 std::string(kAttention.name), std::string(kReducedAxes.name),
                                 std::string(kPadding),        std::string(kPairs),
                                 std::string(kKeyRanges),      std::string(kBf16Activations)};
  for (const PackingRule& entry : kPackingRules) names.emplace_back(entry.name);
  for (const Fusion& entry : kLayerFusions) names.emplace_back(entry.name);
  for (const Fusion& entry : kChainFusions) names.emplace_back(entry.name);
  return names;
}

void lower_graph(Graph& graph, const LowerOptions& options) {
  const bool had_float16 = widen_float16(graph);
  // Most passes leave 16-bit arithmetic alone, since each step of it rounds.
  if (had_float16) optimise(graph, options.disabled);
  // Our own operators would read such an input as floats, whatever it turned out to hold.
  const auto is_untyped = [&](ValueId id) { return graph.fact(id).dtype == DType::undefined; };
  if (std::ranges::any_of(graph.inputs, is_untyped) || has_untyped_deferred_output(graph)) return;
  LowerOptions attainable = options;
  attainable.precision = attainable_precision(options);
  lower(graph, std::move(attainable), false, had_float16);
}

PackedWeights fp32_weights(ValueId panels, int64_t channels, int64_t columns) {
  return {std::string(kFp32Format.name), panels, channels, columns};
}

const Tensor* float_weights(const Builder& builder, ValueId id) {
  const Tensor* const tensor = builder.constant(id);
  return tensor != nullptr && tensor->dtype() == DType::float32 && tensor->size() > 0 ? tensor : nullptr;
}

}  // namespace planish::cpu
