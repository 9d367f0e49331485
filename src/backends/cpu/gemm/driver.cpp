#include "backends/cpu/gemm/driver.hpp"

#include "backends/cpu/conv/indirection.hpp"
#include "backends/cpu/conv/winograd.hpp"
#include "backends/cpu/gemm/epilogue.hpp"
#include "backends/cpu/gemm/gates.hpp"
#include "backends/cpu/gemm/joined_rows.hpp"
#include "backends/cpu/int8/output_stage.hpp"
#include "backends/cpu/padding/live_tokens.hpp"
#include "backends/cpu/steps.hpp"

namespace planish::cpu {
namespace {

/// `Data` is float, uint16_t for bfloat16, or uint8_t for both int8 and uint8.
template <class Data>
class GemmDriver {
 public:
  GemmDriver(const BindRequest& request, const GemmParams& params, const ConvGeometry& geometry)
      : data_(params.data),
        zero_point_(params.int8 ? params.int8->data_zero_point : InputRef()),
        data_type_(request.input_type(data_)),
        groups_(params.groups()),
        columns_(params.weights.columns / groups_),
        is_indirect_(groups_ > 1 || !geometry.is_pointwise()),
        indirection_(geometry, groups_),
        has_bf16_result_(params.has_bf16_result),
        residual_(params.post_ops.residual),
        epilogue_(params.post_ops) {}

  Call bind(const BindRequest& request, const GemmParams& params, int64_t rows, const MicroKernel* choice) {
    const GemmProblem problem{request,      params.weights, rows, indirection_.depth(), indirection_.taps(),
                              is_indirect_, &params};
    if (choice != nullptr && choice->suits != nullptr && !choice->suits(problem)) return {};
    const MicroKernel& micro_kernel = choice != nullptr ? *choice : choose_micro_kernel(problem);
    kernel_ = micro_kernel.bind(problem);
    // Where the sizes differ by broadcasting, every row is computed.
    if (params.live_rows &&
        request.input_shape(params.live_rows) == Shape{request.output_shape()[0], request.output_shape()[1]})
      live_rows_ = params.live_rows;

    const int64_t depth = problem.taps * problem.depth;
    const double group_cycles =
        machine::gemm_cycles(rows, columns_, depth, micro_kernel.multiply_adds_per_cycle);
    const size_t threads = threads_for(static_cast<double>(groups_) * group_cycles, request.threads);
    const std::optional<GemmBlocks> own_blocks = kernel_->own_blocks(threads);
    blocks_ = own_blocks
                  ? *own_blocks
                  : GemmBlocks::for_caches(rows, columns_, depth, threads_for(group_cycles, request.threads),
                                           micro_kernel.tile_columns);

    size_t own_bytes = 0, shared_bytes = 0;
    if (params.gates) {
      // Each block scales its own operand, so one thread should not take the same rows twice.
      if (threads == 1) blocks_.columns = Parts(columns_, 1);
      gates_ = Gates(problem, blocks_, own_bytes);
    }
    if (params.joined) joined_ = JoinedRows(request, params, blocks_.rows.longest(), own_bytes);
    reuses_rows_ = blocks_.columns.count() > 1 && (params.joined || kernel_->keeps_rows());
    if (reuses_rows_) last_row_ = ScratchArray<int64_t>(own_bytes, 1);
    if (is_indirect_) indirection_.reserve(blocks_.rows.longest(), own_bytes);
    kernel_->reserve(blocks_.rows.longest(), own_bytes, shared_bytes);
    parallel_for = ParallelFor(request, threads, own_bytes, shared_bytes);
    return call_of(*this, kernel_->describe(is_indirect_ ? "indirect gemm" : rows == 1 ? "gemv" : "gemm"));
  }

