// Micro-kernels that round the data to bfloat16 too. Each 32-bit word of the weights holds two neighbours in
// depth, as the processor's dot product takes them: [panels, pairs of rows, kPanel].
#include <atomic>

#include "backends/cpu/gemm/kernels/narrow.hpp"
#include "backends/cpu/gemm/micro_kernel.hpp"
#include "base/log.hpp"

namespace planish::cpu {
namespace {

// As many bytes of a panel as the float32 kernel takes at once.
constexpr int64_t kPairDepth = 2 * kDepthBlock;

bool suits_packed_bf16(const FormatRequest& request) {
  return request.precision == Precision::bf16 && request.use == GemmUse::layer;
}

Tensor pack_pairs(WeightStore& store, const Tensor& weights) {
  const int64_t rows = weights.dim(1);
  Tensor pairs = store.allocate({weights.dim(0), ceil_div(rows, 2), kPanel}, DType::uint32);
  const auto narrow = float16_kernels().bfloat16.narrow;
  uint32_t* out = pairs.data<uint32_t>();
  for (int64_t panel = 0; panel < weights.dim(0); ++panel) {
    for (int64_t row = 0; row < rows; row += 2) {
      std::array<uint16_t, 2 * kPanel> rounded{};
      narrow(weights.data<float>() + (panel * rows + row) * kPanel, rounded.data(),
             std::min<int64_t>(2, rows - row) * kPanel);
      for (size_t i = 0; i < kPanel; ++i) *out++ = rounded[i] | uint32_t{rounded[kPanel + i]} << 16;
    }
  }
  return pairs;
}

constexpr WeightFormat kPackedBf16Format{"packed bf16", suits_packed_bf16, pack_pairs};

class PackedBf16Kernel final : public BoundKernel {
 public:
  PackedBf16Kernel(const GemmProblem& problem, Bf16Kernels::Multiply Bf16Kernels::* kernel)
      : weights_(problem.weights.values),
        depth_(problem.taps * problem.depth),
        multiply_(bf16_kernels().*kernel) {
    static std::atomic_flag has_warned;
    if (bf16_kernels().dot == nullptr && !has_warned.test_and_set()) {
      log_message(
          Severity::warning,
          "this processor has no bf16 dot product, so an engine's bf16 values are multiplied in fp32");
    }
  }

  std::string describe(std::string_view step) const override { return text("bf16 {}", step); }

  void reserve(int64_t rows, size_t& own_bytes, size_t& /*shared_bytes*/) override {
    rounded_ =
        ScratchArray<uint16_t>(own_bytes, (rows + kTileRows) * std::min(round_up(depth_, 2), kPairDepth));
  }

  void multiply(const Frame& frame, GemmBlock& block, std::byte* scratch) const override {
    const int64_t pairs = ceil_div(depth_, 2);
    const Parts slices(depth_, ceil_div(depth_, kPairDepth), 2);
    for (int64_t index = 0; index < slices.count(); ++index) {
      const Range slice = slices[index];
      round_rows(block.gemm, slice, rounded_.in(scratch));
      multiply_(slice_of(block.gemm, slice.first == 0, slice.end() == depth_),
                {.a = reinterpret_cast<const uint32_t*>(rounded_.in(scratch)),
                 .b = frame.input<uint32_t>(weights_, block.column * pairs + slice.first / 2 * kPanel),
                 .panel_stride = pairs * kPanel,
                 .count = ceil_div(slice.count, 2)});
    }
  }

 private:
  /// Pads each row to whole pairs, and the rows to whole tiles.
  static void round_rows(const Gemm& gemm, Range slice, uint16_t* out) {
    const auto narrow = float16_kernels().bfloat16.narrow;
    const int64_t length = round_up(slice.count, 2);
    for (int64_t row = 0; row < gemm.m; ++row, out += length) {
      out[length - 1] = 0;
      for (int64_t tap = slice.first / gemm.depth; tap * gemm.depth < slice.end(); ++tap) {
        const float* const values =
            gemm.indirection != nullptr ? gemm.indirection[tap * gemm.m + row] : gemm.a + row * gemm.a_stride;
        const int64_t first = std::max(slice.first, tap * gemm.depth);
        narrow(values + (first - tap * gemm.depth), out + (first - slice.first),
               std::min(slice.end(), (tap + 1) * gemm.depth) - first);
      }
    }
    if (gemm.m % kTileRows > 1) std::fill_n(out, (kTileRows - gemm.m % kTileRows) * length, 0);
  }

  InputRef weights_;
  int64_t depth_;
  Bf16Kernels::Multiply multiply_;
  ScratchArray<uint16_t> rounded_;
};

}  // namespace

MicroKernels packed_bf16_micro_kernels() {
  return {{.name = "packed bf16, BFMMLA",
           .format = &kPackedBf16Format,
           .bind = bind_kernel<PackedBf16Kernel, &Bf16Kernels::matrix>,
           .suits = fills_matrix_tiles,
           .is_supported = bf16_kernels().matrix != nullptr,
           .multiply_adds_per_cycle = machine::kPairMultiplyAddsPerCycle},
          {.name = "packed bf16, dot product",
           .format = &kPackedBf16Format,
           .bind = bind_kernel<PackedBf16Kernel, &Bf16Kernels::dot>,
           .is_supported = bf16_kernels().dot != nullptr,
           .multiply_adds_per_cycle = machine::kPairMultiplyAddsPerCycle},
          {.name = "packed bf16, emulated",
           .format = &kPackedBf16Format,
           .bind = bind_kernel<PackedBf16Kernel, &Bf16Kernels::emulated>}};
}

}  // namespace planish::cpu
