// Micro-kernels for int8 data and weights. They sum in int32, and leave the rest to `OutputStage`.
#include "backends/cpu/gemm/micro_kernel.hpp"
#include "backends/cpu/int8/output_stage.hpp"
#include "base/os/os.hpp"

namespace planish::cpu {
namespace {

// Sums are finished this many columns at a time: one cache line of an int8 result.
constexpr int64_t kChunk = 4 * kPanel;
constexpr int64_t kMaxInt8Rows = 24 * kTileRows;
// Each task gathers its rows anew, which should stay small beside multiplying them.
constexpr int64_t kMinInt8Columns = 2 * kChunk;

/// Of 32-bit values of any type, in whole fours: scratch memory has room for that.
void transpose(const void* from, int64_t from_stride, int64_t rows, int64_t columns, int32_t* to,
               int64_t to_stride) {
  gemm_kernels().transpose(static_cast<const float*>(from), from_stride, round_up(rows, 4),
                           round_up(columns, 4), reinterpret_cast<float*>(to), to_stride);
}

class Int8Kernel final : public BoundKernel {
 public:
  Int8Kernel(const GemmProblem& problem, Int8Gemm IntegerGemmKernels::* kernels)
      : kernels_(integer_gemm_kernels().*kernels),
        stage_(problem.request, *problem.layer),
        data_(problem.layer->data),
        weights_(problem.weights.values),
        is_clipped_(problem.weights.outliers),
        has_weight_zero_points_(problem.layer->int8.value().has_weight_zero_points),
        rows_(problem.rows),
        groups_(problem.layer->groups()),
        columns_(problem.weights.columns / groups_),
        data_bytes_(element_count(problem.request.input_shape(data_))),
        depth_groups_(ceil_div(problem.taps * problem.depth, kGroupBytes)),
        // The extra cache line also keeps the rows of a tile from all falling in one set of the cache.
        row_stride_(round_up(depth_groups_ * kGroupBytes * kernels_.gathered_bytes, kGatherOverrun) +
                    kGatherOverrun) {
    if (is_clipped_ && problem.request.input_shape(problem.weights.outliers)[0] > problem.weights.columns + 1)
      outliers_ = problem.weights.outliers;
    may_read_in_place_ = !problem.is_indirect && problem.depth % kGroupBytes == 0 &&
                         kernels_.gathered_bytes == 1 && !outliers_;
    requantises_ =
        kernels_.can_requantise && !has_weight_zero_points_ && is_8_bit(problem.request.outputs[0].dtype);
  }

  std::string describe(std::string_view /*step*/) const override {
    return is_clipped_ ? "clipped int8 gemm" : "int8 gemm";
  }

  std::optional<GemmBlocks> own_blocks(size_t thread_count) override {
    const auto threads = static_cast<int64_t>(thread_count);
    const int64_t fitting =
        std::clamp(os::level2_cache_bytes() / 2 / row_stride_, 4 * kTileRows, kMaxInt8Rows);
    const int64_t min_parts = ceil_div(rows_, fitting);
    const Parts rows(rows_, rows_ >= threads * 8 * kTileRows ? round_up(min_parts, threads) : min_parts,
                     kTileRows);
    const int64_t blocks = groups_ * rows.count();
    const int64_t wanted =
        threads == 1 ? 1 : std::min(ceil_div(4 * threads, blocks), columns_ / kMinInt8Columns);
    return GemmBlocks{rows, Parts(columns_, std::max(wanted, ceil_div(threads, blocks)),
                                  columns_ > kChunk ? kChunk : kPanel)};
  }

  void reserve(int64_t rows, size_t& own_bytes, size_t& shared_bytes) override {
    stage_.reserve(shared_bytes);
    row_starts_ = ScratchArray<const uint8_t*>(own_bytes, rows);
    gathered_ = ScratchArray<std::byte>(own_bytes, round_up(rows, 4) * row_stride_);
    sums_ = ScratchArray<int32_t>(own_bytes, round_up(rows, 4) * kChunk);
    row_sums_ = ScratchArray<int32_t>(own_bytes, has_weight_zero_points_ ? rows * kPanel : 0);
    if (!outliers_) return;
    // An odd number of cache lines spreads a column over all the sets of the cache.
    transposed_stride_ = (ceil_div(rows + Outliers::kOverrun, kPanel) | 1) * kPanel;
    transposed_rows_ = ScratchArray<int32_t>(own_bytes, round_up(depth_groups_, 4) * transposed_stride_);
    outlier_sums_ = ScratchArray<int32_t>(own_bytes, kChunk * transposed_stride_);
  }

  void begin(const Frame& frame, const ParallelFor& /*parallel_for*/) const override {
    stage_.prepare(frame, stage_.data_quant_params(frame).zero_point - kernels_.gathered_offset);
  }

