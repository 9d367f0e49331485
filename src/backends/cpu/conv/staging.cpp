#include "backends/cpu/conv/staging.hpp"

#include <map>

#include "backends/cpu/elementwise/kernels/map.hpp"

namespace planish::cpu {
namespace {

// A quarter of a second-level cache. A tile stays larger if it would have too few outputs to fill the
// registers.
constexpr int64_t kStagedFloats = 1 << 15;
constexpr int64_t kMinTileOutputs = 400;
// Tables are made before the tensors have been checked against the workspace limit.
constexpr int64_t kMaxListedTaps = 1 << 20;
constexpr int64_t kMaxStagedFloats = 1 << 26;

int64_t floor_mod(int64_t value, int64_t divisor) {
  return (value % divisor + divisor) % divisor;
}

}  // namespace

StagedAxis::StagedAxis(const ConvAxis& axis, bool is_transposed)
    : input(axis.input),
      output(axis.output),
      kernel(axis.kernel),
      input_step(is_transposed ? 1 : axis.stride),
      output_step(is_transposed ? axis.stride : 1),
      positions(ceil_div(output, output_step)) {
  for (int64_t tap = 0; tap < kernel; ++tap) {
    const int64_t offset = axis.source(0, tap), phase = floor_mod(offset, output_step);
    taps.push_back({phase, tap, is_transposed ? (phase - offset) / output_step : offset});
  }
  std::ranges::stable_sort(taps, {}, &Tap::source);
}

void StagedAxis::set_tile(int64_t count) {
  tile = run_length = count;
  run_sources.clear();
  // A tap shares a run with the last one that reads the same subset of the input, unless it would leave a
  // gap.
  std::map<int64_t, const Tap*> latest;
  for (Tap& tap : taps) {
    const Tap* const before = std::exchange(latest[floor_mod(tap.source, input_step)], &tap);
    const bool shares = before != nullptr && (tap.source - before->source) / input_step <= tile;
    if (!shares) run_sources.push_back(tap.source);
    tap.run = shares ? before->run : std::ssize(run_sources) - 1;
    tap.shift = (tap.source - run_sources[tap.run]) / input_step;
    run_length = std::max(run_length, tile + tap.shift);
  }
}

Staging::Staging(const ConvGeometry& geometry, bool is_transposed, int64_t channels)
    : axes_{{{geometry.depth, is_transposed},
             {geometry.height, is_transposed},
             {geometry.width, is_transposed}}},
      channels_(channels) {}

std::optional<Staging> Staging::of(const ConvGeometry& geometry, bool is_transposed, int64_t channels,
                                   int64_t weight_stride) {
  auto listed = static_cast<double>(channels);
  for (const ConvAxis& axis : {geometry.depth, geometry.height, geometry.width})
    listed *= static_cast<double>(std::max(axis.kernel, is_transposed ? axis.stride : 1));
  if (channels == 0 || listed > kMaxListedTaps || channels * weight_stride > INT32_MAX) return std::nullopt;
  Staging staging(geometry, is_transposed, channels);
  staging.choose_tile();
  if (staging.floats() > kMaxStagedFloats) return std::nullopt;
  staging.list_taps(weight_stride);
  return staging;
}

void Staging::choose_tile() {
  constexpr int64_t kMaxSide = 1 << 12;
  for (StagedAxis& axis : axes_) axis.set_tile(ceil_div(axis.positions, ceil_div(axis.positions, kMaxSide)));
  while (floats() > kStagedFloats && axes_[0].tile * axes_[1].tile * axes_[2].tile > kMinTileOutputs) {
    // The width is cut last, since the vectors run along it.
    constexpr int64_t kWidthWeight = 16;
    StagedAxis& cut = axes_[0].tile > 1 && axes_[1].tile * axes_[2].tile < kStagedFloats  ? axes_[0]
                      : axes_[1].tile * kWidthWeight > axes_[2].tile && axes_[1].tile > 1 ? axes_[1]
                      : axes_[2].tile > 1                                                 ? axes_[2]
                                                                                          : axes_[0];
    cut.set_tile(ceil_div(cut.tile, 2));
  }
}

void Staging::list_taps(int64_t weight_stride) {
  const auto& [depth, height, width] = axes_;
  for (int64_t z = 0; z < depth.output_step; ++z) {
    for (int64_t y = 0; y < height.output_step; ++y) {
      for (int64_t x = 0; x < width.output_step; ++x) phases_.push_back({{z, y, x}, {}});
    }
  }
  const int64_t run_floats = depth.run_length * slice_pitch();
  for (int64_t channel = 0; channel < channels_; ++channel) {
    for (const StagedAxis::Tap& z : depth.taps) {
      for (const StagedAxis::Tap& y : height.taps) {
        const int64_t row_run =
            (channel * std::ssize(depth.run_sources) + z.run) * std::ssize(height.run_sources) + y.run;
        for (const StagedAxis::Tap& x : width.taps) {
          const int64_t data = (row_run * std::ssize(width.run_sources) + x.run) * run_floats +
                               z.shift * slice_pitch() + y.shift * pitch() + x.shift;
          const int64_t weight =
              channel * weight_stride + (z.kernel * height.kernel + y.kernel) * width.kernel + x.kernel;
          phases_[(z.phase * height.output_step + y.phase) * width.output_step + x.phase].taps.push_back(
              {static_cast<int32_t>(data), static_cast<int32_t>(weight)});
        }
      }
    }
  }
}

Extent Staging::corner_of(int64_t tile) const {
  Extent corner{};
  for (size_t i = corner.size(); i-- > 0 && tile > 0; tile /= axes_[i].tiles())
    corner[i] = tile % axes_[i].tiles() * axes_[i].tile;
  return corner;
}

void Staging::stage(const float* planes, const Extent& corner, float padding, float* staged) const {
  const auto& [depth, height, width] = axes_;
  const int64_t plane = depth.input * height.input * width.input,
                run_floats = depth.run_length * slice_pitch();
  const int64_t channel_floats = floats() / channels_;
  const auto locate = [&](size_t i, int64_t source) {
    const StagedAxis& axis = axes_[i];
    const int64_t first = corner[i] * axis.input_step + source;
    const Range inside = inside_of(axis.input, first, axis.input_step, axis.run_length);
    return std::pair(inside, first + inside.first * axis.input_step);
  };
  for (const int64_t z_source : depth.run_sources) {
    const auto [slices, z] = locate(0, z_source);
    for (const int64_t y_source : height.run_sources) {
      const auto [rows, y] = locate(1, y_source);
      for (const int64_t x_source : width.run_sources) {
        const auto [columns, x] = locate(2, x_source);
        const int64_t copied = slices.count * rows.count * columns.count;
        for (int64_t channel = 0; channel < channels_; ++channel) {
          float* const run = staged + channel * channel_floats;
          if (copied < run_floats) map_kernels().fill(padding, run, run_floats);
          for (int64_t i = 0; copied > 0 && i < slices.count; ++i) {
            planar_kernels().copy_rows(
                {rows.count, columns.count,
                 planes + channel * plane + ((z + i * depth.input_step) * height.input + y) * width.input + x,
                 height.input_step * width.input, width.input_step,
                 run + (slices.first + i) * slice_pitch() + rows.first * pitch() + columns.first, pitch(),
                 1});
          }
        }
        staged += run_floats;
      }
    }
  }
}

Range inside_of(int64_t size, int64_t first, int64_t step, int64_t count) {
  const auto steps_to = [&](int64_t edge) {
    return edge <= first ? 0 : std::min(count, step == 1 ? edge - first : ceil_div(edge - first, step));
  };
  const int64_t start = steps_to(0);
  return {start, steps_to(size) - start};
}

}  // namespace planish::cpu
