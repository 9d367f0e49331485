#include "backends/cpu/gemm/precision.hpp"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <cstring>

#include "backends/cpu/backend.hpp"
#include "backends/cpu/gemm/kernels/narrow.hpp"
#include "backends/cpu/gemm/micro_kernels/float16.hpp"
#include "backends/cpu/gemm/smoothing.hpp"
#include "backends/cpu/steps.hpp"
#include "base/log.hpp"
#include "ops/support/spelling.hpp"

namespace planish::cpu {
namespace {

// A smaller table is not worth a Cast, and may well hold positions or sizes.
constexpr int64_t kMinTable = 1 << 16;

GemmUse use_of(const GemmParams& params) {
  if (params.method() == ConvMethod::indirect) return GemmUse::layer;
  return params.method() == ConvMethod::winograd2 ? GemmUse::inner : GemmUse::cancelling;
}

/// A rule that packs float32 weights again, in the format that suits each layer's precision. It also gives
/// attention its own.
class Repacker {
 public:
  Repacker(const Graph& graph, const PrecisionPlan& plan, bool had_float16)
      : plan_(plan), had_float16_(had_float16), store_(graph) {}

  Ids operator()(Builder& builder, const Node& node) {
    if (node.is("Gather")) return narrow_table(builder, node);
    if (const auto gemm = ops::kGemm.match(&node)) return repack(builder, node, *gemm, use_of(*gemm));
    if (const auto grouped = ops::kGroupedGemm.match(&node))
      return repack(builder, node, *grouped, GemmUse::inner);
    if (const auto layer = ops::kRecurrence.match(&node))
      return repack(builder, node, *layer, GemmUse::inner);
    if (auto attention = ops::kAttention.match(&node)) {
      attention->precision = run_time_format(plan_.of(node)).precision;
      return ops::kAttention.emit_again(builder, node, *attention);
    }
    if (!node.is(ops::kDepthwise)) return {};
    // What stays float32 moves too, so that the memory of the first packing can be freed.
    Ids inputs = node.inputs;
    for (ValueId& id : std::span(inputs).subspan(1)) {
      if (float_weights(builder, id) != nullptr && builder.rank(id) >= 2)
        id = stored_as(builder, id, kFp32Format);
    }
    return builder.copy(node, inputs);
  }

 private:
  template <class Params>
  Ids repack(Builder& builder, Node node, Params params, GemmUse use) {
    PackedWeights& weights = params.weights;
    if (weights.format != kFp32Format.name) return {};
    const WeightFormat& format =
        choose_format({*builder.constant(weights.values.id), plan_.of(node), had_float16_, use});
    weights.format = format.name;
    if (format.name != kFp32Format.name) weights.pairing = {};
    Tensor own_panels;
    if constexpr (std::is_same_v<Params, GemmParams>) {
      if (format.rounded_bits == 8) own_panels = smooth(builder, node, params);
    }
    weights.values = own_panels ? builder.add_constant(packed_as(format, own_panels))
                                : stored_as(builder, weights.values.id, format);
    set_params(node, params);
    return builder.copy(node, node.inputs);
  }

  /// Returns the panels to use in place of the layer's, if any.
  Tensor smooth(Builder& builder, const Node& node, GemmParams& params) const {
    const LayerPlan* const layer = plan_.layer_of(node);
    if (layer == nullptr || params.groups() > 1) return {};
    const std::optional<Smoothed> result =
        smoothed(*builder.constant(params.weights.values.id), builder.constant(params.post_ops.bias.id),
                 params.weights.columns, *layer, params.convolution);
    if (!result) return {};
    params.weights.smoothing = builder.add_constant(result->terms);
    params.post_ops.bias = builder.add_constant(result->bias);
    return result->panels;
  }

  /// Layers that share weights go on sharing them.
  ValueId stored_as(Builder& builder, ValueId id, const WeightFormat& format) {
    const auto [place, is_new] = stored_.try_emplace({id, format.name});
    if (!is_new) return place->second;
    return place->second = builder.add_constant(packed_as(format, *builder.constant(id)));
  }

  Tensor packed_as(const WeightFormat& format, const Tensor& weights) {
    if (format.pack != nullptr) return format.pack(store_, weights);
    Tensor copy = store_.allocate(weights.shape());
    std::memcpy(copy.raw(), weights.raw(), weights.byte_size());
    return copy;
  }

  Ids narrow_table(Builder& builder, const Node& gather) {
    static constexpr WeightFormat kTableFormat{
        "float16 table", nullptr,
        [](WeightStore& store, const Tensor& table) { return narrowed(store, table, DType::float16); }};
    const Tensor* const table = float_weights(builder, gather.inputs[0]);
    if (table == nullptr || table->rank() != 2 || table->size() < kMinTable ||
        plan_.of(gather) != Precision::fp16 || !fits_float16(*table))
      return {};
    const Ids rows =
        builder.copy(gather, {stored_as(builder, gather.inputs[0], kTableFormat), gather.inputs[1]});
    return {widened(builder, rows.front())};
  }

  const PrecisionPlan& plan_;
  bool had_float16_;
  WeightStore store_;
  std::map<std::pair<ValueId, std::string_view>, ValueId> stored_;
};

}  // namespace

bool runs_bf16() {
  const char* const wish = std::getenv("PLANISH_EMULATE_BF16");
  return bf16_kernels().dot != nullptr || (wish != nullptr && std::string_view(wish) == "1");
}

PrecisionPlan attainable_precision(const LowerOptions& options) {
  PrecisionPlan plan = options.precision;
  const bool is_native = options.target.empty() || options.target == backend().native_target();
  if (!plan.uses(Precision::bf16) ||
      (is_native ? runs_bf16() : machine::target_named(options.target).expects_bf16_dot))
    return plan;
  log_message(Severity::warning, "{} has no bf16 dot product; using fp32",
              is_native ? "this processor" : text("the target {}", options.target));
  plan.withdraw(Precision::bf16);
  return plan;
}

void narrow_weights(Graph& graph, const LowerOptions& options, bool had_float16) {
  constexpr std::array kNarrow{Precision::int16, Precision::fp16, Precision::bf16, Precision::int8};
  if (!had_float16 &&
      std::ranges::none_of(kNarrow, [&](Precision each) { return options.precision.uses(each); }))
    return;
  Repacker repacker(graph, options.precision, had_float16);
  rewrite(graph, [&](Builder& builder, const Node& node) { return repacker(builder, node); });
}

}  // namespace planish::cpu
