// The transforms of Winograd's method, and the guard on their results.
#pragma once

#include "backends/cpu/conv/kernels/strided_tile.hpp"
#include "backends/cpu/simd/layout.hpp"

namespace planish::cpu {

/// Transformed weights are [groups of this many output channels][point][packed matrix], so that a task reads
/// them straight through.
inline constexpr int64_t kWinogradColumns = 64;

/// Where Winograd's results go, for a group of at most `kWinogradColumns` channels: clamp(sum + bias +
/// residual).
struct WinogradStore {
  /// The group's first channel in the first pixel of the batch. A pixel's `position` counts from here.
  float* out = nullptr;
  /// Laid out as `out`, which it may be; may be null.
  const float* residual = nullptr;
  const float* bias = nullptr;
  Clamp clamp{};
};

/// A pixel, and a bit for each channel of the group that has not been stored.
struct RejectedOutput {
  int64_t position;
  uint64_t channels;
};

/// Winograd's method mixes all the inputs of a tile, and those that an output does not read cancel only to
/// within their rounding errors. So one huge input swamps the other outputs, and NaN or an infinity makes
/// them NaN. The kernels therefore compare each output with the products that it was made from, and where it
/// is too small to be trusted they list it and leave its memory alone.
struct WinogradGuard {
  /// For each channel, 1 over the sum of the squares of its weights, which puts all channels on one scale.
  const float* gains = nullptr;
  /// The least ratio of an output's square to the sum of the squares of its tile's products.
  float noise_floor = 0;
  /// The end of the list, which kernels advance. They may add entries with no channels.
  RejectedOutput* rejected = nullptr;
};

/// One tile's results on their way out of the Winograd domain.
struct WinogradOutput {
  const float* products = nullptr;
  /// Between the products of neighbouring points.
  int64_t point_stride = 0;
  int64_t channels = 0;
  /// Of the tile that lie inside the image.
  int64_t rows = 0;
  int64_t columns = 0;
  /// Of its first pixel.
  int64_t position = 0;
  int64_t row_stride = 0;
  int64_t pixel_stride = 0;
};

/// F(n x n, 3 x 3). Channels are a multiple of `kPanel`.
struct WinogradTransforms {
  /// From (n + 2)^2 pixels to as many points.
  void (*input)(const float* const* pixels, int64_t channels, float* points, int64_t point_stride);
  void (*output)(const WinogradOutput&, const WinogradStore&, WinogradGuard&);
};

/// F(4,3) samples at 0, infinity, and plus and minus these two. They lose less precision than 1 and 2 do.
inline constexpr double kWinogradNear = 0.70710678118654752;
inline constexpr double kWinogradFar = 2 * kWinogradNear;

/// In one dimension those six points serve F(4,3), F(3,4) and F(2,5) alike.
inline constexpr int64_t kPoints1d = 6;

/// Tiles along a row of channels-last pixels, and their values at each point.
struct Tiles1d {
  int64_t count = 0;
  /// Outputs of each: 2, 3 or 4.
  int64_t size = 0;
  /// Each one's first pixel. Those before 0, and from `length` on, are outside the row.
  const int64_t* starts = nullptr;
  int64_t length = 0;
  int64_t dilation = 1;
  /// A multiple of `kPanel`.
  int64_t channels = 0;
  /// [point][tile][channel].
  float* points = nullptr;
  int64_t point_stride = 0;
};

struct WinogradKernels {
  WinogradTransforms two;
  WinogradTransforms four;
  void (*input_1d)(const Tiles1d&, const float* line, const float* padding);
  /// `position` is that of the row's first pixel.
  void (*output_1d)(const Tiles1d&, int64_t position, int64_t pixel_stride, const WinogradStore&,
                    WinogradGuard&);

  void (*strided_term)(const StridedTerms&, const StridedTile::Term& down, const StridedTile::Term& across);
  /// sums += more. Returns whether they are all finite.
  bool (*add_finite)(const float* more, float* sums, int64_t count);
  void (*store_pixel)(const float* sums, int64_t count, int64_t position, const WinogradStore&);

  // The rest serve the direct method, for rejected outputs. Lengths are multiples of 8.
  bool (*is_zero)(const float* values, int64_t length);
  /// out = the sum of the rows, each times its coefficient, or 0 where that is at most `noise` times the sum
  /// of the terms' magnitudes. So a tap that was 0 comes back as 0. `length` is a multiple of `kPanel`.
  void (*combine)(const float* const* rows, const float* coefficients, int64_t count, float noise, float* out,
                  int64_t length);
  /// Stores the channels that were rejected. `sums` starts at `first_channel`; null stands for zeros.
  void (*store)(const float* sums, int64_t first_channel, RejectedOutput, const WinogradStore&);
};

const WinogradKernels& winograd_kernels();

}  // namespace planish::cpu