  void run(const Frame& frame) const {
    kernel_->begin(frame, parallel_for);
    if (reuses_rows_)
      parallel_for.for_each_scratch(frame, [&](std::byte* scratch) { *last_row_.in(scratch) = -1; });
    parallel_for.run(frame, groups_ * blocks_.count(), [&](int64_t task, std::byte* scratch) {
      const int64_t block = groups_ == 1 ? task : task / groups_;
      const Range rows = blocks_.rows_of(block), columns = blocks_.columns_of(block);
      if (!live_rows_ || kernel_->skips_dead_rows())
        return multiply(frame, task - block * groups_, rows, columns, scratch);
      for_each_live_run(frame.input<bool>(live_rows_), rows,
                        [&](Range run) { multiply(frame, 0, run, columns, scratch); });
    });
  }

  ParallelFor parallel_for;

 private:
  static constexpr bool kIsInt8 = std::is_same_v<Data, uint8_t>;

  /// What stands for zero in the padding of a convolution.
  Data padding(const Frame& frame) const {
    if constexpr (!kIsInt8) return 0;
    return quant_params_of(data_type_, 1, frame.input<uint8_t>(zero_point_)).zero();
  }

  /// `columns` count within the group.
  void multiply(const Frame& frame, int64_t group, Range rows, Range columns, std::byte* scratch) const {
    const int64_t depth = indirection_.depth();
    const Data* const a = is_indirect_ || joined_ ? nullptr : frame.input<Data>(data_, rows.first * depth);
    const Data* const* const indirection =
        is_indirect_
            ? indirection_.list(frame.input<Data>(data_, group * depth), rows, padding(frame), scratch)
            : nullptr;
    const int64_t group_start = group * round_up(columns_, kPanel);
    GemmBlock block{
        .gemm = {.m = rows.count, .n = columns.count, .depth = depth, .taps = indirection_.taps()},
        .column = group_start + columns.first,
        .next_column = group_start + (columns.end() < columns_ ? columns.end() : 0),
        .row = rows.first,
        .repeats_rows = reuses_rows_ && std::exchange(*last_row_.in(scratch), rows.first) == rows.first};
    if constexpr (kIsInt8) {
      block.int8_a = a;
      block.int8_indirection = indirection;
      return kernel_->multiply(frame, block, scratch);
    } else if constexpr (std::is_same_v<Data, float>) {
      if (joined_ && !block.repeats_rows) joined_.join(frame, rows, scratch);
      block.gemm.a = joined_ ? joined_.rows(scratch) : a;
      block.gemm.indirection = indirection;
    } else {
      block.bf16_a = a;
      block.bf16_indirection = indirection;
    }
    block.gemm.a_stride = depth;
    multiply_floats(frame, block, group * columns_ + columns.first, scratch);
  }

  void multiply_floats(const Frame& frame, GemmBlock& block, int64_t result_column,
                       std::byte* scratch) const {
    Gemm& gemm = block.gemm;
    gemm.c_stride = groups_ * columns_;
    const int64_t position = block.row * gemm.c_stride + result_column;
    if (has_bf16_result_) {
      block.bf16_c = frame.output<uint16_t>() + position;
      block.bf16_residual = frame.input<uint16_t>(residual_, position);
    } else {
      gemm.c = frame.output() + position;
      gemm.residual = epilogue_.residual(frame, position);
    }
    gemm.bias = epilogue_.bias(frame, result_column);
    gemm.clamp = epilogue_.clamp();
    gemm.b_is_cached = blocks_.b_is_cached;
    gemm.c_is_far = true;
    gemm.is_live = frame.input<bool>(live_rows_, block.row);
    if (gates_.scales_weights()) return gates_.multiply(frame, block, epilogue_, scratch);
    if (gates_.scales_rows()) gemm.a = gates_.scaled_rows(frame, block, scratch);
    {
      const FlushDenormals flush;
      kernel_->multiply(frame, block, scratch);
    }
    if (gemm.is_live == nullptr) return epilogue_.finish(gemm.c, gemm.m, gemm.n, gemm.c_stride);
    for_each_live_run(gemm.is_live, {0, gemm.m}, [&](Range run) {
      epilogue_.finish(gemm.c + run.first * gemm.c_stride, run.count, gemm.n, gemm.c_stride);
    });
  }

