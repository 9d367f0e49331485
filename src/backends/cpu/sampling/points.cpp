// GridSample and DeformConv, which read an image at points that are computed. The pixels round a block of
// points are listed once, and each channel is then gathered through that list.
#include <cstring>
#include "backends/cpu/conv/geometry.hpp"
#include "backends/cpu/conv/kernels/planar.hpp"
#include "backends/cpu/elementwise/kernels/map.hpp"
#include "backends/cpu/machine.hpp"
#include "backends/cpu/sampling/kernels/sampling.hpp"
#include "backends/cpu/steps.hpp"
#include "backends/cpu/tasks.hpp"

namespace planish::cpu {
namespace {

// Offsets within a plane have 32 bits, and room for the marks of three axes.
constexpr int64_t kMaxPlane = 1 << 29;

class PointReader {
 public:
  PointReader() = default;
  PointReader(const Shape& image, const GridOptions& options, int64_t points, size_t& bytes)
      : sizes_(image.begin() + 2, image.end()),
        strides_(strides_of(sizes_)),
        options_(options),
        stride_(round_up(points, kPanel)) {
    using enum GridOptions::Interpolation;
    for (size_t axis = 0; axis < sizes_.size(); ++axis)
      taps_ *= options.mode == nearest ? 1 : options.mode == linear ? 2 : 4;
    coordinates_ = ScratchArray<double>(bytes, stride_);
    offsets_ = ScratchArray<int32_t>(bytes, taps_ * stride_);
    weights_ = ScratchArray<float>(bytes, taps_ * stride_);
  }

  static bool can_read(const BindRequest& request) {
    const Shape image = request.input_shape(0);
    const int64_t plane = element_count(spatial_sizes(image));
    return is_all_float(request) && image.size() <= kMaxSpatialAxes + 2 && image[1] > 0 && plane > 0 &&
           plane < kMaxPlane;
  }

  int64_t plane() const { return sizes_[0] * strides_[0]; }
  size_t rank() const { return sizes_.size(); }
  int64_t size(size_t axis) const { return sizes_[axis]; }

  /// `locate(axis, coordinates)` gives the points in pixels. `gains`, which may be null, multiply their
  /// values.
  template <class Locate>
  Gathers list(int64_t count, const float* gains, bool skips_unweighted, std::byte* scratch,
               Locate locate) const {
    Gathers table{offsets_.in(scratch), weights_.in(scratch), 1, count, stride_};
    std::memset(table.offsets, 0, stride_ * sizeof(int32_t));
    map_kernels().fill(1, table.weights, stride_);
    if (gains != nullptr) std::copy_n(gains, count, table.weights);
    for (size_t axis = 0; axis < rank(); ++axis) {
      locate(axis, coordinates_.in(scratch));
      sampling_kernels().add_axis(
          {options_, sizes_[axis], strides_[axis], coordinates_.in(scratch), skips_unweighted}, table);
    }
    return table;
  }

 private:
  Shape sizes_;
  Ints strides_;
  GridOptions options_;
  int64_t stride_ = 0, taps_ = 1;
  ScratchArray<double> coordinates_;
  ScratchArray<int32_t> offsets_;
  ScratchArray<float> weights_;
};

struct GridSample {
  explicit GridSample(const BindRequest& request)
      : options(request.node.attrs),
        batch(request.input_shape(0)[0]),
        channels(request.input_shape(0)[1]),
        points(element_count(request.output_shape()) / (batch * channels)) {
    // Enough points to make good use of each plane once it is in cache.
    constexpr int64_t kPointsAtOnce = 1024;
    const size_t threads =
        threads_for(static_cast<double>(batch * points * (4 * channels + 32)), request.threads);
    blocks = Parts(points,
                   std::max(ceil_div(points, kPointsAtOnce), ceil_div(static_cast<int64_t>(threads), batch)),
                   kPanel);
    size_t bytes = 0;
    reader = PointReader(request.input_shape(0), options, blocks.longest(), bytes);
    parallel_for = ParallelFor(request, threads, bytes);
  }

