#include "backends/cpu/lowering/precision.hpp"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <cstring>

#include "backends/cpu/backend.hpp"
#include "backends/cpu/steps/steps.hpp"
#include "backends/cpu/steps/weights.hpp"
#include "base/log.hpp"
#include "ops/spelling.hpp"

namespace planish::cpu {
namespace {

constexpr float kLargestFloat16 = 65504;
// Weights that are all smaller than this would be left with few bits, as denormal numbers.
constexpr float kLeastFloat16Peak = 0x1p-12F;
// A smaller table is not worth a Cast, and may well hold positions or sizes.
constexpr int64_t kLeastTable = 1 << 16;

/// Whether every value, perhaps rounded, is at home in float16.
bool fits_float16(const Tensor& weights) {
  float peak = 0;
  for (const float value : weights.values<float>()) peak = std::max(peak, std::abs(value));
  return peak <= kLargestFloat16 && peak >= kLeastFloat16Peak;
}

bool is_exact_in(DType dtype, const Tensor& weights) {
  constexpr int64_t kPiece = 1024;
  std::array<uint16_t, kPiece> halves;
  std::array<float, kPiece> floats;
  for (int64_t done = 0; done < weights.size(); done += kPiece) {
    const int64_t count = std::min(kPiece, weights.size() - done);
    half_format(dtype)->narrow(weights.data<float>() + done, halves.data(), count);
    half_format(dtype)->widen(halves.data(), floats.data(), count);
    if (!std::equal(floats.begin(), floats.begin() + count, weights.data<float>() + done)) return false;
  }
  return true;
}

/// From [panels, rows, kPanel].
Tensor paired(WeightStore& store, const Tensor& weights) {
  const int64_t rows = weights.dim(1);
  Tensor pairs = store.allocate({weights.dim(0), ceil_div(rows, 2), kPanel}, kPairType);
  const auto narrow = half_kernels().bfloat16.narrow;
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
  Narrower(const Graph& graph, const LowerOptions& options, bool had_halves)
      : options_(options), had_halves_(had_halves), store_(graph) {}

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
  bool asks_for(std::string_view precision, const Node& node) const {
    return options_.precision == precision && !stays_fp32(node, options_);
  }

  DType format_for(const Node& node, const Tensor& weights) const {
    const ConvMethod method =
        node.is(ops::kConv) ? static_cast<ConvMethod>(node.attrs.get_int("method")) : ConvMethod::indirect;
    const bool is_product = node.is(ops::kDense) || (node.is(ops::kConv) && method == ConvMethod::indirect);
    if (node.is(ops::kDepthwise)) return DType::float32;
    if (is_product && asks_for("bf16", node)) return kPairType;
    for (const DType dtype : {DType::bfloat16, DType::float16}) {
      if (had_halves_ && is_exact_in(dtype, weights)) return dtype;
    }
    // Tiles of six points cancel the inputs that an output does not read, and rounded weights would not.
    if (method == ConvMethod::winograd4 || method == ConvMethod::winograd_line) return DType::float32;
    return asks_for("fp16", node) && fits_float16(weights) ? DType::float16 : DType::float32;
  }

  ValueId stored_as(Builder& builder, ValueId id, DType dtype) {
    const auto [place, is_new] = stored_.try_emplace({id, dtype});
    if (!is_new) return place->second;
    const Tensor& weights = *builder.constant(id);
    if (dtype == kPairType) return place->second = builder.add_constant(paired(store_, weights));
    Tensor result = store_.allocate(weights.shape(), dtype);
    if (const HalfFormat* const format = half_format(dtype)) {
      format->narrow(weights.data<float>(), static_cast<uint16_t*>(result.raw()), weights.size());
    } else {
      std::memcpy(result.raw(), weights.raw(), weights.byte_size());
    }
    return place->second = builder.add_constant(result);
  }

  Ids narrow_table(Builder& builder, const Node& gather) {
    const Tensor* const table = float_weights(builder, gather.inputs[0]);
    if (table == nullptr || table->rank() != 2 || table->size() < kLeastTable || !asks_for("fp16", gather) ||
        !fits_float16(*table))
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
  return pair_kernels().has_dot_product || (wish != nullptr && std::string_view(wish) == "1");
}

std::string attainable_precision(const LowerOptions& options) {
  if (options.precision != "bf16") return options.precision;
  const bool is_native = options.target.empty() || options.target == backend().native_target();
  if (is_native ? runs_bf16() : options.target == "avx512" || options.target == "neon") return "bf16";
  log_message(Severity::warning, "{} has no bf16 dot product; using fp32",
              is_native ? "this processor" : text("the target {}", options.target));
  return "fp32";
}

bool stays_fp32(const Node& node, const LowerOptions& options) {
  const auto is_named = [&](const std::shared_ptr<const Origin>& origin) {
    return origin && std::ranges::count(options.keep_fp32, origin->name) > 0;
  };
  return is_named(node.origin) || std::ranges::any_of(node.absorbed, is_named);
}

void narrow_weights(Graph& graph, const LowerOptions& options, bool had_halves) {
  if (options.precision == "fp32" && !had_halves) return;
  Narrower narrower(graph, options, had_halves);
  rewrite(graph, [&](Builder& builder, const Node& node) { return narrower(builder, node); });
}

}  // namespace planish::cpu
