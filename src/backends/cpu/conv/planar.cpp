// Convolution and pooling of channels-first images. Lowering leaves a node to these steps where channels-last
// would waste most of each vector or cost two Transposes, and where the weights cannot be packed beforehand.
#include <cmath>
#include <cstring>
#include "backends/cpu/conv/staging.hpp"
#include "backends/cpu/machine.hpp"
#include "backends/cpu/steps.hpp"
#include "base/convert.hpp"

namespace planish::cpu {
namespace {

enum class Windowed : uint8_t { convolution, transposed_convolution, max_pool, average_pool };

ConvGeometry planar_geometry(const Window& window, Shape image) {
  std::rotate(image.begin() + 1, image.begin() + 2, image.end());
  return {window, image};
}

/// A task is one tile of some output channels of one group. Each channel of a pool is a group.
struct Planar {
  /// Some rows of one slice of one phase of a tile.
  struct Rows {
    /// The position of the first in the output.
    Extent start;
    int64_t count, width;
  };

  Planar(const BindRequest& request, Windowed its_kind, const ConvGeometry& its_geometry, Staging its_staging,
         int64_t its_groups)
      : kind(its_kind),
        geometry(its_geometry),
        staging(std::move(its_staging)),
        groups(its_groups),
        channels(geometry.channels / groups),
        columns(is_pool() ? 1 : request.output_shape()[1] / groups),
        has_bias(request.has_input(2)),
        has_indices(request.node.output(1) != kNoValue) {
    const double cycles =
        machine::cycles_at(0.5, flops()) + static_cast<double>(geometry.output_pixels() * groups * columns);
    const size_t threads = threads_for(cycles, request.threads);
    const int64_t tiles = geometry.batch * groups * staging.tiles();
    column_parts =
        Parts(columns, threads > 1 ? ceil_div(2 * static_cast<int64_t>(threads), tiles) : 1, kPlanarChannels);
    parts = Parts::for_threads(tiles * column_parts.count(), threads, cycles);
    // Rows are computed as one run, with what lies between them, unless that is much.
    const int64_t width = staging.axis(2).tile;
    rows_at_once =
        staging.pitch() > width + 2 * kPanel ? 1 : std::max<int64_t>(1, kRunFloats / staging.pitch());
    sums_stride = round_up(rows_at_once * staging.pitch() + kPlanarSlack, kPanel);
    size_t bytes = 0;
    staged = ScratchArray<float>(bytes, staging.floats() + kPlanarSlack);
    sums = ScratchArray<float>(bytes, std::min(columns, kPlanarChannels) * sums_stride);
    if (is_pool()) separate_taps();
    if (!column_taps.empty())
      row_results = ScratchArray<float>(bytes, sums_stride + column_taps.back().data + kPlanarSlack);
    parallel_for = ParallelFor(request, threads, bytes);
  }

  bool is_pool() const { return kind == Windowed::max_pool || kind == Windowed::average_pool; }

  /// A pool whose windows overlap from row to row is done along the rows first, and then down the columns.
  void separate_taps() {
    const std::span<const PlanarTap> taps = staging.phases().front().taps;
    const int64_t height = geometry.height.kernel, width = geometry.width.kernel;
    if (geometry.depth.kernel > 1 || height < 3 || width < 3 || geometry.height.stride > 1 ||
        geometry.height.dilation > 1 || std::ssize(taps) != height * width || rows_at_once < height)
      return;
    for (int64_t row = 0; row < height; ++row)
      column_taps.push_back({taps[row * width].data - taps[0].data, 0});
  }

  void pool(void (*kernel)(const PlanarSums&), PlanarSums run, std::byte* scratch) const {
    run.weights = ones.data();
    if (!column_taps.empty()) {
      PlanarSums along_rows = run;
      along_rows.taps = run.taps.first(geometry.width.kernel);
      along_rows.count += column_taps.back().data;
      run.data = along_rows.out = row_results.in(scratch);
      run.taps = column_taps;
      kernel(along_rows);
    }
    kernel(run);
  }

  double flops() const {
    const double phases = static_cast<double>(staging.phases().size());
    return 2.0 * static_cast<double>(geometry.output_pixels() * groups * columns) *
           static_cast<double>(channels * geometry.taps()) / phases;
  }