  void run(const Frame& frame) const {
    const auto rank = static_cast<int64_t>(reader.rank());
    parallel_for.run(frame, batch * blocks.count(), [&](int64_t task, std::byte* scratch) {
      const int64_t image = task / blocks.count();
      const Range block = blocks[task % blocks.count()];
      const Gathers table =
          reader.list(block.count, nullptr, false, scratch, [&](size_t axis, double* coordinates) {
            // A point lists its innermost axis first.
            const float* const grid = frame.input(1) + (image * points + block.first + 1) * rank - 1 - axis;
            const auto length = static_cast<double>(reader.size(axis));
            for (int64_t i = 0; i < block.count; ++i) {
              const double shifted = static_cast<double>(grid[i * rank]) + 1;
              coordinates[i] =
                  options.align_corners ? shifted * 0.5 * (length - 1) : (shifted * length - 1) * 0.5;
            }
          });
      for (int64_t plane = image * channels; plane < (image + 1) * channels; ++plane)
        sampling_kernels().gather(frame.input(0) + plane * reader.plane(), table,
                                  frame.output() + plane * points + block.first);
    });
  }

  GridOptions options;
  int64_t batch, channels, points;
  Parts blocks;
  PointReader reader;
  ParallelFor parallel_for;
};

Call bind_grid_sample(const BindRequest& request) {
  return PointReader::can_read(request) ? call_of(GridSample(request), "grid sample") : Call();
}

/// Makes the points of a GridSample, a row of the image at a time.
Call bind_affine_grid(const BindRequest& request) {
  if (request.outputs[0].dtype != DType::float32) return {};
  const Shape shape = request.output_shape();
  const int64_t rank = shape.back(), width = shape[rank];
  const bool aligns = request.node.attrs.get_bool("align_corners");
  // A coordinate is `first + position * step`.
  const auto spacing = [=](int64_t size) {
    const double step = 2 / static_cast<double>(aligns ? std::max<int64_t>(size - 1, 1) : size);
    return std::pair(aligns ? -1 : step / 2 - 1, step);
  };
  return call_over_ranges(
      request, "affine grid", product(shape, 0, rank), static_cast<double>(2 * width * rank),
      [=](const Frame& frame, Range rows) {
        const auto [first, step] = spacing(width);
        for (int64_t row = rows.first; row < rows.end(); ++row) {
          for (int64_t axis = 0; axis < rank; ++axis) {
            const float* const theta =
                frame.input(0) + (row / product(shape, 1, rank) * rank + axis) * (rank + 1);
            double start = theta[rank] + theta[0] * first;
            for (int64_t i = 1, rest = row; i < rank; rest /= shape[rank - i++]) {
              const auto [origin, pitch] = spacing(shape[rank - i]);
              start += theta[i] * (origin + static_cast<double>(rest % shape[rank - i]) * pitch);
            }
            float* const out = frame.output() + row * width * rank + axis;
            const double slope = theta[0] * step;
            for (int64_t x = 0; x < width; ++x)
              out[x * rank] = static_cast<float>(start + slope * static_cast<double>(x));
          }
        }
      });
}

/// Gathers what each tap of each channel reads for a block of positions, and multiplies that by the weights.
struct DeformConv {
  static constexpr size_t kOffsets = 2, kBias = 3, kMask = 4;
  /// A whole number of the planar kernel's tiles on every target.
  static constexpr int64_t kPositions = 96;

  explicit DeformConv(const BindRequest& request)
      : window(Window::of_convolution(request.node.attrs, spatial_sizes(request.input_shape(1)))),
        image(request.input_shape(0)),
        output(request.output_shape()),
        pads(window.resolved_pads(spatial_sizes(image))),
        grid_strides(strides_of(spatial_sizes(output))),
        kernel_strides(strides_of(window.kernel)),
        positions(element_count(spatial_sizes(output))),
        taps(element_count(window.kernel)),
        groups(request.node.attrs.get_int("group", 1)),
        offset_groups(request.node.attrs.get_int("offset_group", 1)),
        has_bias(request.has_input(kBias)),
        has_mask(request.has_input(kMask)) {
    for (int32_t row = 0; row < image[1] / groups * taps; ++row)
      terms.push_back({static_cast<int32_t>(row * kPositions), row});
    size_t bytes = 0;
    reader = PointReader(image, {}, kPositions, bytes);
    columns = ScratchArray<float>(bytes, image[1] * taps * kPositions + kPlanarSlack);
    sums = ScratchArray<float>(bytes, kPlanarChannels * kSumsStride);
    parallel_for =
        ParallelFor(request, threads_for(machine::cycles_at(0.5, flops()), request.threads), bytes);
  }

