// Convolution as a matrix product whose rows are lists of pointers into the image.
#include "backends/cpu/conv/indirection.hpp"
#include "backends/cpu/conv/winograd.hpp"
#include "backends/cpu/gemm/epilogue.hpp"
#include "backends/cpu/gemm/weights.hpp"
#include "backends/cpu/steps.hpp"

namespace planish::cpu {
namespace {

void infer_convolution(InferContext& ctx) {
  const Attributes& attrs = ctx.attrs();
  Dims shape = windowed_shape(ctx, convolution_window(attrs), attrs.get_int("columns"));
  unify(ctx.shape(0).back(), attrs.get_int("channels"), "the channels of the data and of the weights");
  Epilogue::set_shape(ctx, std::move(shape));
}

struct IndirectConvolution {
  IndirectConvolution(const BindRequest& request, const ConvGeometry& geometry, double flops)
      : groups(request.node.attrs.get_int("group", 1)),
        columns(request.node.attrs.get_int("columns") / groups),
        indirection(geometry, groups),
        taps(indirection.taps()),
        depth(indirection.depth()),
        input_count(request.inputs.size()),
        epilogue(request.node.attrs),
        blocks(geometry.output_pixels(), columns, taps * depth, request.threads, skips_zeros(request)) {
    size_t bytes = 0;
    indirection.reserve(blocks.rows.longest(), bytes);
    weights = Weights(request, bytes, geometry.output_pixels(), blocks.rows.longest(), depth);
    parallel_for = ParallelFor(request, threads_for(flops / 32, request.threads), bytes);
  }

  void run(const Frame& frame) const {
    parallel_for.run(frame, groups * blocks.count(), [&](int64_t task, std::byte* scratch) {
      const int64_t group = task % groups;
      const Range rows = blocks.rows_of(task / groups);
      const Range part = blocks.columns_of(task / groups);
      const int64_t position = (rows.first * groups + group) * columns + part.first;
      const int64_t group_start = group * round_up(columns, kPanel);
      Gemm gemm{.m = rows.count,
                .n = part.count,
                .depth = depth,
                .taps = taps,
                .indirection = indirection.list(frame.input(0) + group * depth, rows, 0, scratch),
                .bias = frame.input(Epilogue::kBias) + group * columns + part.first,
                .c = frame.output() + position,
                .c_stride = groups * columns,
                .residual = Epilogue::optional_input(frame, Epilogue::kResidual, input_count, position),
                .b_is_cached = blocks.b_is_cached,
                .c_is_far = true};
      epilogue.multiply(gemm, [&] {
        weights.multiply(gemm, frame, group_start + part.first,
                         group_start + (part.end() < columns ? part.end() : 0), scratch);
      });
    });
  }

  int64_t groups;
  /// Of one group.
  int64_t columns;
  IndirectionBuffer<float> indirection;
  int64_t taps, depth;
  size_t input_count;
  Epilogue epilogue;
  GemmBlocks blocks;
  Weights weights;
  ParallelFor parallel_for;
};

Call bind_convolution(const BindRequest& request) {
  const Attributes& attrs = request.node.attrs;
  const ConvGeometry geometry(convolution_window(attrs), request.input_shape(0));
  const auto method = static_cast<ConvMethod>(attrs.get_int("method"));
  const double flops = convolution_flops(geometry, attrs);
  Call call;
  if (method == ConvMethod::indirect) {
    const IndirectConvolution direct(request, geometry, flops);
    call = call_of(direct, direct.weights.describe("indirect gemm"));
  } else if (method == ConvMethod::winograd_1d) {
    call = bind_winograd_1d(request, geometry);
  } else {
    call = bind_winograd(request, geometry, method == ConvMethod::winograd2 ? 2 : 4);
  }
  call.flops = flops;
  return Epilogue::in_place(std::move(call), request);
}

}  // namespace

StepKinds convolution_steps() {
  return {{ops::kConv, bind_convolution, infer_convolution}};
}

}  // namespace planish::cpu
