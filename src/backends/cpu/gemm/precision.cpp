#include "backends/cpu/gemm/precision.hpp"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <cstring>

#include "backends/cpu/backend.hpp"
#include "backends/cpu/gemm/weights.hpp"
#include "backends/cpu/steps.hpp"
#include "base/log.hpp"
#include "ops/support/spelling.hpp"

namespace planish::cpu {
namespace {

constexpr float kLargestFloat16 = 65504;
// Weights that are all smaller than this would be left with few bits, as denormal numbers.
constexpr float kMinFloat16Peak = 0x1p-12F;
// A smaller table is not worth a Cast, and may well hold positions or sizes.
constexpr int64_t kMinTable = 1 << 16;

/// Whether every value, perhaps rounded, is at home in float16.
bool fits_float16(const Tensor& weights) {
  float peak = 0;
  for (const float value : weights.values<float>()) peak = std::max(peak, std::abs(value));
  return peak <= kLargestFloat16 && peak >= kMinFloat16Peak;
}

bool is_exact_in(DType dtype, const Tensor& weights) {
  constexpr int64_t kPiece = 1024;
  std::array<uint16_t, kPiece> halves;
  std::array<float, kPiece> floats;
  for (int64_t done = 0; done < weights.size(); done += kPiece) {
    const int64_t count = std::min(kPiece, weights.size() - done);
    float16_format(dtype)->narrow(weights.data<float>() + done, halves.data(), count);
    float16_format(dtype)->widen(halves.data(), floats.data(), count);
    if (!std::equal(floats.begin(), floats.begin() + count, weights.data<float>() + done)) return false;
  }
  return true;
}

/// From [panels, rows, kPanel].
Tensor paired(WeightStore& store, const Tensor& weights) {
  const int64_t rows = weights.dim(1);
  Tensor pairs = store.allocate({weights.dim(0), ceil_div(rows, 2), kPanel}, kPairType);
  const auto narrow = float16_kernels().bfloat16.narrow;
  uint32_t* out = pairs.data<uint32_t>();
  for (int64_t panel = 0; panel < weights.dim(0); ++panel) {
    for (int64_t row = 0; row < rows; row += 2) {
      std::array<uint16_t, 2 * kPanel> halves{};
      narrow(weights.data<float>() + (panel * rows + row) * kPanel, halves.data(),
             std::min<int64_t>(2, rows - row) * kPanel);
      for (size_t i = 0; i < kPanel; ++i) *out++ = halves[i] | uint32_t{halves[kPanel + i]} << 16;
    }
  }
  return pairs;
}

class Narrower {
 public:
  Narrower(const Graph& graph, const LowerOptions& options, bool had_float16)
      : options_(options), had_halves_(had_float16), store_(graph) {}

  Ids operator()(Builder& builder, const Node& node) {
    if (node.is("Gather")) return narrow_table(builder, node);
    if (!node.is(ops::kDense) && !node.is(ops::kConv) && !node.is(ops::kDepthwise) &&
        !node.is(ops::kRecurrence) && !node.is(ops::kGroupedDense))
      return {};
    Node twin = node;
    for (size_t i = 1; i < node.inputs.size(); ++i) {
      const Tensor* const weights = float_weights(builder, node.inputs[i]);
      if (weights == nullptr || weights->rank() < 2) continue;
      // What stays float32 moves too, so that the blocks of the old store are let go.
      const DType dtype = i == 1 ? format_for(node, *weights) : DType::float32;
      twin.inputs[i] = stored_as(builder, node.inputs[i], dtype);
      if (dtype == kPairType) twin.attrs.set({"K", weights->dim(1)});
    }
    return twin.inputs == node.inputs ? Ids() : builder.copy(twin, twin.inputs);
  }

 private:
  bool asks_for(Precision precision, const Node& node) const {
    return options_.precision.of(node) == precision;
  }

  DType format_for(const Node& node, const Tensor& weights) const {
    const ConvMethod method =
        node.is(ops::kConv) ? static_cast<ConvMethod>(node.attrs.get_int("method")) : ConvMethod::indirect;
    const bool is_product = node.is(ops::kDense) || (node.is(ops::kConv) && method == ConvMethod::indirect);
    if (node.is(ops::kDepthwise)) return DType::float32;
    if (is_product && asks_for(Precision::bf16, node)) return kPairType;
    for (const DType dtype : {DType::bfloat16, DType::float16}) {
      if (had_halves_ && is_exact_in(dtype, weights)) return dtype;
    }
    // Tiles of six points cancel the inputs that an output does not read, and rounded weights would not.
    if (method == ConvMethod::winograd4 || method == ConvMethod::winograd_1d) return DType::float32;
    return asks_for(Precision::fp16, node) && fits_float16(weights) ? DType::float16 : DType::float32;
  }

  ValueId stored_as(Builder& builder, ValueId id, DType dtype) {
    const auto [place, is_new] = stored_.try_emplace({id, dtype});
    if (!is_new) return place->second;
    const Tensor& weights = *builder.constant(id);
    if (dtype == kPairType) return place->second = builder.add_constant(paired(store_, weights));
    Tensor result = store_.allocate(weights.shape(), dtype);
    if (const Float16Format* const format = float16_format(dtype)) {
      format->narrow(weights.data<float>(), static_cast<uint16_t*>(result.raw()), weights.size());
    } else {
      std::memcpy(result.raw(), weights.raw(), weights.byte_size());
    }
    return place->second = builder.add_constant(result);
  }

  Ids narrow_table(Builder& builder, const Node& gather) {
    const Tensor* const table = float_weights(builder, gather.inputs[0]);
    if (table == nullptr || table->rank() != 2 || table->size() < kMinTable ||
        !asks_for(Precision::fp16, gather) || !fits_float16(*table))
      return {};
    const Ids rows =
        builder.copy(gather, {stored_as(builder, gather.inputs[0], DType::float16), gather.inputs[1]});
    return {widened(builder, rows.front())};
  }

  const LowerOptions& options_;
  bool had_halves_;
  WeightStore store_;
  std::map<std::pair<ValueId, DType>, ValueId> stored_;
};

}  // namespace

bool runs_bf16() {
  const char* const wish = std::getenv("PLANISH_EMULATE_BF16");
  return bf16_kernels().has_dot_product || (wish != nullptr && std::string_view(wish) == "1");
}

PrecisionPlan attainable_precision(const LowerOptions& options) {
  PrecisionPlan plan = options.precision;
  const bool is_native = options.target.empty() || options.target == backend().native_target();
  if (!plan.uses(Precision::bf16) ||
      (is_native ? runs_bf16() : options.target == "avx512" || options.target == "neon"))
    return plan;
  log_message(Severity::warning, "{} has no bf16 dot product; using fp32",
              is_native ? "this processor" : text("the target {}", options.target));
  plan.withdraw(Precision::bf16);
  return plan;
}

void narrow_weights(Graph& graph, const LowerOptions& options, bool had_float16) {
  if (!options.precision.uses(Precision::fp16) && !options.precision.uses(Precision::bf16) && !had_float16)
    return;
  Narrower narrower(graph, options, had_float16);
  rewrite(graph, [&](Builder& builder, const Node& node) { return narrower(builder, node); });
}

}  // namespace planish::cpu
