// Pooling and resizing of channels-last images: each output pixel comes from a short list of input pixels.
#include "backends/cpu/conv/geometry.hpp"
#include "backends/cpu/conv/kernels/windows.hpp"
#include "backends/cpu/int8/output_stage.hpp"
#include "backends/cpu/reduction/kernels/rows.hpp"
#include "backends/cpu/steps.hpp"
#include "backends/cpu/tasks.hpp"
#include "ops/movement/resize.hpp"

namespace planish::cpu {
namespace {

// Bounds the tables, which are made before the output's size has been checked against the workspace limit.
constexpr int64_t kLongestResizeTable = 1 << 22;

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

/// Resizes two neighbouring axes by weighted sums of the dense rows that follow them.
struct Resize {
  struct Axis {
    explicit Axis(const ResizeAxis& table)
        : input(table.input_size),
          output(table.output_size),
          taps(table.taps),
          sources(table.sources),
          weights(table.weights.begin(), table.weights.end()) {
      for (int64_t i = 0; table.taps == 0 && i < output; ++i) sources.push_back(i);
      taps = std::max<int64_t>(taps, 1);
      weights.resize(sources.size(), 1);
    }

    /// Of rows of `length` values, with room for one more at `term`.
    void blend(int64_t position, const float* rows, int64_t length, float* out, float* term) const {
      for (int64_t tap = position * taps; tap < (position + 1) * taps; ++tap) {
        const bool is_first = tap == position * taps;
        row_kernels().scale(rows + sources[tap] * length, weights[tap], is_first ? out : term, length);
        if (!is_first) add({}, out, term, term, out, length);
      }
    }

    MapKernel add = map_kernels().find("Add"_fn);
    int64_t input, output, taps;
    Ints sources;
    std::vector<float> weights;
  };

  void run(const Frame& frame) const {
    parallel_for.run(frame, parts.count(), [&](int64_t part, std::byte* scratch) {
      const int64_t row_length = across.input * channels;
      for (int64_t row = parts[part].first; row < parts[part].end(); ++row) {
        const float* const image = frame.input(0) + row / down.output * down.input * row_length;
        down.blend(row % down.output, image, row_length, blended.in(scratch), spare.in(scratch));
        for (int64_t x = 0; x < across.output; ++x) {
          across.blend(x, blended.in(scratch), channels,
                       frame.output() + (row * across.output + x) * channels, spare.in(scratch));
        }
      }
    });
  }

  Axis down, across;
  int64_t channels;
  Parts parts{};
  ScratchArray<float> blended{}, spare{};
  ParallelFor parallel_for{};
};

Call bind_resize(const BindRequest& request) {
  const Shape shape = request.output_shape();
  // The tables depend on the contents of every input but the first.
  const auto is_known = [](const Fact* input) { return input == nullptr || input->constant; };
  if (request.outputs[0].dtype != DType::float32 || shape.size() < 3 ||
      std::ranges::max(shape) > kLongestResizeTable ||
      !std::ranges::all_of(request.inputs.subspan(1), is_known))
    return {};
  const std::vector<ResizeAxis> axes = resize_axes(request.facts());
  const size_t first = shape.size() - 3;
  for (size_t axis = 0; axis < axes.size(); ++axis) {
    if (!axes[axis].outside.empty() || (axes[axis].taps > 0 && axis != first && axis != first + 1)) return {};
  }
  Resize resize{Resize::Axis(axes[first]), Resize::Axis(axes[first + 1]), shape.back()};
  const auto cycles = static_cast<double>(element_count(shape));
  const size_t threads = threads_for(cycles, request.threads);
  resize.parts = Parts::for_threads(product(shape, 0, first + 1), threads, cycles);
  size_t bytes = 0;
  resize.blended = ScratchArray<float>(bytes, resize.across.input * resize.channels);
  resize.spare = ScratchArray<float>(bytes, resize.across.input * resize.channels);
  resize.parallel_for = ParallelFor(request, threads, bytes);
  return call_of(std::move(resize), "resize");
}

}  // namespace

StepKinds pooling_steps() {
  return {{ops::kPool, bind_pool, infer_pool}, {"Resize", bind_resize}};
}

}  // namespace planish::cpu
