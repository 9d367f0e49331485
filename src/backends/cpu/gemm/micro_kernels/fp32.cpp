// Micro-kernels for float32 panels.
#include <numeric>

#include "backends/cpu/gemm/micro_kernel.hpp"
#include "backends/cpu/gemm/pairing.hpp"
#include "base/os/os.hpp"

namespace planish::cpu {
namespace {

class Fp32Kernel : public BoundKernel {
 public:
  Fp32Kernel(const GemmProblem& problem, bool skips_zeros)
      : weights_(problem.weights.values), depth_(problem.taps * problem.depth), skips_zeros_(skips_zeros) {}

  void reserve(int64_t /*rows*/, size_t& own_bytes, size_t& /*shared_bytes*/) override {
    if (skips_zeros_) sparse_ = ScratchArray<std::byte>(own_bytes, kSparseScratchBytes);
  }

  void multiply(const Frame& frame, GemmBlock& block, std::byte* scratch) const override {
    block.gemm.b = frame.input(weights_, block.column * depth_);
    block.gemm.next_b = frame.input(weights_, block.next_column * depth_);
    if (skips_zeros_) block.gemm.sparse_scratch = sparse_.in(scratch);
    multiply_(block.gemm);
  }

 private:
  void (*multiply_)(const Gemm&) = gemm_kernels().multiply;
  InputRef weights_;
  int64_t depth_;
  bool skips_zeros_;
  ScratchArray<std::byte> sparse_;
};

/// A lone column would fill one lane of each vector, so its vectors run along the depth instead.
class ColumnKernel final : public BoundKernel {
 public:
  explicit ColumnKernel(const GemmProblem& problem)
      : weights_(problem.weights.values), depth_(problem.depth) {}

  void reserve(int64_t rows, size_t& own_bytes, size_t& /*shared_bytes*/) override {
    column_ = ScratchArray<float>(own_bytes, depth_);
    sums_ = ScratchArray<float>(own_bytes, rows);
  }

  void multiply(const Frame& frame, GemmBlock& block, std::byte* scratch) const override {
    const Gemm gemm = block.gemm;
    float *const column = column_.in(scratch), *const sums = sums_.in(scratch);
    for (int64_t k = 0; k < depth_; ++k) column[k] = frame.input(weights_)[k * kPanel];
    gemm_kernels().dot_rows(column, gemm.a, gemm.a_stride, gemm.m, depth_, sums);
    for (int64_t row = 0; row < gemm.m; ++row) {
      float sum = gemm.bias != nullptr ? sums[row] + *gemm.bias : sums[row];
      if (gemm.residual != nullptr) sum += gemm.residual[row];
      gemm.c[row] = std::min(std::max(sum, gemm.clamp.low), gemm.clamp.high);
    }
  }

 private:
  InputRef weights_;
  int64_t depth_;
  ScratchArray<float> column_, sums_;
};

bool has_one_column(const GemmProblem& problem) {
  return problem.layer != nullptr && problem.weights.columns == 1 && !problem.is_indirect &&
         problem.rows >= kPanel && problem.depth >= kPanel && problem.depth <= 8 * kDepthBlock;
}

bool expects_zeros(const GemmProblem& problem) {
  return problem.layer != nullptr && problem.layer->skips_zeros && problem.rows >= kMinSparseRows;
}

int64_t paired_block_columns() {
  return std::lcm(kSparseColumns, gemm_kernels().paired_tile_columns);
}

/// Rows with many zeros still skip them, in a layer that expects some.
class PairedKernel final : public Fp32Kernel {
 public:
  PairedKernel(const GemmProblem& problem, bool from_registers)
      : Fp32Kernel(problem, expects_zeros(problem)),
        table_(problem.weights.pairing),
        rows_(problem.rows),
        taps_(problem.taps),
        depth_(problem.taps * problem.depth),
        columns_(problem.weights.columns),
        is_padded_(problem.layer->live_rows),
        from_registers_(from_registers) {}

  std::string describe(std::string_view step) const override { return "paired " + std::string(step); }

  bool skips_dead_rows() const override { return true; }
  bool keeps_rows() const override { return true; }

