// Micro-kernels that round float32 data to int16 or int8 a row at a time, and multiply in integers.
#include "backends/cpu/gemm/kernels/rounded.hpp"

#include <cmath>

#include "backends/cpu/gemm/micro_kernel.hpp"
#include "backends/cpu/reduction/kernels/rows.hpp"
#include "base/os/os.hpp"

namespace planish::cpu {
namespace {

int64_t groups_of(int64_t depth, int bits) {
  return ceil_div(depth * bits, 32);
}

template <Precision kPrecision>
bool suits_rounding(const FormatRequest& request) {
  return request.precision == kPrecision && request.use == GemmUse::layer &&
         request.panels.dim(1) <= kMaxRoundedDepth &&
         std::isfinite(row_kernels().sum(request.panels.data<float>(), request.panels.size()));
}

template <int kBits>
int64_t rounded_panel_words(int64_t depth) {
  return (groups_of(depth, kBits) + kColumnTerms) * kPanel;
}

template <int kBits>
void round_panel(const float* panel, int64_t depth, int32_t* out) {
  rounded_kernels().round_panel(panel, depth, kBits, out);
}

template <Precision kPrecision, int kBits>
constexpr WeightFormat rows_format(std::string_view name) {
  return {name,
          suits_rounding<kPrecision>,
          pack_by_panels<rounded_panel_words<kBits>, round_panel<kBits>>,
          kBits,
          kPrecision,
          rounded_panel_words<kBits>,
          round_panel<kBits>};
}

constexpr WeightFormat kInt16RowsFormat = rows_format<Precision::int16, 16>("int16 rows");
constexpr WeightFormat kInt8RowsFormat = rows_format<Precision::int8, 8>("int8 rows");

class RoundedKernel final : public BoundKernel {
 public:
  RoundedKernel(const GemmProblem& problem, int bits, bool is_paired,
                Int8Gemm IntegerGemmKernels::* int8 = &IntegerGemmKernels::any)
      : weights_(problem.weights.values),
        smoothing_(problem.weights.smoothing),
        rows_(problem.rows),
        columns_(problem.weights.columns / (problem.layer != nullptr ? problem.layer->groups() : 1)),
        depth_(problem.taps * problem.depth),
        is_padded_(problem.layer != nullptr && problem.layer->live_rows),
        keeps_rows_(problem.has_rows_in_common()),
        rounding_{.bits = bits, .code_bytes = 2, .is_paired = is_paired},
        multiply_(is_paired ? rounded_kernels().multiply_in_pairs : integer_gemm_kernels().multiply_int16) {
    if (const Int8Gemm& bytes = integer_gemm_kernels().*int8; bits == 8) {
      rounding_.code_bytes = bytes.gathered_bytes;
      rounding_.offset = bytes.gathered_offset;
      multiply_ = bytes.multiply;
    }
    // An odd number of cache lines spreads the rows of a tile over the sets of the cache.
    rounding_.stride =
        (ceil_div(round_up(depth_, kPanel) * rounding_.code_bytes, kLineBytes) | 1) * kLineBytes;
  }

  std::string describe(std::string_view step) const override {
    return text("{}int{} rows {}", rounding_.is_paired ? "paired " : "", rounding_.bits, step);
  }

  bool skips_dead_rows() const override { return true; }
  bool keeps_rows() const override { return keeps_rows_; }

  /// A block's codes stay in half of the second-level cache, and its results in a quarter until their
  /// activation.
  std::optional<GemmBlocks> own_blocks(size_t threads) override {
    constexpr int64_t kRowUnit = 8, kMinOwnRows = 48, kMaxRows = 256, kTasksPerThread = 4;
    const int64_t cache = os::level2_cache_bytes(), team = static_cast<int64_t>(threads);
    // About half of a padded batch is live.
    const int64_t fitting =
        std::clamp(cache / (is_padded_ ? 1 : 2) / rounding_.stride, kMinOwnRows, kMaxRows);
    const int64_t parts = ceil_div(rows_, fitting);
    const Parts rows(rows_, rows_ >= team * kMinOwnRows ? round_up(parts, team) : parts, kRowUnit);
    const int64_t for_threads = team == 1 ? 1 : ceil_div(kTasksPerThread * team, rows.count());
    const int64_t for_cache = ceil_div(rows.longest() * columns_ * kFloatBytes, cache / 4);
    return GemmBlocks{rows, Parts(columns_, std::max(for_threads, for_cache), kRoundedChunk)};
  }

