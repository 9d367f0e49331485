// Pooling of channels-last images: each output pixel comes from a short list of input pixels.
#include "backends/cpu/conv/geometry.hpp"
#include "backends/cpu/conv/kernels/windows.hpp"
#include "backends/cpu/int8/output_stage.hpp"
#include "backends/cpu/steps.hpp"
#include "backends/cpu/tasks.hpp"

namespace planish::cpu {
namespace {

void infer_pool(InferContext& ctx) {
  const std::optional<Window> window = ops::kPool.params(ctx.node()).window;
  if (window) return ctx.set_shape(0, windowed_shape(ctx, *window, ctx.shape(0, window->rank() + 2).back()));
  Dims shape = ctx.shape(0);
  std::fill(shape.begin() + 1, shape.end() - 1, 1);
  ctx.set_shape(0, std::move(shape));
}

/// Taps that lie in the input or its pads; with `ceil_mode` a window may pass those.
int64_t padded_taps(const ConvAxis& axis, int64_t position) {
  return std::clamp<int64_t>(ceil_div(axis.input + axis.end_pad - axis.source(position, 0), axis.dilation), 0,
                             axis.kernel);
}

ConvGeometry pool_geometry(const std::optional<Window>& window, const Shape& shape) {
  if (window) return {*window, shape};
  ConvGeometry whole;
  whole.batch = shape.front();
  whole.channels = shape.back();
  whole.width.input = whole.width.kernel = product(shape, 1, shape.size() - 1);
  return whole;
}

/// `T` is float or uint8_t.
template <class T>
struct Pool {
  Pool(const BindRequest& request, const PoolParams& params)
      : geometry(pool_geometry(params.window, request.input_shape(params.data))),
        is_max(params.is_max),
        counts_pads(params.counts_pads),
        quant_params(params.quant_params) {
    if (is_max) quant_params[0] = quant_params_of(request.input_type(params.data), 1, nullptr);
    const size_t threads = threads_for(static_cast<double>(geometry.output_pixels() * geometry.channels) *
                                           static_cast<double>(geometry.taps()) / 4,
                                       request.threads);
    parts = Parts::for_threads(geometry.output_rows(), threads);
    size_t bytes = 0;
    rows = ScratchArray<const T*>(bytes, geometry.window_rows());
    pixels = ScratchArray<const T*>(
        bytes, geometry.window_rows() * std::min(geometry.width.kernel, geometry.width.input));
    parallel_for = ParallelFor(request, threads, bytes);
  }

  void pool_pixel(const float* const* list, int64_t count, int64_t divisor, float* out) const {
    if (is_max) return window_kernels().max_of(list, count, geometry.channels, out);
    window_kernels().mean_of(list, count, geometry.channels, static_cast<float>(divisor), out);
  }

  void pool_pixel(const uint8_t* const* list, int64_t count, int64_t divisor, uint8_t* out) const {
    if (is_max) return int8_kernels().max_of(list, count, geometry.channels, quant_params[0].flip, out);
    int8_kernels().mean_of(list, count, geometry.channels, static_cast<double>(divisor), quant_params, out);
  }

  void pool_row(const Frame& frame, int64_t row, std::byte* scratch) const {
    const ConvAxis width = geometry.width;
    const int64_t channels = geometry.channels;
    size_t row_count = 0;
    geometry.for_each_source_row(row, [&](int64_t /*index*/, int64_t source) {
      if (source >= 0) rows.in(scratch)[row_count++] = frame.input<T>(0) + source * width.input * channels;
    });
    const int64_t padded_rows =
        padded_taps(geometry.height, row % geometry.height.output) *
        padded_taps(geometry.depth, row / geometry.height.output % geometry.depth.output);
    const T** const list = pixels.in(scratch);
    T* out = frame.output<T>() + row * width.output * channels;
    for (int64_t column = 0; column < width.output; ++column, out += channels) {
      int64_t count = 0;
      for (const T* source : std::span(rows.in(scratch), row_count)) {
        for (int64_t tap = 0, x = width.source(column, 0); tap < width.kernel; ++tap, x += width.dilation) {
          if (width.holds(x)) list[count++] = source + x * channels;
        }
      }
      const int64_t divisor = counts_pads ? padded_rows * padded_taps(width, column) : count;
      count_work(count * channels);
      pool_pixel(list, count, std::max<int64_t>(divisor, 1), out);
    }
  }

  void run(const Frame& frame) const {
    parallel_for.run(frame, parts.count(), [&](int64_t part, std::byte* scratch) {
      for (int64_t row = parts[part].first; row < parts[part].end(); ++row) pool_row(frame, row, scratch);
    });
  }

  ConvGeometry geometry;
  bool is_max;
  bool counts_pads;
  std::array<QuantParams, 2> quant_params;
  Parts parts;
  ScratchArray<const T*> rows, pixels;
  ParallelFor parallel_for;
};

Call bind_pool(const BindRequest& request) {
  const PoolParams params = ops::kPool.params(request.node);
  const std::string kernel = params.is_max ? "max pool" : "average pool";
  return is_8_bit(request.inputs[0]->dtype) ? call_of(Pool<uint8_t>(request, params), "int8 " + kernel)
                                            : call_of(Pool<float>(request, params), kernel);
}

}  // namespace

StepKinds pooling_steps() {
  return {{ops::kPool, bind_pool, infer_pool}};
}

}  // namespace planish::cpu