  /// The packed rows stay in cache while a block's weights stream past, so blocks are wide.
  std::optional<GemmBlocks> own_blocks(size_t threads) override {
    constexpr int64_t kMaxColumns = 4096, kTasksPerThread = 6;
    const int64_t unit = paired_block_columns();
    const auto team = static_cast<int64_t>(threads);
    GemmBlocks blocks = GemmBlocks::for_caches(rows_, columns_, depth_, threads, unit);
    // About half of a padded batch is live.
    const int64_t wanted = blocks.rows.count() / (is_padded_ && blocks.rows.count() >= 2 * team ? 2 : 1);
    blocks.rows =
        Parts(rows_, std::max(wanted, ceil_div(rows_, kMaxPairedRows)), gemm_kernels().paired_tile_rows);
    const int64_t for_threads = team == 1 ? 1 : ceil_div(kTasksPerThread * team, blocks.rows.count());
    blocks.columns = Parts(columns_, std::max(ceil_div(columns_, kMaxColumns), for_threads), unit);
    keeps_slices_ = blocks.columns.count() > 1;
    return blocks;
  }

  void reserve(int64_t rows, size_t& own_bytes, size_t& shared_bytes) override {
    Fp32Kernel::reserve(rows, own_bytes, shared_bytes);
    int64_t slices = 0;
    for (DepthSlices walk(taps_, depth_ / taps_); !walk.is_done(); walk.next()) ++slices;
    slice_bytes_ = kPairedListBytes + (rows + kSparePairedRows) * kPairedRowFloats * kFloatBytes;
    packed_rows_ = ScratchArray<std::byte>(own_bytes, slice_bytes_ * (keeps_slices_ ? slices : 1));
  }

  void multiply(const Frame& frame, GemmBlock& block, std::byte* scratch) const override {
    Pairing& pairing = block.gemm.pairing;
    pairing = pairing_of(frame.input(table_), depth_, columns_, block.column, packed_rows_.in(scratch));
    pairing.slice_stride = keeps_slices_ ? slice_bytes_ : 0;
    pairing.from_registers = from_registers_;
    pairing.is_packed = keeps_slices_ && block.repeats_rows;
    Fp32Kernel::multiply(frame, block, scratch);
  }

 private:
  InputRef table_;
  int64_t rows_, taps_, depth_, columns_;
  bool is_padded_, from_registers_;
  /// Whether a thread's next block may have the same rows.
  bool keeps_slices_ = false;
  int64_t slice_bytes_ = 0;
  ScratchArray<std::byte> packed_rows_;
};

/// With fewer rows, loading the weights is what takes the time.
bool suits_pairing(const GemmProblem& problem) {
  constexpr int64_t kMinRows = 32;
  return problem.weights.pairing && problem.layer != nullptr && problem.rows >= kMinRows;
}

}  // namespace

MicroKernels fp32_micro_kernels() {
  // Pairs are chosen where they have been timed. A Zen 4 that is held to AVX2 runs as a Zen 3 does.
  const os::Core core = os::processor_core();
  return {{.name = "fp32, one column",
           .format = &kFp32Format,
           .bind = bind_kernel<ColumnKernel>,
           .suits = has_one_column},
          {.name = "fp32, in pairs from registers",
           .format = &kFp32Format,
           .bind = bind_kernel<PairedKernel, true>,
           .suits = suits_pairing,
           .is_supported = gemm_kernels().paired_tile_columns > kPanel,
           .is_chosen = core == os::Core::zen5,
           .tile_columns = paired_block_columns()},
          {.name = "fp32, in pairs",
           .format = &kFp32Format,
           .bind = bind_kernel<PairedKernel, false>,
           .suits = suits_pairing,
           .is_supported = gemm_kernels().paired_tile_columns > 0,
           .is_chosen = core == os::Core::zen3 || core == os::Core::zen4,
           .tile_columns = paired_block_columns()},
          {.name = "fp32, skipping zeros",
           .format = &kFp32Format,
           .bind = bind_kernel<Fp32Kernel, true>,
           .suits = expects_zeros,
           .is_supported = gemm_kernels().can_skip_zeros,
           .tile_columns = kSparseColumns},
          {.name = "fp32", .format = &kFp32Format, .bind = bind_kernel<Fp32Kernel, false>}};
}

}  // namespace planish::cpu
