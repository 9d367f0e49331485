// An inverted-residual block in int8. A thread takes a band of rows through all three layers, so the wide
// tensors in between stay in its own cache, and no thread waits for another between layers.
#include <numeric>

#include "backends/cpu/gemm/driver.hpp"
#include "backends/cpu/lowering.hpp"
#include "backends/cpu/steps.hpp"
#include "base/dtype.hpp"
#include "base/os/os.hpp"
#include "passes/analysis/queries.hpp"

namespace planish::cpu {
namespace {

// Each band expands again the rows that it shares with its neighbours.
constexpr int64_t kMinBandRows = 3;

enum Int8Stage : uint8_t { kExpansion, kFilter, kProjection, kStageCount };

const Window& filter_window(const Int8BottleneckParams& block) {
  return block.layers[kFilter].convolution.value().window;
}

class Int8Bottleneck {
 public:
  Int8Bottleneck(const BindRequest& request, const Int8BottleneckParams& block)
      : geometry_(filter_window(block), request.input_shape(0)), input_count_(request.inputs.size()) {
    const int64_t wide = block.layers[kFilter].weights.columns, columns = request.output_shape().back();
    const ConvAxis &height = geometry_.height, &width = geometry_.width;
    flops =
        2.0 * static_cast<double>(wide * (geometry_.batch * height.input * width.input * geometry_.channels +
                                          geometry_.output_pixels() * (geometry_.taps() + columns)));
    const auto threads = static_cast<int64_t>(threads_for(machine::cycles_at(2, flops), request.threads));
    const int64_t wide_bytes = wide * (height.input * width.input + height.output * width.output);
    int64_t count = ceil_div(wide_bytes, os::level2_cache_bytes());
    // A few bands must divide evenly among the threads.
    if (geometry_.batch * count < 4 * threads)
      count = round_up(count, threads / std::gcd(threads, geometry_.batch));
    const Parts rows(height.output, std::min(count, height.output / kMinBandRows));
    // With too few bands for the threads, these share each layer instead.
    const bool shares_layers = geometry_.batch * rows.count() < threads;
    size_t layer_bytes = 0;
    int64_t tallest = 0;
    for (int64_t i = 0; i < rows.count(); ++i) {
      const Band& band =
          bands_.emplace_back(bind_band(request, block, rows[i], shares_layers ? request.threads : 1));
      tallest = std::max(tallest, band.sources.count);
      for (const Call& layer : band.layers) layer_bytes = std::max(layer_bytes, layer.scratch_bytes);
    }
    for (int stage = 0; stage < kStageCount; ++stage) data_places_[stage] = block.layers[stage].data.index;
    result_row_ = width.output * columns;
    size_t bytes = 0;
    layer_scratch_ = ScratchArray<std::byte>(bytes, static_cast<int64_t>(layer_bytes));
    inputs_ = ScratchArray<const void*>(bytes, static_cast<int64_t>(input_count_));
    expanded_ = ScratchArray<uint8_t>(bytes, tallest * width.input * wide);
    filtered_ = ScratchArray<uint8_t>(bytes, rows.longest() * width.output * wide);
    parallel_for = ParallelFor(request, shares_layers ? 1 : threads, bytes);
  }

  void run(const Frame& frame) const {
    parallel_for.run(frame, geometry_.batch * std::ssize(bands_), [&](int64_t task, std::byte* scratch) {
      const int64_t image = task / std::ssize(bands_);
      const Band& band = bands_[task % bands_.size()];
      const int64_t source_row = image * geometry_.height.input + band.sources.first;
      const int64_t result_row = image * geometry_.height.output + band.first_row;
      const std::array<void*, kStageCount> results{expanded_.in(scratch), filtered_.in(scratch),
                                                   frame.output<uint8_t>() + result_row * result_row_};
      const void** const inputs = inputs_.in(scratch);
      std::copy_n(frame.inputs, input_count_, inputs);
      const void* data = frame.input<uint8_t>(0) + source_row * geometry_.width.input * geometry_.channels;
      for (int stage = 0; stage < kStageCount; ++stage) {
        inputs[0] = inputs[data_places_[stage]] = std::exchange(data, results[stage]);
        if (band.layers[stage].run)
          band.layers[stage].run({inputs, &results[stage], layer_scratch_.in(scratch), frame.workers});
      }
    });
  }

