// The int8 convolutions that are no plain GEMM: by Winograd's method, and depthwise.
#include "backends/cpu/conv/depthwise_rows.hpp"
#include "backends/cpu/conv/winograd_tiles.hpp"
#include "backends/cpu/int8/output_stage.hpp"

namespace planish::cpu {
namespace {

struct IntegerWinograd {
  static constexpr int64_t kMaxTileOutputs = 4 * 4;

  IntegerWinograd(const BindRequest& request, const GemmParams& params, const ConvGeometry& geometry,
                  size_t own_bytes = 0, size_t shared_bytes = 0)
      : layer(request, params, shared_bytes),
        weights(params.weights.values),
        padding(own_bytes, geometry.channels),
        sums(own_bytes, kMaxTileOutputs * kWinogradColumns),
        tiling(request, params, geometry, sizeof(int16_t), own_bytes, shared_bytes),
        parallel_for(tiling.parallel_for),
        transforms(tiling.size == 2 ? integer_winograd_kernels().two : integer_winograd_kernels().four) {}

  void transform_inputs(const Frame& frame, Range tiles, std::byte* points, std::byte* scratch) const {
    const int64_t channels = tiling.geometry.channels;
    const QuantParams data = layer.data_quant_params(frame);
    std::fill_n(padding.in(scratch), channels, data.zero());
    auto* out = reinterpret_cast<int16_t*>(points);
    for (int64_t tile = tiles.first; tile < tiles.end(); ++tile, out += channels) {
      transforms.input(tiling.pixels_of<uint8_t>(tile, frame.input<uint8_t>(0), padding.in(scratch)).data(),
                       channels, data, out, tiling.point_stride);
    }
  }

  void finish_group(const Frame& frame, Range tiles, Range group, const std::byte* points,
                    std::byte* scratch) const {
    constexpr int64_t kWordBytes = sizeof(int16_t);
    const int64_t pairs = tiling.geometry.channels / 2;
    auto* const products = reinterpret_cast<int32_t*>(tiling.products.in(scratch));
    const auto* b = frame.input<int32_t>(weights, group.first * tiling.points * pairs);
    for (int64_t point = 0; point < tiling.points; ++point, b += group.count * pairs) {
      integer_gemm_kernels().multiply_int16({.m = tiles.count,
                                             .n = group.count,
                                             .groups = pairs,
                                             .a = points + point * tiling.point_stride * kWordBytes,
                                             .a_stride = pairs * kGroupBytes,
                                             .b = b,
                                             .panel_stride = pairs * kPanel,
                                             .c = products + point * tiling.product_stride,
                                             .c_stride = group.count});
    }
    for (int64_t i = 0; i < tiles.count; ++i) {
      transforms.output(products + i * group.count, tiling.product_stride, group.count, sums.in(scratch));
      const WinogradTiles::Place place = tiling.place_of(tiles.first + i);
      for (int64_t y = 0; y < place.rows; ++y) {
        layer.finish(frame, sums.in(scratch) + y * tiling.size * group.count, group.count,
                     {place.first_pixel + y * tiling.geometry.width.output, place.columns}, group);
      }
    }
  }

  void run(const Frame& frame) const {
    layer.prepare(frame, 0);
    tiling.run(
        frame,
        [&](Range tiles, Range /*channels*/, std::byte* points, std::byte* scratch) {
          transform_inputs(frame, tiles, points, scratch);
        },
        [&](Range tiles, Range group, const std::byte* points, std::byte* scratch) {
          finish_group(frame, tiles, group, points, scratch);
        });
  }

  OutputStage layer;
  InputRef weights;
  ScratchArray<uint8_t> padding;
  ScratchArray<int32_t> sums;
  WinogradTiles tiling;
  ParallelFor parallel_for;
  IntegerWinogradTransforms transforms;
};

/// The usual depthwise layer, which has a kernel of its own.
struct Int8Depthwise3x3 {
  static bool suits(const BindRequest& request, const ConvGeometry& geometry) {
    return is_8_bit(request.outputs[0].dtype) && geometry.window_rows() == 3 && geometry.width.kernel == 3 &&
           geometry.width.dilation == 1 && geometry.width.stride <= 2 &&
           geometry.channels >= Int8Depthwise::kMinChannels;
  }

  Int8Depthwise3x3(const BindRequest& request, const GemmParams& params, const ConvGeometry& given_geometry,
                   size_t shared_bytes = 0)
      : geometry(given_geometry),
        layer(request, params, shared_bytes),
        weights(params.weights.values),
        row_length(geometry.width.input * geometry.channels),
        padding(shared_bytes, std::max(row_length, geometry.channels)),
        convolve(geometry.width.stride == 1 ? int8_depthwise_kernels().stride_one
                                            : int8_depthwise_kernels().stride_two) {
    const size_t threads =
        threads_for(machine::cycles_at(0.75, convolution_flops(geometry, params)), request.threads);
    // For every few channels the kernel pairs up their weights and passes over the band, so a band must not
    // be too small.
    constexpr int64_t kBandPixels = 56;
    const int64_t count = ceil_div(geometry.output_pixels(), kBandPixels);
    bands = Parts(geometry.output_rows(), round_up(count, static_cast<int64_t>(threads)));
    size_t bytes = 0;
    sources = ScratchArray<const uint8_t*>(bytes, 3 * bands.longest());
    parallel_for = ParallelFor(request, threads, bytes, shared_bytes);
  }

