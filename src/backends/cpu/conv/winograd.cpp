// A 3x3 convolution as one small GEMM per point of a transformed tile: F(4,3) needs a quarter of the direct
// method's multiplications, and F(2,3) four ninths.
#include "backends/cpu/conv/winograd.hpp"

#include "backends/cpu/conv/winograd_fallback.hpp"
#include "backends/cpu/gemm/epilogue.hpp"
#include "backends/cpu/gemm/micro_kernel.hpp"

namespace planish::cpu {
namespace {

struct Winograd {
  Winograd(const BindRequest& request, const GemmParams& params, const ConvGeometry& geometry,
           size_t bytes = 0)
      : zeros(bytes, geometry.channels),
        kernel(bind_micro_kernel({request, params.weights, INT64_MAX, geometry.channels / params.groups()}, 0,
                                 bytes)),
        tiling(request, params, geometry, kFloatBytes, bytes),
        groups(params.groups()),
        transforms(tiling.size == 2 ? winograd_kernels().two : winograd_kernels().four),
        epilogue(params.post_ops) {
    bytes = tiling.parallel_for.own_bytes();
    fallback = WinogradFallback(request, params, geometry, tiling.size,
                                tiling.longest_block() * tiling.size * tiling.size, bytes);
    parallel_for = tiling.parallel_for = tiling.parallel_for.with_own_bytes(bytes);
  }

  void transform_inputs(const Frame& frame, Range tiles, Range channels, float* out,
                        std::byte* scratch) const {
    std::fill_n(zeros.in(scratch), channels.count, 0.0F);
    for (int64_t tile = tiles.first; tile < tiles.end(); ++tile, out += tiling.channels) {
      transforms.input(
          tiling.pixels_of<float>(tile, frame.input(0) + channels.first, zeros.in(scratch)).data(),
          channels.count, out, tiling.point_stride);
    }
  }

  /// One GEMM for each point, and each of the convolution's own groups that these columns hold.
  void multiply(const Frame& frame, int64_t tiles, Range columns, const float* inputs,
                std::byte* scratch) const {
    const int64_t depth = tiling.geometry.channels / groups;
    const int64_t width = groups == 1 ? columns.count : tiling.columns / groups;
    const int64_t packed_width = round_up(width, kPanel);
    auto* const products = reinterpret_cast<float*>(tiling.products.in(scratch));
    int64_t start = columns.first * packed_width / width * tiling.points;
    for (int64_t point = 0; point < tiling.points; ++point) {
      for (int64_t i = 0; i * width < columns.count; ++i, start += packed_width) {
        GemmBlock block{.gemm = {.m = tiles,
                                 .n = width,
                                 .depth = depth,
                                 .a = inputs + point * tiling.point_stride + i * depth,
                                 .a_stride = tiling.channels,
                                 .c = products + point * tiling.product_stride + i * width,
                                 .c_stride = columns.count},
                        .column = start,
                        .next_column = start + packed_width};
        kernel->multiply(frame, block, scratch);
      }
    }
  }

  void activate(float* out, const WinogradTiles::Place& place, int64_t channels) const {
    for (int64_t y = 0; y < place.rows && epilogue.has_second_pass(); ++y) {
      epilogue.finish(out + (place.first_pixel + y * tiling.geometry.width.output) * tiling.columns,
                      place.columns, channels, tiling.columns);
    }
  }

  void finish_group(const Frame& frame, Range tiles, Range group, const float* inputs,
                    std::byte* scratch) const {
    multiply(frame, tiles.count, group, inputs, scratch);
    const auto* const products = reinterpret_cast<const float*>(tiling.products.in(scratch));
    const WinogradStore to = winograd_store(frame, epilogue, group.first);
    WinogradGuard guard = fallback.guard(frame, group, scratch);
    const RejectedOutput* const none_rejected = guard.rejected;
    WinogradOutput output{.point_stride = tiling.product_stride,
                          .channels = group.count,
                          .row_stride = tiling.geometry.width.output * tiling.columns,
                          .pixel_stride = tiling.columns};
    int64_t activated = 0;
    for (int64_t i = 0; i < tiles.count; ++i) {
      const WinogradTiles::Place place = tiling.place_of(tiles.first + i);
      output.products = products + i * group.count;
      output.rows = place.rows;
      output.columns = place.columns;
      output.position = place.first_pixel * tiling.columns;
      transforms.output(output, to, guard);
      // A tile is activated while it is in the first-level cache, unless some outputs are still to come.
      if (guard.rejected != none_rejected) continue;
      activate(to.out, place, group.count);
      ++activated;
    }
    fallback.complete(frame, group, guard, to, scratch);
    if (!epilogue.has_second_pass()) return;
    for (int64_t i = activated; i < tiles.count; ++i)
      activate(to.out, tiling.place_of(tiles.first + i), group.count);
  }

  void run(const Frame& frame) const {
    tiling.run(
        frame,
        [&](Range tiles, Range channels, std::byte* points, std::byte* scratch) {
          const FlushDenormals flush;
          transform_inputs(frame, tiles, channels, reinterpret_cast<float*>(points), scratch);
        },
        [&](Range tiles, Range group, const std::byte* points, std::byte* scratch) {
          const FlushDenormals flush;
          finish_group(frame, tiles, group, reinterpret_cast<const float*>(points), scratch);
        });
  }

  ScratchArray<float> zeros;
  std::shared_ptr<const BoundKernel> kernel;
  WinogradTiles tiling;
  ParallelFor parallel_for;
  int64_t groups;
  WinogradTransforms transforms;
  Epilogue epilogue;
  WinogradFallback fallback;
};

}  // namespace

Call bind_winograd(const BindRequest& request, const GemmParams& params, const ConvGeometry& geometry) {
  const Winograd step(request, params, geometry);
  return call_of(step, step.kernel->describe(step.tiling.size == 2 ? "winograd F(2,3)" : "winograd F(4,3)"));
}

}  // namespace planish::cpu
