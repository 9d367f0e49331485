// A window over a channels-first image, made simple by a copy. Each tile of the output has what it reads
// copied to scratch memory, padded, and split by the stride. Every tap of the window is then one dense run at
// a fixed offset.
#pragma once

#include "backends/cpu/conv/geometry.hpp"
#include "backends/cpu/conv/kernels/planar.hpp"
#include "backends/cpu/tasks.hpp"

namespace planish::cpu {

/// Along one axis, a tap of position q reads input `q * input_step + source`, and adds to output
/// `q * output_step + phase`. A transposed convolution has a phase for each step of its stride, and others
/// have one.
struct StagedAxis {
  struct Tap {
    int64_t phase, kernel, source;
    /// The run of staged values that holds it, and how far into that run.
    int64_t run = 0, shift = 0;
  };

  StagedAxis(const ConvAxis& axis, bool is_transposed);

  /// Sorts the taps into runs, for tiles of this many positions.
  void set_tile(int64_t count);

  int64_t tiles() const { return ceil_div(positions, tile); }
  int64_t staged() const { return std::ssize(run_sources) * run_length; }

  int64_t input, output, kernel, input_step, output_step, positions;
  std::vector<Tap> taps;
  int64_t tile = 0, run_length = 0;
  /// The `source` at which each run starts.
  Ints run_sources;
};

/// The depth, height and width of a tile, or its first position.
using Extent = std::array<int64_t, kMaxSpatialAxes>;

class Staging {
 public:
  /// The outputs that share their taps.
  struct Phase {
    Extent offset;
    std::vector<PlanarTap> taps;
  };

  /// For tiles that read `channels` planes each. Nothing if the window is too large for its tables.
  /// `weight_stride` is the distance between the weights of two such planes.
  static std::optional<Staging> of(const ConvGeometry& geometry, bool is_transposed, int64_t channels,
                                   int64_t weight_stride);

  const StagedAxis& axis(size_t i) const { return axes_[i]; }
  const std::vector<Phase>& phases() const { return phases_; }
  int64_t tiles() const { return axes_[0].tiles() * axes_[1].tiles() * axes_[2].tiles(); }
  Extent corner_of(int64_t tile) const;

  /// Of scratch memory, without slack.
  int64_t floats() const { return channels_ * axes_[0].staged() * axes_[1].staged() * axes_[2].staged(); }
  /// From one staged row to the next, and from one staged slice of the depth to the next.
  int64_t pitch() const { return axes_[2].run_length; }
  int64_t slice_pitch() const { return axes_[1].run_length * pitch(); }

  void stage(const float* planes, const Extent& corner, float padding, float* staged) const;

 private:
  Staging(const ConvGeometry& geometry, bool is_transposed, int64_t channels);

  void choose_tile();
  void list_taps(int64_t weight_stride);

  std::array<StagedAxis, kMaxSpatialAxes> axes_;
  int64_t channels_;
  std::vector<Phase> phases_;
};

/// The `i` below `count` for which `first + i * step` is in [0, `size`).
Range inside_of(int64_t size, int64_t first, int64_t step, int64_t count);

}  // namespace planish::cpu