  void run(const Frame& frame) const {
    const QuantParams data = layer.data_quant_params(frame);
    layer.prepare(frame, data.zero_point);
    uint8_t* const zeros = padding.in(frame.scratch);
    std::fill_n(zeros, std::max(row_length, geometry.channels), data.zero());
    parallel_for.run(frame, bands.count(), [&](int64_t band, std::byte* scratch) {
      const Range rows = bands[band];
      const ConvAxis& width = geometry.width;
      const uint8_t** source = sources.in(scratch);
      for (int64_t row = rows.first; row < rows.end(); ++row) {
        geometry.for_each_source_row(row, [&](int64_t /*kernel_row*/, int64_t input_row) {
          *source++ = input_row < 0 ? zeros : frame.input<uint8_t>(0) + input_row * row_length;
        });
      }
      convolve({rows.count, sources.in(scratch), zeros, width.input, width.output, width.pad, data.flip,
                frame.input(weights)},
               layer.block_of(frame, {rows.first * width.output, rows.count * width.output},
                              {0, geometry.channels}));
    });
  }

  ConvGeometry geometry;
  OutputStage layer;
  InputRef weights;
  int64_t row_length;
  ScratchArray<uint8_t> padding;
  Int8DepthwiseKernels::Convolve convolve;
  Parts bands;
  ScratchArray<const uint8_t*> sources;
  ParallelFor parallel_for;
};

/// Any other depthwise layer uses the float kernels, on whole numbers that stay below 2^24 and so are exact.
struct IntegerDepthwise {
  IntegerDepthwise(const BindRequest& request, const GemmParams& params, const ConvGeometry& given_geometry,
                   size_t shared_bytes = 0)
      : geometry(given_geometry),
        layer(request, params, shared_bytes),
        weights(params.weights.values),
        row_length(geometry.width.input * geometry.channels),
        ring_size((geometry.height.kernel - 1) * geometry.height.dilation + 1) {
    const size_t threads =
        threads_for(machine::cycles_at(0.5, convolution_flops(geometry, params)), request.threads);
    // Each band converts again the input rows that it shares with the one above, so there are few bands.
    bands = Parts(geometry.output_rows(), static_cast<int64_t>(threads));
    size_t bytes = 0;
    rows = DepthwiseRows(geometry, geometry.channels, 1, bytes);
    ring = ScratchArray<float>(bytes, ring_size * row_length);
    held = ScratchArray<int64_t>(bytes, ring_size);
    no_bias = ScratchArray<float>(bytes, padded_bias_size(geometry.channels));
    sums = ScratchArray<float>(bytes, geometry.width.output * geometry.channels + kPanel);
    parallel_for = ParallelFor(request, threads, bytes, shared_bytes);
  }

  const float* decoded(const Frame& frame, int64_t row, std::byte* scratch) const {
    const int64_t slot = row % ring_size;
    float* const values = ring.in(scratch) + slot * row_length;
    if (held.in(scratch)[slot] != row) {
      int8_kernels().dequantise(frame.input<uint8_t>(0) + row * row_length, row_length,
                                layer.data_quant_params(frame), values);
      held.in(scratch)[slot] = row;
    }
    return values;
  }

  void run(const Frame& frame) const {
    layer.prepare(frame, 0);
    parallel_for.run(frame, bands.count(), [&](int64_t band, std::byte* scratch) {
      rows.prepare(scratch);
      std::fill_n(held.in(scratch), ring_size, -1);
      // The last vector of a row reads past its end.
      std::fill_n(sums.in(scratch) + geometry.width.output * geometry.channels, kPanel, 0.0F);
      map_kernels().fill(0, no_bias.in(scratch), padded_bias_size(geometry.channels));
      for (int64_t row = bands[band].first; row < bands[band].end(); ++row) {
        geometry.for_each_source_row(row, [&](int64_t index, int64_t source) {
          rows.sources(scratch)[index] = source < 0 ? nullptr : decoded(frame, source, scratch);
        });
        rows.convolve(frame.input(weights), no_bias.in(scratch), {}, sums.in(scratch), scratch);
        layer.finish(frame, sums.in(scratch), geometry.channels,
                     {row * geometry.width.output, geometry.width.output}, {0, geometry.channels});
      }
    });
  }

  ConvGeometry geometry;
  OutputStage layer;
  InputRef weights;
  int64_t row_length, ring_size;
  Parts bands;
  DepthwiseRows rows;
  ScratchArray<float> ring, no_bias, sums;
  /// Which row is in each slot of the ring.
  ScratchArray<int64_t> held;
  ParallelFor parallel_for;
};

}  // namespace

Call bind_int8_winograd(const BindRequest& request, const GemmParams& params, const ConvGeometry& geometry) {
  return call_of(IntegerWinograd(request, params, geometry),
                 params.method() == ConvMethod::winograd2 ? "int8 winograd F(2,3)" : "int8 winograd F(4,3)");
}

Call bind_int8_depthwise(const BindRequest& request, const GemmParams& params, const ConvGeometry& geometry) {
  if (Int8Depthwise3x3::suits(request, geometry))
    return call_of(Int8Depthwise3x3(request, params, geometry), "int8 depthwise 3x3");
  return call_of(IntegerDepthwise(request, params, geometry), "int8 depthwise");
}

}  // namespace planish::cpu
