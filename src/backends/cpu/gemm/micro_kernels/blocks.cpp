// Micro-kernels for weights that stay in four or eight bits, with a scale for each block.
#include "backends/cpu/gemm/kernels/narrow.hpp"
#include "backends/cpu/gemm/micro_kernels/widening.hpp"

namespace planish::cpu {
namespace {

// For more rows of floats, it pays to widen the weights once for them all.
constexpr int64_t kMaxDirectRows = 4;
// The same for rows of int8, and unpacking the weights.
constexpr int64_t kMinUnpackedRows = 9;

/// Turns the weights into floats.
class WidenedBlockKernel : public BoundKernel {
 public:
  explicit WidenedBlockKernel(const GemmProblem& problem)
      : codes_(problem.weights.values),
        blocks_(problem.weights.blocks.value()),
        scale_type_(problem.request.input_type(blocks_.scales)),
        zero_type_(problem.request.input_type(blocks_.zeros)),
        layout_(blocks_.bits, problem.depth, blocks_.block_size),
        widening_(problem) {}

  std::string describe(std::string_view step) const override {
    return text("{} of int{}", step, layout_.bits);
  }

  void reserve(int64_t /*rows*/, size_t& own_bytes, size_t& /*shared_bytes*/) override {
    widening_.reserve(own_bytes);
  }

  void multiply(const Frame& frame, GemmBlock& block, std::byte* scratch) const override {
    multiply_widened(block.gemm, weights(frame), block.column / kPanel, scratch);
  }

 protected:
  const BlockLayout& layout() const { return layout_; }

  BlockWeights weights(const Frame& frame) const {
    return {.layout = layout_,
            .codes = frame.input<uint32_t>(codes_),
            .scales = frame.input<std::byte>(blocks_.scales),
            .scale_type = scale_type_,
            .whole_zeros = zero_type_ == DType::uint8 ? frame.input<uint8_t>(blocks_.zeros) : nullptr,
            .fractional_zeros = zero_type_ == DType::float32 ? frame.input(blocks_.zeros) : nullptr,
            .common_zero = blocks_.common_zero};
  }

  void multiply_widened(const Gemm& gemm, const BlockWeights& b, int64_t first_panel,
                        std::byte* scratch) const {
    const auto widen = block_kernels().widen;
    widening_.multiply(gemm, scratch, [&](int64_t panel, int64_t first, int64_t count, float* out) {
      widen(b, first_panel + panel, first, count, out);
      return b.codes + ((first_panel + panel + 1) * layout_.words() + first * layout_.bits / 32) * kPanel;
    });
  }

 private:
  InputRef codes_;
  BlockQuantisation blocks_;
  DType scale_type_, zero_type_;
  BlockLayout layout_;
  Widening widening_;
};

/// Multiplies by the codes as they are, after the rows have been prepared for that: padded, and with `rounds`
/// rounded to int8. A layer's rows are prepared once for all tasks.
class DirectBlockKernel final : public WidenedBlockKernel {
 public:
  DirectBlockKernel(const GemmProblem& problem, bool rounds)
      : WidenedBlockKernel(problem),
        layer_data_(problem.layer != nullptr ? problem.layer->data : InputRef()),
        layer_rows_(problem.rows),
        rounds_(rounds),
        row_bytes_((layout().groups() * layout().group + kLongestGroup) * (rounds ? 1 : kFloatBytes)),
        shares_(
            Parts::for_threads(layer_rows_, layer_rows_ <= kMaxDirectRows ? 1 : problem.request.threads)) {}

  std::string describe(std::string_view step) const override {
    return WidenedBlockKernel::describe(rounds_ ? "int8 gemm" : step);
  }

  void reserve(int64_t rows, size_t& own_bytes, size_t& shared_bytes) override {
    WidenedBlockKernel::reserve(rows, own_bytes, shared_bytes);
    if (unpacks(rows)) unpacked_ = ScratchArray<std::byte>(own_bytes, layout().unpacked_bytes());
    size_t& bytes = layer_data_ ? shared_bytes : own_bytes;
    if (layer_data_) rows = layer_rows_;
    values_ = ScratchArray<std::byte>(bytes, rows * row_bytes_);
    factors_ = ScratchArray<GroupFactors>(bytes, rows * layout().groups());
    is_prepared_ = ScratchArray<bool>(bytes, rows);
  }

  void begin(const Frame& frame, const ParallelFor& parallel_for) const override {
    parallel_for.run(frame, shares_.count(), [&](int64_t share, std::byte* /*scratch*/) {
      const FlushDenormals flush;
      prepare(frame.input(layer_data_), layout().depth, shares_[share], frame.scratch);
    });
  }

  void multiply(const Frame& frame, GemmBlock& block, std::byte* scratch) const override {
    const Gemm& whole = block.gemm;
    if (!layer_data_) prepare(whole.a, whole.a_stride, {0, whole.m}, scratch);
    std::byte* const prepared = layer_data_ ? frame.scratch : scratch;
    const bool* const is_prepared = is_prepared_.in(prepared) + block.row;
    const BlockWeights b = weights(frame);
    // A row that cannot be prepared, such as one with an infinity, is multiplied by widened weights instead.
    // That must not change the results of the other rows, so each run of alike rows is a GEMM of its own.
    for (int64_t first = 0, end = 0; first < whole.m; first = end) {
      end = std::find(is_prepared + first, is_prepared + whole.m, !is_prepared[first]) - is_prepared;
      const Gemm part = whole.rows(first, end - first);
      if (is_prepared[first] && unpacks(part.m)) {
        kernels_->multiply_unpacked(part, rows_from(block.row + first, prepared), b, block.column / kPanel,
                                    unpacked_.in(scratch));
      } else if (is_prepared[first]) {
        kernels_->multiply(part, rows_from(block.row + first, prepared), b, block.column / kPanel);
      } else {
        multiply_widened(part, b, block.column / kPanel, scratch);
      }
    }
  }

 private:
  bool unpacks(int64_t rows) const { return rounds_ && rows >= kMinUnpackedRows && layout().can_unpack(); }

  BlockRows rows_from(int64_t row, std::byte* prepared) const {
    return {rounds_, values_.in(prepared) + row * row_bytes_, row_bytes_,
            factors_.in(prepared) + row * layout().groups()};
  }

  void prepare(const float* a, int64_t a_stride, Range rows, std::byte* prepared) const {
    for (int64_t row = rows.first; row < rows.end(); ++row)
      is_prepared_.in(prepared)[row] =
          kernels_->prepare(layout(), a + row * a_stride, rows_from(row, prepared));
  }

  const BlockKernels* kernels_ = &block_kernels();
  InputRef layer_data_;
  int64_t layer_rows_;
  bool rounds_;
  int64_t row_bytes_;
  Parts shares_;
  ScratchArray<std::byte> values_, unpacked_;
  ScratchArray<GroupFactors> factors_;
  ScratchArray<bool> is_prepared_;
};

}  // namespace

MicroKernels block_micro_kernels() {
  return {{"blocks, int8 rows", &kBlockFormat, bind_kernel<DirectBlockKernel, true>,
           [](const GemmProblem& problem) { return problem.weights.blocks.value().may_round; }},
          {"blocks, few rows", &kBlockFormat, bind_kernel<DirectBlockKernel, false>,
           [](const GemmProblem& problem) { return problem.rows <= kMaxDirectRows; }},
          {"blocks, widened", &kBlockFormat, bind_kernel<WidenedBlockKernel>}};
}

}  // namespace planish::cpu
