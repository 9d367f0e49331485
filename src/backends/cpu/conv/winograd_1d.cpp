// Winograd's method in one dimension, as in models of speech: from a half to three quarters of the direct
// method's multiplications. Tiles are numbered by their first pixel, so that memory is passed over in order
// whatever the dilation.
#include <utility>

#include "backends/cpu/conv/winograd.hpp"
#include "backends/cpu/conv/winograd_fallback.hpp"
#include "backends/cpu/gemm/epilogue.hpp"
#include "backends/cpu/gemm/micro_kernel.hpp"
#include "base/os/os.hpp"

namespace planish::cpu {
namespace {

// The output transform magnifies the rounding of the sums, and a vocoder magnifies that again. In slices this
// shallow they round nearly as little as the direct method's.
constexpr int64_t kSliceDepth = kDepthBlock / 4;

struct Winograd1d {
  Winograd1d(const BindRequest& request, const GemmParams& params, const ConvGeometry& geometry)
      : axis(geometry.width),
        pieces(axis.kernel),
        sequences(geometry.batch),
        channels(geometry.channels),
        columns(params.weights.columns),
        overhang((pieces.count - 1) * axis.dilation),
        epilogue(params.post_ops) {
    const int64_t tiles = pieces.tiles(axis.output, axis.dilation);
    const int64_t width = std::min(columns, kWinogradColumns);
    const size_t threads =
        threads_for(machine::cycles_at(1.5, convolution_flops(geometry, params)), request.threads);
    // Every block reads all the weights, so it is taller where they are large.
    const int64_t fitting = os::level2_cache_bytes() / 4 / (kPoints1d * (channels + width) * kFloatBytes);
    const int64_t least = channels * columns > 128 * 128 ? 12 * kTileRows : 4 * kTileRows;
    blocks = Parts(tiles, ceil_div(tiles, std::max(least, fitting)), kTileRows);
    const bool has_enough_blocks = sequences * blocks.count() >= 4 * static_cast<int64_t>(threads);
    parts = Parts(columns, has_enough_blocks ? 1 : static_cast<int64_t>(threads), kWinogradColumns);

    // An extra cache line keeps the points of a tile from all falling in one set of the cache.
    point_stride = (blocks.longest() + overhang) * channels + kPanel;
    product_stride = blocks.longest() * width + kPanel;
    size_t bytes = 0;
    zeros = ScratchArray<float>(bytes, channels);
    starts = ScratchArray<int64_t>(bytes, blocks.longest() + overhang);
    indirection = ScratchArray<const float*>(bytes, blocks.longest() * pieces.count);
    points = ScratchArray<float>(bytes, kPoints1d * point_stride);
    products = ScratchArray<float>(bytes, kPoints1d * product_stride);
    kernel = bind_micro_kernel({request, params.weights, INT64_MAX, channels, pieces.count, true}, 0, bytes);
    fallback =
        WinogradFallback(request, params, geometry, pieces.size, blocks.longest() * pieces.size, bytes);
    parallel_for = ParallelFor(request, threads, bytes);
  }

  const int64_t* list_starts(Range tiles, int64_t pad, std::byte* scratch) const {
    int64_t phase = tiles.first % axis.dilation;
    int64_t base = (tiles.first - phase) * pieces.size - pad;
    for (int64_t& start : std::span(starts.in(scratch), tiles.count)) {
      start = base + phase;
      if (++phase == axis.dilation) base += std::exchange(phase, 0) * pieces.size;
    }
    return starts.in(scratch);
  }

  void multiply(const Frame& frame, int64_t tiles, Range group, std::byte* scratch) const {
    for (int64_t point = 0; point < kPoints1d; ++point) {
      const float** pointer = indirection.in(scratch);
      for (int64_t piece = 0; piece < pieces.count; ++piece) {
        const float* const first =
            points.in(scratch) + point * point_stride + piece * axis.dilation * channels;
        for (int64_t tile = 0; tile < tiles; ++tile) *pointer++ = first + tile * channels;
      }
      const int64_t start = group.first * kPoints1d + point * group.count;
      GemmBlock block{.gemm = {.m = tiles,
                               .n = group.count,
                               .depth = channels,
                               .taps = pieces.count,
                               .indirection = indirection.in(scratch),
                               .c = products.in(scratch) + point * product_stride,
                               .c_stride = group.count,
                               .b_is_cached = pieces.count * channels * group.count <= 64 * 64,
                               .max_slice_depth = kSliceDepth},
                      .column = start,
                      .next_column = start + group.count};
      kernel->multiply(frame, block, scratch);
    }
  }

  void finish(const Frame& frame, const Tiles1d& results, int64_t sequence, Range group,
              std::byte* scratch) const {
    const int64_t position = sequence * axis.output * columns;
    const WinogradStore to = winograd_store(frame, epilogue, group.first);
    WinogradGuard guard = fallback.guard(frame, group, scratch);
    winograd_kernels().output_1d(results, position, columns, to, guard);
    fallback.complete(frame, group, guard, to, scratch);
    if (!epilogue.has_second_pass()) return;
    for (const int64_t start : std::span(results.starts, results.count)) {
      epilogue.finish(to.out + position + start * columns,
                      std::min(pieces.size, ceil_div(axis.output - start, axis.dilation)), results.channels,
                      axis.dilation * columns);
    }
  }

  void run_block(const Frame& frame, int64_t sequence, Range tiles, Range part, std::byte* scratch) const {
    const FlushDenormals flush;
    const Range read{tiles.first, tiles.count + overhang};
    std::fill_n(zeros.in(scratch), channels, 0.0F);
    winograd_kernels().input_1d({read.count, pieces.size, list_starts(read, axis.pad, scratch), axis.input,
                                 axis.dilation, channels, points.in(scratch), point_stride},
                                frame.input(0) + sequence * axis.input * channels, zeros.in(scratch));
    const int64_t* const output_starts = list_starts(tiles, 0, scratch);
    for (int64_t column = part.first; column < part.end(); column += kWinogradColumns) {
      const Range group{column, std::min(kWinogradColumns, part.end() - column)};
      multiply(frame, tiles.count, group, scratch);
      finish(frame,
             {tiles.count, pieces.size, output_starts, axis.output, axis.dilation, group.count,
              products.in(scratch), product_stride},
             sequence, group, scratch);
    }
  }

  void run(const Frame& frame) const {
    const int64_t all_blocks = sequences * blocks.count();
    parallel_for.run(frame, parts.count() * all_blocks, [&](int64_t task, std::byte* scratch) {
      run_block(frame, task % all_blocks / blocks.count(), blocks[task % blocks.count()],
                parts[task / all_blocks], scratch);
    });
  }

  ConvAxis axis;
  KernelPieces pieces;
  int64_t sequences, channels, columns;
  /// The tiles past a block that its last pieces read.
  int64_t overhang;
  Epilogue epilogue;
  /// How the tiles of one sequence, and the columns, are cut into tasks.
  Parts blocks, parts;
  int64_t point_stride, product_stride;
  ScratchArray<int64_t> starts;
  ScratchArray<const float*> indirection;
  ScratchArray<float> zeros, points, products;
  std::shared_ptr<const BoundKernel> kernel;
  WinogradFallback fallback;
  ParallelFor parallel_for;
};

}  // namespace

Call bind_winograd_1d(const BindRequest& request, const GemmParams& params, const ConvGeometry& geometry) {
  const Winograd1d step(request, params, geometry);
  return call_of(step, step.kernel->describe("1-D winograd"));
}

}  // namespace planish::cpu