  int64_t input_plane() const { return geometry.depth.input * geometry.height.input * geometry.width.input; }

  /// `plane` counts through the whole batch.
  int64_t output_offset(int64_t plane, const Extent& at) const {
    return ((plane * geometry.depth.output + at[0]) * geometry.height.output + at[1]) *
               geometry.width.output +
           at[2];
  }

  RowCopy copy_of(const Frame& frame, const Rows& rows, int64_t plane, const float* results) const {
    return {rows.count,
            rows.width,
            results,
            staging.pitch(),
            1,
            frame.output() + output_offset(plane, rows.start),
            staging.axis(1).output_step * geometry.width.output,
            staging.axis(2).output_step};
  }

  void write(const Frame& frame, const Rows& rows, int64_t plane, const float* results) const {
    planar_kernels().copy_rows(copy_of(frame, rows, plane, results));
  }

  void convolve(const Frame& frame, const Rows& rows, int64_t image_group, Range outputs,
                PlanarSums run) const {
    const int64_t group = image_group % groups, taps = geometry.taps();
    run.out_stride = sums_stride;
    run.weight_stride = kind == Windowed::convolution ? channels * taps : taps;
    for (int64_t first = outputs.first; first < outputs.end(); first += kPlanarChannels) {
      run.channels = std::min(kPlanarChannels, outputs.end() - first);
      run.weights = frame.input(1) + group * columns * channels * taps + first * run.weight_stride;
      run.bias = has_bias ? frame.input(2) + group * columns + first : nullptr;
      planar_kernels().sum(run);
      for (int64_t i = 0; i < run.channels; ++i)
        write(frame, rows, image_group * columns + first + i, run.out + i * sums_stride);
    }
  }

  void average(const Frame& frame, const Rows& rows, int64_t plane, const PlanarSums& run,
               std::byte* scratch) const {
    pool(planar_kernels().sum, run, scratch);
    planar_kernels().average(copy_of(frame, rows, plane, run.out), &counted_taps[2][rows.start[2]],
                             &counted_taps[1][rows.start[1]], counted_taps[0][rows.start[0]]);
  }

  /// The first place in its plane that has the window's maximum, or -1 for a window that is all padding.
  int64_t place_of(float peak, const float* plane, const Extent& at) const {
    const auto& [batch, planes, depth, height, width] = geometry;
    for (int64_t i = 0, z = depth.source(at[0], 0); i < depth.kernel; ++i, z += depth.dilation) {
      for (int64_t j = 0, y = height.source(at[1], 0); j < height.kernel && depth.holds(z);
           ++j, y += height.dilation) {
        for (int64_t k = 0, x = width.source(at[2], 0); k < width.kernel && height.holds(y);
             ++k, x += width.dilation) {
          const int64_t place = (z * height.input + y) * width.input + x;
          if (width.holds(x) && !(plane[place] < peak) && (!std::isnan(peak) || std::isnan(plane[place])))
            return place;
        }
      }
    }
    return -1;
  }

  void find_peaks(const Frame& frame, const Rows& rows, int64_t plane, const PlanarSums& run,
                  std::byte* scratch) const {
    pool(planar_kernels().max, run, scratch);
    write(frame, rows, plane, run.out);
    for (int64_t row = 0; has_indices && row < rows.count; ++row) {
      for (int64_t column = 0; column < rows.width; ++column) {
        const Extent at{rows.start[0], rows.start[1] + row, rows.start[2] + column};
        const int64_t place =
            place_of(run.out[row * staging.pitch() + column], frame.input(0) + plane * input_plane(), at);
        frame.output<int64_t>(1)[output_offset(plane, at)] =
            place < 0 ? place : plane * input_plane() + place;
      }
    }
  }

