// Micro-kernels that round the data to bfloat16 too. Each 32-bit word of the weights holds two neighbours in
// depth, as the processor's dot product takes them: [panels, pairs of rows, kPanel].
#include <atomic>

#include "backends/cpu/gemm/kernels/narrow.hpp"
#include "backends/cpu/gemm/micro_kernel.hpp"
#include "base/log.hpp"

namespace planish::cpu {
namespace {

bool suits_packed_bf16(const FormatRequest& request) {
  return request.precision == Precision::bf16 && request.use == GemmUse::layer;
}

int64_t bf16_panel_words(int64_t depth) {
  return ceil_div(depth, 2) * kPanel;
}

void pack_bf16_panel(const float* panel, int64_t depth, int32_t* out) {
  bf16_kernels().pack_panel(panel, depth, out);
}

constexpr WeightFormat kPackedBf16Format{.name = "packed bf16",
                                         .suits = suits_packed_bf16,
                                         .pack = pack_by_panels<bf16_panel_words, pack_bf16_panel>,
                                         .precision = Precision::bf16,
                                         .panel_words = bf16_panel_words,
                                         .pack_panel = pack_bf16_panel};

class PackedBf16Kernel final : public BoundKernel {
 public:
  PackedBf16Kernel(const GemmProblem& problem, Bf16Kernels::Multiply Bf16Kernels::* kernel)
      : weights_(problem.weights.values),
        depth_(problem.taps * problem.depth),
        keeps_rows_(problem.has_rows_in_common()),
        multiply_(bf16_kernels().*kernel) {
    static std::atomic_flag has_warned;
    if (bf16_kernels().dot == nullptr && !has_warned.test_and_set()) {
      log_message(
          Severity::warning,
          "this processor has no bf16 dot product, so an engine's bf16 values are multiplied in fp32");
    }
  }

  std::string describe(std::string_view step) const override { return text("bf16 {}", step); }

  bool keeps_rows() const override { return keeps_rows_; }

  void reserve(int64_t rows, size_t& own_bytes, size_t& /*shared_bytes*/) override {
    rounded_ = ScratchArray<uint16_t>(
        own_bytes, (rows + kTileRows) * std::min(round_up(depth_, 2), kBf16DepthBlock) + kPanel);
  }

  void multiply(const Frame& frame, GemmBlock& block, std::byte* scratch) const override {
    const int64_t depth = block.gemm.taps * block.gemm.depth, pairs = ceil_div(depth, 2);
    const Parts slices(depth, ceil_div(depth, kBf16DepthBlock), 2);
    for (int64_t index = 0; index < slices.count(); ++index) {
      const Range slice = slices[index];
      if (!block.repeats_rows || slices.count() > 1) lay_out_rows(block, slice, rounded_.in(scratch));
      multiply_(slice_of(block.gemm, slice.first == 0, slice.end() == depth),
                {.a = reinterpret_cast<const uint32_t*>(rounded_.in(scratch)),
                 .b = frame.input<uint32_t>(weights_, block.column * pairs + slice.first / 2 * kPanel),
                 .panel_stride = pairs * kPanel,
                 .count = ceil_div(slice.count, 2),
                 .c = block.bf16_c,
                 .residual = block.bf16_residual});
    }
  }

 private:
  /// Pads each row to whole pairs, and the rows to whole tiles.
  static void lay_out_rows(const GemmBlock& block, Range slice, uint16_t* out) {
    const Gemm& gemm = block.gemm;
    if (gemm.a != nullptr || gemm.indirection != nullptr) {
      bf16_kernels().round_rows(
          {gemm.m, gemm.depth, gemm.a, gemm.a_stride, gemm.indirection, slice.first, slice.count, out});
    } else {
      bf16_kernels().copy_rows({gemm.m, gemm.depth, block.bf16_a, gemm.a_stride, block.bf16_indirection,
                                slice.first, slice.count, out});
    }
    const int64_t length = round_up(slice.count, 2);
    if (gemm.m % kTileRows > 1)
      std::fill_n(out + gemm.m * length, (kTileRows - gemm.m % kTileRows) * length, 0);
  }

  InputRef weights_;
  int64_t depth_;
  bool keeps_rows_;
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