  void reserve(int64_t rows, size_t& own_bytes, size_t& /*shared_bytes*/) override {
    floats_ = ScratchArray<float>(own_bytes, depth_ + kPanel);
    codes_ = ScratchArray<std::byte>(own_bytes, round_up(rows, 4) * rounding_.stride);
    terms_ = ScratchArray<RowTerms>(own_bytes, rows);
    sums_ = ScratchArray<int32_t>(own_bytes, round_up(rows, 4) * kRoundedChunk);
  }

  void multiply(const Frame& frame, GemmBlock& block, std::byte* scratch) const override {
    const Gemm& gemm = block.gemm;
    const int64_t live =
        gemm.is_live != nullptr ? std::count(gemm.is_live, gemm.is_live + gemm.m, true) : gemm.m;
    if (live == 0) return;
    RowRounding rounding = rounding_;
    rounding.gains = frame.input(smoothing_);
    rounding.shifts = frame.input(smoothing_, depth_);
    rounding.floats = floats_.in(scratch);
    rounding.codes = codes_.in(scratch);
    rounding.terms = terms_.in(scratch);
    if (!block.repeats_rows) rounded_kernels().round_rows(gemm, rounding);

    const int64_t groups = groups_of(gemm.taps * gemm.depth, rounding.bits);
    IntegerGemm product{.m = live,
                        .groups = groups,
                        .a = rounding.codes,
                        .a_stride = rounding.stride,
                        .panel_stride = (groups + kColumnTerms) * kPanel,
                        .c = sums_.in(scratch)};
    for (int64_t column = 0; column < gemm.n; column += kRoundedChunk) {
      product.n = product.c_stride = round_up(std::min(kRoundedChunk, gemm.n - column), kPanel);
      product.b = frame.input<int32_t>(weights_, (block.column + column) * (groups + kColumnTerms));
      multiply_(product);
      rounded_kernels().finish(gemm, column, product, rounding);
    }
  }

 private:
  static constexpr int64_t kLineBytes = 64, kRoundedChunk = 4 * kPanel;

  InputRef weights_, smoothing_;
  /// The columns are those of one group.
  int64_t rows_, columns_, depth_;
  bool is_padded_, keeps_rows_;
  RowRounding rounding_;
  void (*multiply_)(const IntegerGemm&);
  ScratchArray<float> floats_;
  ScratchArray<std::byte> codes_;
  ScratchArray<RowTerms> terms_;
  ScratchArray<int32_t> sums_;
};

bool fills_paired_tiles(const GemmProblem& problem) {
  return problem.rows >= 8 && problem.taps * problem.depth >= 64;
}

}  // namespace

MicroKernels rounded_micro_kernels() {
  return {{.name = "int16 rows, in pairs",
           .format = &kInt16RowsFormat,
           .bind = bind_kernel<RoundedKernel, 16, true>,
           .suits = fills_paired_tiles,
           .is_supported = rounded_kernels().multiply_in_pairs != nullptr,
           .is_chosen = os::processor_core() == os::Core::zen4 || os::processor_core() == os::Core::zen5,
           .multiply_adds_per_cycle = machine::kPairMultiplyAddsPerCycle},
          {.name = "int16 rows",
           .format = &kInt16RowsFormat,
           .bind = bind_kernel<RoundedKernel, 16, false>,
           .multiply_adds_per_cycle = machine::kPairMultiplyAddsPerCycle},
          {.name = "int8 rows, i8mm",
           .format = &kInt8RowsFormat,
           .bind = bind_kernel<RoundedKernel, 8, false, &IntegerGemmKernels::matrix>,
           .suits = fills_matrix_tiles,
           .is_supported = integer_gemm_kernels().matrix.multiply != nullptr,
           .multiply_adds_per_cycle = machine::kPairMultiplyAddsPerCycle},
          {.name = "int8 rows",
           .format = &kInt8RowsFormat,
           .bind = bind_kernel<RoundedKernel, 8, false>,
           .multiply_adds_per_cycle = machine::kPairMultiplyAddsPerCycle}};
}

}  // namespace planish::cpu
