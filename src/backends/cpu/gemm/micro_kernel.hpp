// The ways to multiply by packed weights. The driver, Winograd's method, recurrent layers and grouped GEMMs
// all pick theirs from one list, and the list also yields the choice of a weight format, a test and a
// benchmark.
#pragma once

#include "backends/cpu/gemm/blocks.hpp"
#include "backends/cpu/gemm/kernels/fp32.hpp"
#include "backends/cpu/operators.hpp"
#include "backends/cpu/weight_store.hpp"

namespace planish::cpu {

/// What a layer needs of its weights' format.
enum class GemmUse : uint8_t {
  /// A dense layer or a direct convolution: any format will do.
  layer,
  /// Part of a larger algorithm, which takes only plain panels of floats, of 32 or 16 bits.
  inner,
  /// The same for Winograd tiles of six points. They cancel the inputs that an output does not read, and
  /// rounded weights would not.
  cancelling,
};

/// The question put to each format when float32 weights may be stored in a smaller one.
struct FormatRequest {
  /// [panels, depth, kPanel].
  const Tensor& panels;
  /// What the precision plan allows the layer.
  Precision precision;
  /// Whether the model came in 16 bits, so that 16 bits may hold the weights exactly.
  bool had_float16;
  GemmUse use;
};

struct WeightFormat {
  std::string_view name;
  /// These two are null for a format that is not made from float32 panels.
  bool (*suits)(const FormatRequest&) = nullptr;
  Tensor (*pack)(WeightStore&, const Tensor& panels) = nullptr;
  /// If it rounds both sides to integers of this width, with scales of its own.
  int rounded_bits = 0;
  /// These are set where it is quick enough to make in each run. `pack` then works a panel at a time.
  Precision precision = Precision::fp32;
  int64_t (*panel_words)(int64_t depth) = nullptr;
  void (*pack_panel)(const float* panel, int64_t depth, int32_t* out) = nullptr;
};

/// A `WeightFormat::pack` that is made of the format's other two functions.
template <auto kPanelWords, auto kPackPanel>
Tensor pack_by_panels(WeightStore& store, const Tensor& panels) {
  const int64_t depth = panels.dim(1), words = kPanelWords(depth);
  Tensor packed = store.allocate({panels.dim(0), words / kPanel, kPanel}, DType::int32);
  for (int64_t panel = 0; panel < panels.dim(0); ++panel)
    kPackPanel(panels.data<float>() + panel * depth * kPanel, depth, packed.data<int32_t>() + panel * words);
  return packed;
}

/// The formats that lowering packs a model's weights in.
inline constexpr WeightFormat kFp32Format{"fp32"};
inline constexpr WeightFormat kBlockFormat{"blocks"};
inline constexpr WeightFormat kInt8Format{"int8"};
inline constexpr WeightFormat kClippedInt8Format{"clipped int8"};

/// As many bytes of a panel as the float32 kernel takes at once. Deeper sums pass through the result.
inline constexpr int64_t kBf16DepthBlock = 2 * kDepthBlock;

/// The GEMMs of one step. A micro-kernel is chosen for all of them together, so that the sums of a row do not
/// depend on the task that it falls to.
struct GemmProblem {
  /// Whether blocks that start at the same row have the same rows. Those of two groups do not.
  bool has_rows_in_common() const { return layer != nullptr && layer->groups() == 1; }