  double flops() const {
    return 2.0 * static_cast<double>(element_count(output)) * static_cast<double>(terms.size());
  }

  void gather_columns(const Frame& frame, int64_t entry, Range block, std::byte* scratch) const {
    const int64_t channels = image[1] / offset_groups;
    for (int64_t index = 0; index < offset_groups * taps; ++index) {
      const int64_t row = entry * offset_groups * taps + index, tap = index % taps;
      const float* const gains = has_mask ? frame.input(kMask) + row * positions + block.first : nullptr;
      const Gathers table =
          reader.list(block.count, gains, true, scratch, [&](size_t axis, double* coordinates) {
            const float* const shifts =
                frame.input(kOffsets) + (row * window.rank() + axis) * positions + block.first;
            const int64_t origin =
                tap / kernel_strides[axis] % window.kernel[axis] * window.dilations[axis] - pads[axis];
            int64_t position = block.first / grid_strides[axis] % output[axis + 2],
                    within = block.first % grid_strides[axis];
            for (int64_t i = 0; i < block.count; ++i) {
              coordinates[i] = static_cast<double>(origin + position * window.strides[axis]) + shifts[i];
              if (++within < grid_strides[axis]) continue;
              within = 0;
              if (++position == output[axis + 2]) position = 0;
            }
          });
      for (int64_t channel = index / taps * channels, end = channel + channels; channel < end; ++channel) {
        sampling_kernels().gather(frame.input(0) + (entry * image[1] + channel) * reader.plane(), table,
                                  columns.in(scratch) + (channel * taps + tap) * kPositions);
      }
    }
  }

  void run(const Frame& frame) const {
    const int64_t blocks = ceil_div(positions, kPositions), depth = std::ssize(terms),
                  outputs = output[1] / groups;
    parallel_for.run(frame, image[0] * blocks, [&](int64_t task, std::byte* scratch) {
      const FlushDenormals flush;
      const int64_t entry = task / blocks, start = task % blocks * kPositions;
      const Range block{start, std::min(kPositions, positions - start)};
      gather_columns(frame, entry, block, scratch);
      for (int64_t first = 0, count = 0; first < output[1]; first += count) {
        count = std::min(kPlanarChannels, outputs - first % outputs);
        planar_kernels().sum({columns.in(scratch) + first / outputs * depth * kPositions, terms, block.count,
                              sums.in(scratch), count, kSumsStride, frame.input(1) + first * depth, depth,
                              has_bias ? frame.input(kBias) + first : nullptr});
        planar_kernels().copy_rows({count, block.count, sums.in(scratch), kSumsStride, 1,
                                    frame.output() + (entry * output[1] + first) * positions + start,
                                    positions, 1});
      }
    });
  }

  static constexpr int64_t kSumsStride = kPositions + kPlanarSlack;

  Window window;
  Shape image, output;
  Ints pads, grid_strides, kernel_strides;
  int64_t positions, taps, groups, offset_groups;
  bool has_bias, has_mask;
  std::vector<PlanarTap> terms;
  PointReader reader;
  ScratchArray<float> columns, sums;
  ParallelFor parallel_for;
};

Call bind_deform_conv(const BindRequest& request) {
  const Shape weights = request.input_shape(1);
  if (!PointReader::can_read(request) ||
      product(weights, 1, weights.size()) > INT32_MAX / DeformConv::kPositions)
    return {};
  const DeformConv step(request);
  return call_of(step, "deformable convolution", step.flops());
}

}  // namespace

StepKinds point_steps() {
  return {
      {"GridSample", bind_grid_sample}, {"AffineGrid", bind_affine_grid}, {"DeformConv", bind_deform_conv}};
}

}  // namespace planish::cpu