  void run_tile(const Frame& frame, int64_t image_group, const Extent& corner, Range outputs,
                std::byte* scratch) const {
    staging.stage(frame.input(0) + image_group * channels * input_plane(), corner,
                  kind == Windowed::max_pool ? -kInfinity : 0, staged.in(scratch));
    for (const Staging::Phase& phase : staging.phases()) {
      Extent start, size;
      for (size_t i = 0; i < size.size(); ++i) {
        const StagedAxis& axis = staging.axis(i);
        start[i] = corner[i] * axis.output_step + phase.offset[i];
        size[i] = inside_of(axis.output, start[i], axis.output_step, axis.tile).count;
      }
      for (int64_t z = 0; z < size[0] && size[2] > 0; ++z) {
        for (int64_t y = 0; y < size[1]; y += rows_at_once) {
          const Rows rows{{start[0] + z * staging.axis(0).output_step,
                           start[1] + y * staging.axis(1).output_step, start[2]},
                          std::min(rows_at_once, size[1] - y),
                          size[2]};
          const PlanarSums run{staged.in(scratch) + z * staging.slice_pitch() + y * staging.pitch(),
                               phase.taps, (rows.count - 1) * staging.pitch() + rows.width, sums.in(scratch)};
          kind == Windowed::max_pool       ? find_peaks(frame, rows, image_group, run, scratch)
          : kind == Windowed::average_pool ? average(frame, rows, image_group, run, scratch)
                                           : convolve(frame, rows, image_group, outputs, run);
        }
      }
    }
  }

  void run(const Frame& frame) const {
    parallel_for.run(frame, parts.count(), [&](int64_t part, std::byte* scratch) {
      std::optional<FlushDenormals> flush;
      if (kind != Windowed::max_pool) flush.emplace();
      for (int64_t task = parts[part].first; task < parts[part].end(); ++task) {
        const int64_t tile = task / column_parts.count();
        run_tile(frame, tile / staging.tiles(), staging.corner_of(tile % staging.tiles()),
                 column_parts[task % column_parts.count()], scratch);
      }
    });
  }

  /// The results of one call of a kernel stay in the first-level cache.
  static constexpr int64_t kRunFloats = 1024;

