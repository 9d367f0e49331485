// A 3x3 convolution as one small matrix product per point of a transformed tile: F(4,3) needs a quarter of
// the direct method's multiplications, and F(2,3) four ninths.
#include "backends/cpu/steps/winograd.hpp"

#include "backends/cpu/steps/epilogue.hpp"
#include "backends/cpu/steps/weights.hpp"

namespace planish::cpu {
namespace {

struct Winograd {
  Winograd(const BindRequest& request, const Sweep& sweep, int64_t size, size_t bytes = 0)
      : zeros(bytes, sweep.channels),
        weights(request, bytes),
        tiling(request, sweep, size, kFloatBytes, bytes),
        crew(tiling.crew),
        input_count(request.inputs.size()),
        transforms(size == 2 ? winograd_kernels().two : winograd_kernels().four),
        epilogue(request.node.attrs) {}

  void transform_inputs(const Frame& frame, Range tiles, float* out, std::byte* scratch) const {
    const int64_t channels = tiling.sweep.channels;
    std::fill_n(zeros.in(scratch), channels, 0.0F);
    for (int64_t tile = tiles.first; tile < tiles.end(); ++tile, out += channels) {
      transforms.input(tiling.pixels_of<float>(tile, frame.input(0), zeros.in(scratch)).data(), channels, out,
                       tiling.point_stride);
    }
  }

  void finish_group(const Frame& frame, Range tiles, Range group, const float* inputs,
                    std::byte* scratch) const {
    const int64_t channels = tiling.sweep.channels;
    auto* const products = reinterpret_cast<float*>(tiling.products.in(scratch));
    for (int64_t point = 0; point < tiling.points; ++point) {
      const int64_t start = group.first * tiling.points + point * group.count;
      Gemm gemm{.m = tiles.count,
                .n = group.count,
                .depth = channels,
                .a = inputs + point * tiling.point_stride,
                .a_stride = channels,
                .c = products + point * tiling.product_stride,
                .c_stride = group.count};
      weights.multiply(gemm, frame, start, start + group.count, scratch);
    }
    WinogradOutput output{.point_stride = tiling.product_stride,
                          .channels = group.count,
                          .bias = frame.input(Epilogue::kBias) + group.first,
                          .row_stride = tiling.sweep.width.output * tiling.columns,
                          .pixel_stride = tiling.columns,
                          .clamp = epilogue.clamp};
    for (int64_t i = 0; i < tiles.count; ++i) {
      const WinogradTiles::Place place = tiling.place_of(tiles.first + i);
      const int64_t position = place.first_pixel * tiling.columns + group.first;
      output.products = products + i * group.count;
      output.rows = place.rows;
      output.columns = place.columns;
      output.out = frame.output() + position;
      output.residual = Epilogue::optional_input(frame, Epilogue::kResidual, input_count, position);
      transforms.output(output);
      for (int64_t y = 0; y < output.rows; ++y)
        epilogue.finish(output.out + y * output.row_stride, output.columns, group.count, tiling.columns);
    }
  }

  void run(const Frame& frame) const {
    tiling.run(
        frame,
        [&](Range tiles, std::byte* points, std::byte* scratch) {
          const FlushDenormals flush;
          transform_inputs(frame, tiles, reinterpret_cast<float*>(points), scratch);
        },
        [&](Range tiles, Range group, const std::byte* points, std::byte* scratch) {
          const FlushDenormals flush;
          finish_group(frame, tiles, group, reinterpret_cast<const float*>(points), scratch);
        });
  }

  ScratchArray<float> zeros;
  Weights weights;
  WinogradTiles tiling;
  Crew crew;
  size_t input_count;
  WinogradTransforms transforms;
  Epilogue epilogue;
};

}  // namespace

Call bind_winograd(const BindRequest& request, const Sweep& sweep, int64_t size) {
  const Winograd step(request, sweep, size);
  return call_of(step, step.weights.describe(size == 2 ? "winograd F(2,3)" : "winograd F(4,3)"));
}

}  // namespace planish::cpu