  InputRef data_, zero_point_, live_rows_;
  DType data_type_;
  int64_t groups_;
  /// Of one group.
  int64_t columns_;
  bool is_indirect_;
  IndirectionBuffer<Data> indirection_;
  bool has_bf16_result_;
  InputRef residual_;
  Epilogue epilogue_;
  Gates gates_;
  JoinedRows joined_;
  GemmBlocks blocks_;
  /// Whether a thread may keep what it has made of some rows for its next block, and if so the first of them.
  bool reuses_rows_ = false;
  ScratchArray<int64_t> last_row_;
  std::shared_ptr<BoundKernel> kernel_;
};

/// A dense layer is a window of one pixel, over one long row of pixels.
ConvGeometry geometry_of(const BindRequest& request, const GemmParams& params) {
  const Shape shape = request.input_shape(params.data);
  if (params.convolution) return {params.convolution->window, shape};
  ConvGeometry row;
  row.batch = 1;
  row.channels = params.weights.channels;
  row.width.input = row.width.output = product(shape, 0, shape.size() - 1);
  return row;
}

Call bind_method(const BindRequest& request, const GemmParams& params, const ConvGeometry& geometry,
                 const MicroKernel* choice) {
  const ConvMethod method = params.method();
  if (method == ConvMethod::indirect) {
    const int64_t rows = geometry.output_pixels();
    if (request.input_type(params.data) == DType::bfloat16)
      return GemmDriver<uint16_t>(request, params, geometry).bind(request, params, rows, choice);
    return params.int8 ? GemmDriver<uint8_t>(request, params, geometry).bind(request, params, rows, choice)
                       : GemmDriver<float>(request, params, geometry).bind(request, params, rows, choice);
  }
  if (method == ConvMethod::depthwise) return bind_int8_depthwise(request, params, geometry);
  if (method == ConvMethod::winograd_strided) return bind_winograd_strided(request, params, geometry);
  if (method == ConvMethod::winograd_1d) return bind_winograd_1d(request, params, geometry);
  return params.int8 ? bind_int8_winograd(request, params, geometry)
                     : bind_winograd(request, params, geometry);
}

void infer_gemm(InferContext& ctx) {
  const GemmParams params = ops::kGemm.params(ctx.node());
  ctx.set_dtype(0, params.int8              ? params.int8->result_type
                   : params.has_bf16_result ? DType::bfloat16
                                            : DType::float32);
  const Dims& data = ctx.shape(params.data);
  require(!data.empty(), "cannot multiply a scalar");
  Dims shape = params.convolution ? windowed_shape(ctx, params.convolution->window, 0) : data;
  for (size_t i = 0; params.joined && i < params.joined->pieces.size(); ++i) {
    const Dims& piece = ctx.shape(params.joined->pieces[i].values, shape.size());
    for (size_t axis = 0; axis + 1 < shape.size(); ++axis)
      shape[axis] = unify(shape[axis], piece[axis], "the sizes of the tensors to join");
  }
  if (!params.joined)
    unify(data.back(), params.weights.channels, "the channels of the data and of the weights");
  if (params.gates)
    unify(product(ctx.shape(params.gates)), data.front() * data.back(), "the gates and the channels");
  shape.back() = params.weights.columns;
  set_result_shape(ctx, params.post_ops, std::move(shape));
}

}  // namespace

Call bind_gemm(const BindRequest& request, const GemmParams& params, const MicroKernel* choice) {
  const ConvGeometry geometry = geometry_of(request, params);
  Call call = bind_method(request, params, geometry, choice);
  call.flops = convolution_flops(geometry, params);
  if (params.post_ops.residual) call.overwritable = {params.post_ops.residual.index};
  return call;
}

StepKinds gemm_steps() {
  const Bind bind = [](const BindRequest& request) {
    return bind_gemm(request, ops::kGemm.params(request.node));
  };
  return {{ops::kGemm, bind, infer_gemm}};
}

}  // namespace planish::cpu