  ParallelFor parallel_for;
  double flops;

 private:
  struct Band {
    int64_t first_row;
    /// The input rows that it reads.
    Range sources;
    std::array<Call, kStageCount> layers{};
  };

  /// Binds each layer as if the band were a whole image.
  Band bind_band(const BindRequest& request, Int8BottleneckParams block, Range rows, size_t threads) const {
    const ConvAxis &height = geometry_.height, &width = geometry_.width;
    const int64_t top = height.source(rows.first, 0),
                  bottom = height.source(rows.end() - 1, height.kernel - 1) + 1;
    const int64_t first = std::max<int64_t>(top, 0), end = std::min(bottom, height.input);
    Window& window = block.layers[kFilter].convolution.value().window;
    window.padding = Window::Padding::given;
    window.pads = {first - top, width.pad, bottom - end, width.end_pad};

    Band band{rows.first, {first, end - first}};
    std::vector<const Fact*> inputs(request.inputs.begin(), request.inputs.end());
    Fact data = Fact::tensor(inputs[0]->dtype, Dims{1, end - first, width.input, geometry_.channels});
    for (int stage = 0; stage < kStageCount; ++stage) {
      const GemmParams& layer = block.layers[stage];
      const bool is_filtered = stage != kExpansion;
      const Fact result = Fact::tensor(layer.int8.value().result_type,
                                       Dims{1, is_filtered ? rows.count : end - first,
                                            is_filtered ? width.output : width.input, layer.weights.columns});
      inputs[0] = inputs[layer.data.index] = &data;
      // An image may be all padding.
      if (product(*result.shape) != 0)
        band.layers[stage] = bind_gemm({request.node, inputs, {&result, 1}, threads}, layer);
      data = result;
    }
    return band;
  }

  ConvGeometry geometry_;
  size_t input_count_;
  std::array<uint32_t, kStageCount> data_places_{};
  int64_t result_row_;
  std::vector<Band> bands_;
  ScratchArray<std::byte> layer_scratch_;
  ScratchArray<const void*> inputs_;
  ScratchArray<uint8_t> expanded_, filtered_;
};

Call bind_int8_bottleneck(const BindRequest& request) {
  const Int8Bottleneck block(request, ops::kInt8Bottleneck.params(request.node));
  return call_of(block, "int8 gemm+depthwise+gemm", block.flops);
}

void infer_int8_bottleneck(InferContext& ctx) {
  const Int8BottleneckParams block = ops::kInt8Bottleneck.params(ctx.node());
  const GemmParams& projection = block.layers[kProjection];
  ctx.set_dtype(0, projection.int8.value().result_type);
  unify(ctx.shape(0, 4).back(), block.layers[kExpansion].weights.channels,
        "the channels of the data and of the weights");
  ctx.set_shape(0, windowed_shape(ctx, filter_window(block), projection.weights.columns));
}

bool suits_stage(const GemmParams& layer, int stage) {
  if (!layer.int8 || !is_8_bit(layer.int8->result_type) || !layer.convolution) return false;
  const Window& window = layer.convolution->window;
  if (window.rank() != 2) return false;
  // Every band must read some row of the image.
  if (stage == kFilter)
    return layer.method() == ConvMethod::depthwise &&
           std::max(window.pads[0], window.pads[2]) < window.extent(0);
  return layer.groups() == 1 && layer.method() == ConvMethod::indirect && window.kernel == Ints{1, 1} &&
         window.strides == Ints{1, 1} && window.pads == Ints(4);
}

}  // namespace

Ids fuse_int8_bottleneck(Builder& builder, const Node& node) {
  Int8BottleneckParams block;
  const Node* producer = &node;
  for (int stage = kProjection; stage >= kExpansion; --stage) {
    const std::optional<GemmParams> layer = ops::kGemm.match(producer);
    if (!layer || !suits_stage(*layer, stage)) return {};
    block.layers[stage] = *layer;
    producer = sole_producer(builder, layer->data.id);
  }
  for (GemmParams& layer : block.layers) layer.data = block.layers[kExpansion].data;
  return ops::kInt8Bottleneck.emit(builder, block);
}

StepKinds int8_bottleneck_steps() {
  return {{ops::kInt8Bottleneck, bind_int8_bottleneck, infer_int8_bottleneck}};
}

}  // namespace planish::cpu