  const BindRequest& request;
  const PackedWeights& weights;
  /// Of a typical one, before it is cut into tasks.
  int64_t rows;
  /// As in `Gemm`.
  int64_t depth;
  int64_t taps = 1;
  bool is_indirect = false;
  /// Set if the rows are those of this layer's data, and the driver runs the step.
  const GemmParams* layer = nullptr;
};

/// What one task multiplies.
struct GemmBlock {
  /// All but `b` and `next_b`. A micro-kernel may change it.
  Gemm gemm;
  /// Its first column among the packed weights, and that of the block that is likely to follow.
  int64_t column = 0;
  int64_t next_column = column;
  /// Its first row among the layer's.
  int64_t row = 0;
  /// Whether the last block with this scratch memory, in this run, had the same rows.
  bool repeats_rows = false;
  /// An int8 layer has one of these in place of `gemm.a` and `gemm.indirection`. Of `gemm` it has only the
  /// sizes.
  const uint8_t* int8_a = nullptr;
  const uint8_t* const* int8_indirection = nullptr;
  /// Likewise for data, and for a result and its residual, that are stored as bfloat16.
  const uint16_t* bf16_a = nullptr;
  const uint16_t* const* bf16_indirection = nullptr;
  uint16_t* bf16_c = nullptr;
  const uint16_t* bf16_residual = nullptr;
};

/// A micro-kernel that has been set up for one step.
class BoundKernel {
 public:
  virtual ~BoundKernel() = default;

  /// The step's name in a profile, given what it is called on float32 weights.
  virtual std::string describe(std::string_view step) const { return std::string(step); }
  /// Whether it heeds `Gemm::is_live`.
  virtual bool skips_dead_rows() const { return false; }
  /// Whether it can use again what it made of a block's rows: see `GemmBlock::repeats_rows`.
  virtual bool keeps_rows() const { return false; }
  /// Nothing if blocks that suit float32 will do.
  virtual std::optional<GemmBlocks> own_blocks(size_t /*threads*/) { return std::nullopt; }
  /// Adds its scratch memory, for blocks of up to `rows`, to that of each task and that which tasks share.
  virtual void reserve(int64_t /*rows*/, size_t& /*own_bytes*/, size_t& /*shared_bytes*/) {}

  /// The driver calls it in each run, before any block.
  virtual void begin(const Frame& /*frame*/, const ParallelFor& /*parallel_for*/) const {}
  virtual void multiply(const Frame& frame, GemmBlock& block, std::byte* scratch) const = 0;
};

struct MicroKernel {
  std::string_view name;
  const WeightFormat* format;
  std::shared_ptr<BoundKernel> (*bind)(const GemmProblem&);
  /// Null if it suits every problem, as the last kernel of each format must.
  bool (*suits)(const GemmProblem&) = nullptr;
  /// Whether this processor has the instructions that it needs.
  bool is_supported = true;
  /// False where it is not known to be faster than those after it. Only tests and benchmarks then run it.
  bool is_chosen = true;
  /// Of a register tile. Blocks start on multiples of it.
  int64_t tile_columns = gemm_kernels().tile_columns;
  double multiply_adds_per_cycle = machine::kFloatMultiplyAddsPerCycle;
};
using MicroKernels = std::vector<MicroKernel>;

/// For Arm's matrix instructions, which take each panel rearranged. Fewer rows would not repay that.
inline bool fills_matrix_tiles(const GemmProblem& problem) {
  return problem.rows >= 2 * kTileRows;
}

/// For `MicroKernel::bind`.
template <class Kernel, auto... kOptions>
std::shared_ptr<BoundKernel> bind_kernel(const GemmProblem& problem) {
  return std::make_shared<Kernel>(problem, kOptions...);
}

/// Those that this processor supports, the preferred first.
const MicroKernels& micro_kernels();

/// The first that takes the weights' format and suits the problem.
const MicroKernel& choose_micro_kernel(const GemmProblem& problem);

/// The first that suits the request, or else float32.
const WeightFormat& choose_format(const FormatRequest& request);

/// The format for a right side that arrives at run time. It is float32 unless the precision has another.
const WeightFormat& run_time_format(Precision precision);

/// Chooses, binds and reserves, for a step that makes its own blocks of up to `task_rows`.
std::shared_ptr<const BoundKernel> bind_micro_kernel(const GemmProblem& problem, int64_t task_rows,
                                                     size_t& own_bytes);

}  // namespace planish::cpu