  Windowed kind;
  ConvGeometry geometry;
  Staging staging;
  /// `channels` and `columns` are the inputs and the outputs of one group.
  int64_t groups, channels, columns;
  bool has_bias, has_indices;
  /// For an average: the weights, and along each axis the taps that each position counts.
  std::vector<float> ones;
  std::array<std::vector<float>, kMaxSpatialAxes> counted_taps;
  int64_t rows_at_once, sums_stride;
  Parts column_parts, parts;
  /// Empty unless a pool is separated.
  std::vector<PlanarTap> column_taps;
  ScratchArray<float> staged, sums, row_results;
  ParallelFor parallel_for;
};

bool is_float_image(const BindRequest& request) {
  const size_t rank = request.input_shape(0).size();
  return is_all_float(request) && rank > 2 && rank <= kMaxSpatialAxes + 2 &&
         element_count(request.input_shape(0)) > 0;
}

Call bind_planar_convolution(const BindRequest& request) {
  if (!is_float_image(request)) return {};
  const bool is_transposed = request.node.is("ConvTranspose");
  const Shape weights = request.input_shape(1);
  const Window window = (is_transposed ? Window::of_transposed_convolution : Window::of_convolution)(
      request.node.attrs, spatial_sizes(weights));
  const ConvGeometry geometry = planar_geometry(window, request.input_shape(0));
  const int64_t groups = request.node.attrs.get_int("group", 1);
  std::optional<Staging> staging = Staging::of(geometry, is_transposed, geometry.channels / groups,
                                               geometry.taps() * (is_transposed ? weights[1] : 1));
  if (!staging) return {};
  Planar step(request, is_transposed ? Windowed::transposed_convolution : Windowed::convolution, geometry,
              std::move(*staging), groups);
  const double flops = step.flops();
  return call_of(std::move(step), "planar convolution", flops);
}

std::vector<float> counted_taps(const ConvAxis& axis, bool counts_pads) {
  const int64_t before = counts_pads ? axis.pad : 0,
                size = before + axis.input + (counts_pads ? axis.end_pad : 0);
  std::vector<float> counts;
  for (int64_t position = 0; position < axis.output; ++position)
    counts.push_back(static_cast<float>(
        inside_of(size, before + axis.source(position, 0), axis.dilation, axis.kernel).count));
  return counts;
}

Call bind_planar_pool(const BindRequest& request) {
  constexpr int64_t kMaxCountedPositions = 1 << 24;
  const Attributes& attrs = request.node.attrs;
  if (request.node.output() == kNoValue || !is_float_image(request) || attrs.get_bool("storage_order") ||
      std::ranges::max(request.output_shape()) > kMaxCountedPositions)
    return {};
  ConvGeometry geometry = planar_geometry(Window::of_pool(attrs), request.input_shape(0));
  // The planes of an image stand for slices of a volume, so that a tile has several small ones.
  if (request.input_shape(0).size() == 4 && geometry.batch * geometry.channels <= kMaxCountedPositions)
    geometry.depth.input = geometry.depth.output =
        std::exchange(geometry.batch, 1) * std::exchange(geometry.channels, 1);
  std::optional<Staging> staging = Staging::of(geometry, false, 1, 0);
  if (!staging) return {};
  const bool is_max = request.node.is("MaxPool");
  Planar step(request, is_max ? Windowed::max_pool : Windowed::average_pool, geometry, std::move(*staging),
              geometry.channels);
  if (!is_max) {
    const bool counts_pads = attrs.get_bool("count_include_pad");
    step.ones.assign(geometry.taps(), 1);
    step.counted_taps = {counted_taps(geometry.depth, counts_pads),
                         counted_taps(geometry.height, counts_pads),
                         counted_taps(geometry.width, counts_pads)};
  }
  return call_of(std::move(step), is_max ? "planar max pool" : "planar average pool");
}

/// Adds one plane of columns to its places in one plane of the image, which is the geometry's input.
void add_columns(const ConvGeometry& geometry, int64_t tap, const float* columns, float* image) {
  const auto& [batch, channels, depth, height, width] = geometry;
  const int64_t i = tap / (height.kernel * width.kernel), j = tap / width.kernel % height.kernel,
                k = tap % width.kernel;
  const auto inside = [](const ConvAxis& axis, int64_t index) {
    return inside_of(axis.input, axis.source(0, index), axis.stride, axis.output);
  };
  const Range slices = inside(depth, i), rows = inside(height, j), run = inside(width, k);
  count_work(depth.output * height.output * width.output / kPanel + 1);
  for (int64_t z = slices.first; z < slices.end() && rows.count > 0 && run.count > 0; ++z) {
    planar_kernels().add_rows(
        {rows.count, run.count, columns + (z * height.output + rows.first) * width.output + run.first,
         width.output, 1,
         image + (depth.source(z, i) * height.input + height.source(rows.first, j)) * width.input +
             width.source(run.first, k),
         height.stride * width.input, width.stride});
  }
}

Call bind_col2im(const BindRequest& request) {
  const Shape image = request.output_shape();
  if (request.outputs[0].dtype != DType::float32 || image.size() > kMaxSpatialAxes + 2 ||
      !request.inputs[2]->constant)
    return {};
  const ConvGeometry geometry = planar_geometry(
      Window::of_convolution(request.node.attrs, to_ints(request.inputs[2]->constant)), image);
  const int64_t plane_size = element_count(spatial_sizes(image)), positions = request.input_shape(0)[2],
                taps = geometry.taps();
  return call_over_ranges(
      request, "col2im", image[0] * image[1], static_cast<double>(plane_size + positions * taps) / 4,
      [=](const Frame& frame, Range planes) {
        for (int64_t plane = planes.first; plane < planes.end(); ++plane) {
          float* const out = frame.output() + plane * plane_size;
          std::memset(out, 0, plane_size * sizeof(float));
          for (int64_t tap = 0; tap < taps; ++tap)
            add_columns(geometry, tap, frame.input(0) + (plane * taps + tap) * positions, out);
        }
      });
}

}  // namespace

StepKinds planar_steps() {
  return {{"Conv", bind_planar_convolution},
          {"ConvTranspose", bind_planar_convolution},
          {"MaxPool", bind_planar_pool},
          {"AveragePool", bind_planar_pool},
          {"Col2Im", bind_col2im}};
}

}  // namespace planish::cpu
