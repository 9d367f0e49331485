// A dense layer whose weights stay in four or eight bits.
#include "backends/cpu/gemm/epilogue.hpp"
#include "backends/cpu/gemm/weights.hpp"
#include "backends/cpu/steps.hpp"

namespace planish::cpu {
namespace {

// For more rows of floats, it pays to widen the weights once for them all.
constexpr int64_t kMaxDirectRows = 4;

void infer_block_dense(InferContext& ctx) {
  Dims shape = ctx.shape(0);
  require(!shape.empty(), "cannot multiply a scalar");
  unify(shape.back(), ctx.attrs().get_int("K"), "the channels of the data and of the weights");
  shape.back() = ctx.attrs().get_int("columns");
  Epilogue::set_shape(ctx, std::move(shape));
}

struct BlockDense {
  explicit BlockDense(const BindRequest& request)
      : layout(request.node.attrs.get_int("bits"), request.node.attrs.get_int("K"),
               request.node.attrs.get_int("block_size")),
        n(request.node.attrs.get_int("columns")),
        m(element_count(request.input_shape(0)) / layout.depth),
        input_count(request.inputs.size()),
        zero_type(request.has_input(kBlockZeros) ? request.inputs[kBlockZeros]->dtype : DType::undefined),
        common_zero(request.node.attrs.get_float("zero", 0)),
        rounds(request.node.attrs.get_bool("may_round")),
        is_direct(rounds || m <= kMaxDirectRows),
        row_bytes((layout.groups() * layout.group + kLongestGroup) * (rounds ? 1 : kFloatBytes)),
        epilogue(request.node.attrs),
        blocks(m, n, layout.depth, request.threads),
        shares(Parts::for_threads(m, m <= kMaxDirectRows ? 1 : blocks.threads)) {
    size_t own_bytes = 0;
    size_t shared_bytes = 0;
    widening = Widening(own_bytes, 0);
    if (is_direct) {
      values = ScratchArray<std::byte>(shared_bytes, m * row_bytes);
      factors = ScratchArray<GroupFactors>(shared_bytes, m * layout.groups());
      is_prepared = ScratchArray<bool>(shared_bytes, m);
    }
    parallel_for = ParallelFor(request, blocks.threads, own_bytes, shared_bytes);
  }

  BlockRows rows_from(const Frame& frame, int64_t row) const {
    return {rounds, values.in(frame.scratch) + row * row_bytes, row_bytes,
            factors.in(frame.scratch) + row * layout.groups()};
  }

  void multiply(const Frame& frame, Range rows, Range columns, bool directly, std::byte* scratch) const {
    const BlockWeights weights = block_weights(frame, layout, zero_type, common_zero);
    const int64_t position = rows.first * n + columns.first;
    Gemm gemm{.m = rows.count,
              .n = columns.count,
              .depth = layout.depth,
              .a = frame.input(0) + rows.first * layout.depth,
              .a_stride = layout.depth,
              .bias = Epilogue::optional_input(frame, Epilogue::kBias, input_count, columns.first),
              .c = frame.output() + position,
              .c_stride = n,
              .residual = Epilogue::optional_input(frame, Epilogue::kResidual, input_count, position),
              .c_is_far = true};
    const int64_t first_panel = columns.first / kPanel;
    epilogue.multiply(gemm, [&] {
      directly ? kernels->multiply(gemm, rows_from(frame, rows.first), weights, first_panel)
               : widening.multiply(gemm, scratch, weights, first_panel);
    });
  }

  void run(const Frame& frame) const {
    bool* const prepared = is_prepared.in(frame.scratch);
    parallel_for.run(frame, is_direct ? shares.count() : 0, [&](int64_t share, std::byte* /*scratch*/) {
      const FlushDenormals flush;
      for (int64_t row = shares[share].first; row < shares[share].end(); ++row)
        prepared[row] = kernels->prepare(layout, frame.input(0) + row * layout.depth, rows_from(frame, row));
    });
    parallel_for.run(frame, blocks.count(), [&](int64_t block, std::byte* scratch) {
      const Range rows = blocks.rows_of(block);
      if (!is_direct) return multiply(frame, rows, blocks.columns_of(block), false, scratch);
      // A row with an infinity, say, takes the plain way, and its neighbours are none the wiser.
      for (int64_t first = rows.first, end = 0; first < rows.end(); first = end) {
        end = std::find(prepared + first, prepared + rows.end(), !prepared[first]) - prepared;
        multiply(frame, {first, end - first}, blocks.columns_of(block), prepared[first], scratch);
      }
    });
  }

  BlockLayout layout;
  int64_t n, m;
  size_t input_count;
  DType zero_type;
  float common_zero;
  bool rounds;
  /// Whether the codes are multiplied as they are.
  bool is_direct;
  int64_t row_bytes;
  const BlockKernels* kernels = &block_kernels();
  Epilogue epilogue;
  GemmBlocks blocks;
  Parts shares;
  Widening widening;
  ScratchArray<std::byte> values;
  ScratchArray<GroupFactors> factors;
  ScratchArray<bool> is_prepared;
  ParallelFor parallel_for;
};

Call bind_block_dense(const BindRequest& request) {
  const BlockDense dense(request);
  const std::string kernel = text("{} of int{}",
                                  dense.rounds      ? "int8 gemm"
                                  : dense.is_direct ? "gemv"
                                                    : "gemm",
                                  dense.layout.bits);
  const double flops = 2.0 * static_cast<double>(dense.m) * static_cast<double>(dense.n * dense.layout.depth);
  return Epilogue::in_place(call_of(dense, kernel, flops), request);
}

}  // namespace

StepKinds block_product_steps() {
  return {{ops::kBlockDense, bind_block_dense, infer_block_dense}};
}

}  // namespace planish::cpu
