// Depthwise convolution, alone or in a bottleneck block: expand, depthwise, project. The wide tensors in
// between then exist only as a few rows of pixels in cache.
#include "backends/cpu/conv/depthwise_rows.hpp"
#include "backends/cpu/reduction/kernels/rows.hpp"
#include "backends/cpu/steps.hpp"

namespace planish::cpu {
namespace {

void infer_depthwise(InferContext& ctx) {
  const DepthwiseParams params = ops::kDepthwise.params(ctx.node());
  Dims shape = windowed_shape(ctx, params.window,
                              params.projection ? params.projection->weights.columns : params.channels);
  unify(ctx.shape(params.data).back(),
        params.expansion ? params.expansion->weights.channels : params.channels,
        "the channels of the data and of the weights");
  set_result_shape(ctx, params.projection ? params.projection->post_ops : params.post_ops, shape);
  shape[shape.size() - 2] = 1;
  ctx.set_shape(1, std::move(shape));
}

/// One of the layers of a block.
struct Layer {
  Layer(InputRef packed, const PostOps& post_ops) : weights(packed), epilogue(post_ops) {}
  explicit Layer(const std::optional<DepthwiseParams::Pointwise>& layer)
      : Layer(layer ? Layer(layer->weights.values, layer->post_ops) : Layer({}, {})) {}

  InputRef weights;
  Epilogue epilogue;
};

struct Bottleneck {
  Bottleneck(const BindRequest& request, const DepthwiseParams& params)
      : geometry(params.window, request.input_shape(params.data)),
        wide(params.channels),
        members(wide / params.groups),
        columns(request.output_shape().back()),
        expands(params.expansion.has_value()),
        projects(params.projection.has_value()),
        averages(request.node.output(1) != kNoValue),
        expansion(params.expansion),
        depthwise(params.weights, params.post_ops),
        projection(params.projection),
        ring_rows((geometry.height.kernel - 1) * geometry.height.dilation + 1),
        row_floats(geometry.width.input * wide) {
    const size_t threads = threads_for(machine::cycles_at(1, flops()), request.threads);
    // Each band must expand again the rows that it shares with its neighbour, so there are few bands.
    const auto team = static_cast<int64_t>(threads);
    bands = Parts(geometry.output_rows(), expands || team == 1 ? team : 4 * team);
    size_t bytes = 0;
    rows = DepthwiseRows(geometry, wide, members, bytes);
    ring = ScratchArray<float>(bytes, expands ? ring_rows * row_floats : 0);
    held = ScratchArray<int64_t>(bytes, ring_rows);
    filtered = ScratchArray<float>(bytes, projects ? geometry.width.output * wide : 0);
    parallel_for = ParallelFor(request, threads, bytes);
  }

  double flops() const {
    const int64_t expanded =
        expands ? geometry.batch * geometry.height.input * geometry.width.input * geometry.channels : 0;
    return 2.0 * static_cast<double>(wide) *
           static_cast<double>(expanded + geometry.output_pixels() *
                                              (members * geometry.taps() + (projects ? columns : 0)));
  }

  const float* wide_row(const Frame& frame, int64_t source, std::byte* scratch) const {
    const float* const narrow = frame.input(0) + source * geometry.width.input * geometry.channels;
    if (!expands) return narrow;
    const int64_t place = source % ring_rows;
    float* const row = ring.in(scratch) + place * row_floats;
    if (held.in(scratch)[place] == source) return row;
    held.in(scratch)[place] = source;
    Gemm gemm{.m = geometry.width.input,
              .n = wide,
              .depth = geometry.channels,
              .a = narrow,
              .a_stride = geometry.channels,
              .b = frame.input(expansion.weights),
              .bias = expansion.epilogue.bias(frame),
              .c = row,
              .c_stride = wide,
              .b_is_cached = true};
    expansion.epilogue.multiply(gemm);
    return row;
  }

  void average(const float* row, float* means) const {
    gemm_kernels().sum_rows(nullptr, row, columns, geometry.width.output, columns, means);
    row_kernels().scale(means, 1 / static_cast<float>(geometry.width.output), means, columns);
  }

  void run(const Frame& frame) const {
    parallel_for.run(frame, bands.count(), [&](int64_t band, std::byte* scratch) {
      const FlushDenormals flush;
      rows.prepare(scratch);
      std::fill_n(held.in(scratch), ring_rows, -1);
      for (int64_t row = bands[band].first; row < bands[band].end(); ++row) {
        geometry.for_each_source_row(row, [&](int64_t index, int64_t source) {
          rows.sources(scratch)[index] = source < 0 ? nullptr : wide_row(frame, source, scratch);
        });
        const int64_t position = row * geometry.width.output * columns;
        rows.convolve(frame.input(depthwise.weights), depthwise.epilogue.bias(frame), depthwise.epilogue,
                      projects ? filtered.in(scratch) : frame.output() + position, scratch);
        if (averages) average(frame.output() + position, frame.output(1) + row * columns);
        if (!projects) continue;
        Gemm gemm{.m = geometry.width.output,
                  .n = columns,
                  .depth = wide,
                  .a = filtered.in(scratch),
                  .a_stride = wide,
                  .b = frame.input(projection.weights),
                  .bias = projection.epilogue.bias(frame),
                  .c = frame.output() + position,
                  .c_stride = columns,
                  .residual = projection.epilogue.residual(frame, position),
                  .b_is_cached = true,
                  .c_is_far = true};
        projection.epilogue.multiply(gemm);
      }
    });
  }

  ConvGeometry geometry;
  int64_t wide, members, columns;
  bool expands, projects, averages;
  Layer expansion, depthwise, projection;
  int64_t ring_rows, row_floats;
  Parts bands;
  DepthwiseRows rows;
  ScratchArray<float> ring, filtered;
  /// Which input row each place in the ring holds.
  ScratchArray<int64_t> held;
  ParallelFor parallel_for;
};

Call bind_depthwise(const BindRequest& request) {
  const Bottleneck block(request, ops::kDepthwise.params(request.node));
  return call_of(block, text("{}depthwise{}", block.expands ? "gemm+" : "", block.projects ? "+gemm" : ""),
                 block.flops());
}

}  // namespace

StepKinds depthwise_steps() {
  return {{ops::kDepthwise, bind_depthwise, infer_depthwise, 2}};
}

}  // namespace planish::cpu
