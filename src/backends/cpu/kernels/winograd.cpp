// The transforms around Winograd's convolution, one axis at a time.
#include "backends/cpu/kernels/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/kernels/winograd.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/kernels/winograd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace planish::cpu::HWY_NAMESPACE {
namespace {

using HWY_NAMESPACE::from_points;
using HWY_NAMESPACE::to_points;

constexpr auto kNear = static_cast<float>(kWinogradNear);
constexpr auto kFar = static_cast<float>(kWinogradFar);

/// The points are 0, near, -near, far, -far and infinity. Each row is the product of (x - p) over the other
/// finite points p, with the squares of near and far being 1/2 and 2.
HWY_INLINE void to_points(const Vec (&d)[6], Vec (&points)[6]) {
  const Vec near_even = fma(d[2], -2, d[4]), near_odd = fma(d[1], -2, d[3]);
  const Vec far_even = fma(d[2], -0.5F, d[4]), far_odd = fma(d[1], -0.5F, d[3]);
  points[0] = fma(d[2], -2.5F, d[0] + d[4]);
  points[1] = fma(near_odd, kNear, near_even);
  points[2] = hn::NegMulAdd(near_odd, splat(kNear), near_even);
  points[3] = fma(far_odd, kFar, far_even);
  points[4] = hn::NegMulAdd(far_odd, splat(kFar), far_even);
  points[5] = fma(d[3], -2.5F, d[1] + d[5]);
}

/// Output i is the sum of each product times its point to the power i. Infinity counts only in the last.
template <int kSize>
HWY_INLINE void from_points(const Vec (&m)[6], Vec (&y)[kSize]) {
  const Vec near_even = m[1] + m[2], near_odd = (m[1] - m[2]) * splat(kNear);
  const Vec far_even = m[3] + m[4], far_odd = (m[3] - m[4]) * splat(kFar);
  y[0] = m[0] + near_even + far_even;
  y[1] = near_odd + far_odd;
  if constexpr (kSize > 2) y[2] = fma(near_even, 0.5F, far_even + far_even);
  if constexpr (kSize > 3) {
    y[3] = fma(near_odd, 0.5F, fma(far_odd, 2, m[5]));
  } else {
    y[kSize - 1] += m[5];
  }
}

template <int kSize>
void transform_input(const float* const* pixels, int64_t channels, float* out, int64_t point_stride) {
  constexpr int kPoints = kSize + 2;
  for (int64_t channel = 0; channel < channels; channel += kLanes) {
    Vec half_done[kPoints][kPoints];
    Vec line[kPoints];
    for (int row = 0; row < kPoints; ++row) {
      PLANISH_UNROLL for (int i = 0; i < kPoints; ++i) line[i] = load(pixels[row * kPoints + i] + channel);
      to_points(line, half_done[row]);
    }
    for (int column = 0; column < kPoints; ++column) {
      Vec points[kPoints];
      PLANISH_UNROLL for (int i = 0; i < kPoints; ++i) line[i] = half_done[i][column];
      to_points(line, points);
      PLANISH_UNROLL for (int i = 0; i < kPoints; ++i)
          store(points[i], out + (i * kPoints + column) * point_stride + channel);
    }
  }
}

template <int kSize>
void transform_output(const WinogradOutput& given) {
  constexpr int kPoints = kSize + 2;
  const WinogradOutput tile = given;
  for (int64_t channel = 0; channel < tile.channels; channel += kLanes) {
    Vec half_done[kPoints][kSize];
    Vec line[kPoints];
    for (int column = 0; column < kPoints; ++column) {
      PLANISH_UNROLL for (int i = 0; i < kPoints; ++i) line[i] =
          load(tile.products + (i * kPoints + column) * tile.point_stride + channel);
      from_points(line, half_done[column]);
    }
    const Vec bias = load(tile.bias + channel);
    for (int64_t row = 0; row < tile.rows; ++row) {
      Vec results[kSize];
      PLANISH_UNROLL for (int i = 0; i < kPoints; ++i) line[i] = half_done[i][row];
      from_points(line, results);
      PLANISH_UNROLL for (int i = 0; i < kSize; ++i) {
        if (i >= tile.columns) continue;
        const int64_t position = row * tile.row_stride + i * tile.pixel_stride + channel;
        Vec result = results[i] + bias;
        if (tile.residual != nullptr) result += load(tile.residual + position);
        store(clamped(result, splat(tile.clamp.low), splat(tile.clamp.high)), tile.out + position);
      }
    }
  }
}

void line_input(const LineTiles& given, const float* line, const float* padding) {
  const LineTiles tiles = given;
  for (int64_t tile = 0; tile < tiles.count; ++tile) {
    const float* pixels[kLinePoints];
    PLANISH_UNROLL for (int i = 0; i < kLinePoints; ++i) {
      const int64_t x = tiles.starts[tile] + i * tiles.dilation;
      pixels[i] = x >= 0 && x < tiles.length ? line + x * tiles.channels : padding;
    }
    float* const out = tiles.points + tile * tiles.channels;
    for (int64_t channel = 0; channel < tiles.channels; channel += kLanes) {
      Vec values[kLinePoints], points[kLinePoints];
      PLANISH_UNROLL for (int i = 0; i < kLinePoints; ++i) values[i] = load(pixels[i] + channel);
      to_points(values, points);
      PLANISH_UNROLL for (int i = 0; i < kLinePoints; ++i)
          store(points[i], out + i * tiles.point_stride + channel);
    }
  }
}

template <int kSize>
void line_output_of(const LineTiles tiles, const LineOutput to) {
  for (int64_t tile = 0; tile < tiles.count; ++tile) {
    const float* const products = tiles.points + tile * tiles.channels;
    const int64_t start = tiles.starts[tile];
    for (int64_t channel = 0; channel < tiles.channels; channel += kLanes) {
      Vec points[kLinePoints], results[kSize];
      PLANISH_UNROLL for (int i = 0; i < kLinePoints; ++i) points[i] =
          load(products + i * tiles.point_stride + channel);
      from_points(points, results);
      const Vec bias = load(to.bias + channel);
      PLANISH_UNROLL for (int i = 0; i < kSize; ++i) {
        const int64_t x = start + i * tiles.dilation;
        if (x >= tiles.length) continue;
        const int64_t position = x * to.pixel_stride + channel;
        Vec result = results[i] + bias;
        if (to.residual != nullptr) result += load(to.residual + position);
        store(clamped(result, splat(to.clamp.low), splat(to.clamp.high)), to.line + position);
      }
    }
  }
}

void line_output(const LineTiles& tiles, const LineOutput& to) {
  (tiles.size == 2 ? line_output_of<2> : tiles.size == 3 ? line_output_of<3> : line_output_of<4>)(tiles, to);
}

WinogradKernels make_table() {
  return {{transform_input<2>, transform_output<2>},
          {transform_input<4>, transform_output<4>},
          line_input,
          line_output};
}

}  // namespace
}  // namespace planish::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace planish::cpu {
PLANISH_EXPORT_KERNELS(WinogradKernels, winograd_kernels)
}
#endif