  void multiply(const Frame& frame, GemmBlock& block, std::byte* scratch) const override {
    IntegerGemm gemm = left_side(frame, block, scratch);
    gemm.m = block.gemm.m;
    gemm.groups = depth_groups_;
    gemm.panel_stride = depth_groups_ * kPanel;
    gemm.c = sums_.in(scratch);
    gemm.adds = static_cast<bool>(outliers_);
    if (outliers_)
      transpose(gemm.a, row_stride_ / kGroupBytes, gemm.m, depth_groups_, transposed_rows_.in(scratch),
                transposed_stride_);
    if (has_weight_zero_points_) sum_rows(frame, gemm, scratch);

    const int64_t padded_columns = round_up(columns_, kPanel);
    const int64_t first_column = block.column / padded_columns * columns_ + block.column % padded_columns;
    for (int64_t done = 0; done < block.gemm.n; done += kChunk) {
      const Range chunk{first_column + done, std::min(kChunk, block.gemm.n - done)};
      gemm.n = gemm.c_stride = round_up(chunk.count, kPanel);
      gemm.b = frame.input<int32_t>(weights_, (block.column + done) * depth_groups_);
      if (outliers_) start_from_outliers(frame, gemm, chunk, scratch);
      if (requantises_ && chunk.count == gemm.n) {
        const Sums results = stage_.block_of(frame, {block.row, gemm.m}, chunk);
        IntegerGemm whole = gemm;
        whole.requantised = &results;
        kernels_.multiply(whole);
        continue;
      }
      kernels_.multiply(gemm);
      if (has_weight_zero_points_)
        subtract_zero_points(gemm, stage_.terms(frame, OutputStage::weight_zero_point) + chunk.first,
                             scratch);
      stage_.finish(frame, gemm.c, gemm.c_stride, {block.row, gemm.m}, chunk);
    }
  }

 private:
  /// Gathers the block's rows into the form that the kernel takes, unless they have it already.
  IntegerGemm left_side(const Frame& frame, const GemmBlock& block, std::byte* scratch) const {
    const Gemm& sizes = block.gemm;
    const uint8_t flip = stage_.data_quant_params(frame).flip;
    if (may_read_in_place_ && flip == kernels_.gathered_offset)
      return {.a = reinterpret_cast<const std::byte*>(block.int8_a), .a_stride = sizes.depth};
    for (int64_t row = 0; block.int8_a != nullptr && row < sizes.m; ++row)
      row_starts_.in(scratch)[row] = block.int8_a + row * sizes.depth;
    kernels_.gather(
        {.rows = sizes.m,
         .taps = sizes.taps,
         .depth = sizes.depth,
         .indirection = block.int8_a != nullptr ? row_starts_.in(scratch) : block.int8_indirection,
         .end = frame.input<uint8_t>(data_, data_bytes_),
         .flip = flip,
         .out = gathered_.in(scratch),
         .out_stride = row_stride_});
    return {.a = gathered_.in(scratch), .a_stride = row_stride_};
  }

  /// The weights end with a panel of ones, which sums each row.
  void sum_rows(const Frame& frame, IntegerGemm gemm, std::byte* scratch) const {
    gemm.n = gemm.c_stride = kPanel;
    gemm.b = frame.input<int32_t>(weights_, groups_ * round_up(columns_, kPanel) * depth_groups_);
    gemm.c = row_sums_.in(scratch);
    gemm.adds = false;
    kernels_.multiply(gemm);
  }

  void start_from_outliers(const Frame& frame, const IntegerGemm& gemm, Range chunk,
                           std::byte* scratch) const {
    const auto* const list = frame.input<int32_t>(outliers_);
    integer_gemm_kernels().multiply_outliers({.rows = gemm.m,
                                              .columns = chunk.count,
                                              .transposed_rows = transposed_rows_.in(scratch),
                                              .starts = list + chunk.first,
                                              .list = list,
                                              .out = outlier_sums_.in(scratch),
                                              .stride = transposed_stride_});
    transpose(outlier_sums_.in(scratch), transposed_stride_, chunk.count, gemm.m, gemm.c, gemm.c_stride);
  }

  void subtract_zero_points(const IntegerGemm& gemm, const int32_t* zero_points, std::byte* scratch) const {
    for (int64_t row = 0; row < gemm.m; ++row) {
      int8_kernels().subtract_multiple(zero_points, row_sums_.in(scratch)[row * kPanel], gemm.n,
                                       gemm.c + row * gemm.c_stride);
    }
  }

  Int8Gemm kernels_;
  OutputStage stage_;
  InputRef data_, weights_;
  /// Left out if clipping took nothing off the weights.
  InputRef outliers_;
  bool is_clipped_, has_weight_zero_points_;
  /// Whether gathering would only copy the rows, given data of the sign that the kernel takes.
  bool may_read_in_place_;
  /// Whether the kernel can finish whole panels by itself.
  bool requantises_;
  int64_t rows_, groups_;
  /// Of one group.
  int64_t columns_;
  int64_t data_bytes_, depth_groups_, row_stride_;
  int64_t transposed_stride_ = 0;
  ScratchArray<const uint8_t*> row_starts_;
  ScratchArray<std::byte> gathered_;
  ScratchArray<int32_t> sums_, row_sums_, transposed_rows_, outlier_sums_;
};

}  // namespace

MicroKernels int8_micro_kernels() {
  return {{.name = "int8, clipped",
           .format = &kClippedInt8Format,
           .bind = bind_kernel<Int8Kernel, &IntegerGemmKernels::clipped>,
           .multiply_adds_per_cycle = machine::kPairMultiplyAddsPerCycle},
          {.name = "int8, i8mm",
           .format = &kInt8Format,
           .bind = bind_kernel<Int8Kernel, &IntegerGemmKernels::matrix>,
           .suits = fills_matrix_tiles,
           .is_supported = integer_gemm_kernels().matrix.multiply != nullptr,
           .multiply_adds_per_cycle = machine::kPairMultiplyAddsPerCycle},
          {.name = "int8",
           .format = &kInt8Format,
           .bind = bind_kernel<Int8Kernel, &IntegerGemmKernels::any>,
           .multiply_adds_per_cycle = machine::kPairMultiplyAddsPerCycle}};
}

}  // namespace planish::cpu
