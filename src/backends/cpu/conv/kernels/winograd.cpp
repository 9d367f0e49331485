// The transforms around Winograd's convolution, one axis at a time.
#include "backends/cpu/simd/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/conv/kernels/winograd.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/conv/kernels/winograd-inl.hpp"
#include "backends/cpu/conv/kernels/winograd_guard-inl.hpp"
#include "backends/cpu/conv/kernels/winograd_strided-inl.hpp"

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

/// Stores one vector of channels of a tile, as far as the guard lets it. `for_each_output(visit)` calls
/// `visit(position, sums)`. `listed` and the result are as for `DoubtfulTile::settle`.
template <class ForEachOutput>
HWY_INLINE int64_t store_guarded(const ForEachOutput& for_each_output, Vec energy, int64_t channel,
                                 const WinogradStore& to, const WinogradGuard& guard, int64_t listed) {
  Vec least_square = splat(kInfinity);
  for_each_output([&](int64_t, Vec sums)
                      PLANISH_INLINE { least_square = hn::Min(least_square, sums * sums); });
  const Vec gains = load(guard.gains + channel);
  if (HWY_LIKELY(
          is_plainly_sound(least_square, gains, noise_limit(Floats(), energy, gains, guard.noise_floor)))) {
    for_each_output([&](int64_t position, Vec sums)
                        PLANISH_INLINE { store_result(Floats(), sums, to, position, channel); });
    return listed;
  }
  DoubtfulTile doubtful;
  store(energy, doubtful.energy);
  for_each_output([&](int64_t position, Vec sums) PLANISH_INLINE { doubtful.add(position, sums); });
  // Copies, so that the originals can stay in registers.
  return doubtful.settle(WinogradStore(to), channel, WinogradGuard(guard), listed);
}

/// Reads the products along one axis, and returns the sum of their squares.
template <int kPoints>
HWY_INLINE Vec load_products(const float* products, int64_t stride, Vec (&line)[kPoints]) {
  PLANISH_UNROLL for (int i = 0; i < kPoints; ++i) line[i] = load(products + i * stride);
  Vec energy = line[0] * line[0];
  PLANISH_UNROLL for (int i = 1; i < kPoints; ++i) energy = fma(line[i], line[i], energy);
  return energy;
}

/// Returns how many outputs it has listed.
template <int kSize, bool kIsWhole>
int64_t output_tile(const WinogradOutput tile, const WinogradStore to, const WinogradGuard guard) {
  constexpr int kPoints = kSize + 2;
  int64_t listed = 0;
  for (int64_t channel = 0; channel < tile.channels; channel += kLanes) {
    Vec half_done[kPoints][kSize], line[kPoints], sums[kSize][kSize];
    Vec energy = splat(0);
    PLANISH_UNROLL for (int column = 0; column < kPoints; ++column) {
      energy += load_products(opaque(tile.products + column * tile.point_stride + channel),
                              kPoints * tile.point_stride, line);
      from_points(line, half_done[column]);
    }
    PLANISH_UNROLL for (int row = 0; row < kSize; ++row) {
      PLANISH_UNROLL for (int i = 0; i < kPoints; ++i) line[i] = half_done[i][row];
      from_points(line, sums[row]);
    }
    const auto for_each_output = [&](auto visit) PLANISH_INLINE {
      PLANISH_UNROLL for (int row = 0; row < kSize; ++row) {
        const int64_t start = opaque(tile.position) + row * tile.row_stride;
        PLANISH_UNROLL for (int i = 0; i < kSize; ++i) {
          if (kIsWhole || (row < tile.rows && i < tile.columns))
            visit(start + i * tile.pixel_stride, sums[row][i]);
        }
      }
    };
    listed = store_guarded(for_each_output, energy, channel, to, guard, listed);
  }
  return listed;
}

template <int kSize>
void transform_output(const WinogradOutput& tile, const WinogradStore& to, WinogradGuard& guard) {
  guard.rejected += tile.rows == kSize && tile.columns == kSize ? output_tile<kSize, true>(tile, to, guard)
                                                                : output_tile<kSize, false>(tile, to, guard);
}

void input_1d(const Tiles1d& given, const float* line, const float* padding) {
  const Tiles1d tiles = given;
  for (int64_t tile = 0; tile < tiles.count; ++tile) {
    const float* pixels[kPoints1d];
    PLANISH_UNROLL for (int i = 0; i < kPoints1d; ++i) {
      const int64_t x = tiles.starts[tile] + i * tiles.dilation;
      pixels[i] = x >= 0 && x < tiles.length ? line + x * tiles.channels : padding;
    }
    float* const out = tiles.points + tile * tiles.channels;
    for (int64_t channel = 0; channel < tiles.channels; channel += kLanes) {
      Vec values[kPoints1d], points[kPoints1d];
      PLANISH_UNROLL for (int i = 0; i < kPoints1d; ++i) values[i] = load(pixels[i] + channel);
      to_points(values, points);
      PLANISH_UNROLL for (int i = 0; i < kPoints1d; ++i)
          store(points[i], out + i * tiles.point_stride + channel);
    }
  }
}

/// Stores a whole tile if it passes the quick test, and says whether it did. A 1-D tile is little work, so
/// its channels share one limit, which is no less than that of any segment.
template <int kSize>
HWY_INLINE bool store_if_sound(const Tiles1d& tiles, const float* products, int64_t position, int64_t step,
                               const WinogradStore& to, const WinogradGuard& guard) {
  HWY_ALIGN float results[kSize][kWinogradColumns], least_squares[kWinogradColumns];
  Vec energy = splat(0);
  for (int64_t channel = 0; channel < tiles.channels; channel += kLanes) {
    Vec points[kPoints1d], sums[kSize];
    energy = fma(load_products(products + channel, tiles.point_stride, points), load(guard.gains + channel),
                 energy);
    from_points(points, sums);
    Vec least_square = sums[0] * sums[0];
    PLANISH_UNROLL for (int i = 1; i < kSize; ++i) least_square = hn::Min(least_square, sums[i] * sums[i]);
    store(least_square, least_squares + channel);
    PLANISH_UNROLL for (int i = 0; i < kSize; ++i) store(sums[i], results[i] + channel);
  }
  const Vec limit = noise_limit(Floats(), energy, splat(1), guard.noise_floor);
  for (int64_t channel = 0; channel < tiles.channels; channel += kLanes) {
    if (!is_plainly_sound(load(least_squares + channel), load(guard.gains + channel), limit)) return false;
  }
  for (int64_t channel = 0; channel < tiles.channels; channel += kLanes) {
    PLANISH_UNROLL for (int i = 0; i < kSize; ++i)
        store_result(Floats(), load(results[i] + channel), to, position + i * step, channel);
  }
  return true;
}

/// Returns the new end of the list of rejected outputs.
template <int kSize>
RejectedOutput* output_1d_of(const Tiles1d tiles, int64_t position, int64_t pixel_stride,
                             const WinogradStore to, WinogradGuard guard) {
  for (int64_t tile = 0; tile < tiles.count; ++tile) {
    const float* const products = tiles.points + tile * tiles.channels;
    const int64_t start = tiles.starts[tile];
    const bool is_whole = start + (kSize - 1) * tiles.dilation < tiles.length;
    if (is_whole && store_if_sound<kSize>(tiles, products, position + start * pixel_stride,
                                          tiles.dilation * pixel_stride, to, guard))
      continue;
    int64_t listed = 0;
    for (int64_t channel = 0; channel < tiles.channels; channel += kLanes) {
      Vec points[kPoints1d], sums[kSize];
      const Vec energy = load_products(products + channel, tiles.point_stride, points);
      from_points(points, sums);
      const auto for_each_output = [&](auto visit) PLANISH_INLINE {
        PLANISH_UNROLL for (int i = 0; i < kSize; ++i) {
          const int64_t x = start + i * tiles.dilation;
          if (x < tiles.length) visit(position + x * pixel_stride, sums[i]);
        }
      };
      listed = store_guarded(for_each_output, energy, channel, to, guard, listed);
    }
    guard.rejected += listed;
  }
  return guard.rejected;
}

void output_1d(const Tiles1d& tiles, int64_t position, int64_t pixel_stride, const WinogradStore& to,
               WinogradGuard& guard) {
  const auto of_size = tiles.size == 2   ? output_1d_of<2>
                       : tiles.size == 3 ? output_1d_of<3>
                                         : output_1d_of<4>;
  guard.rejected = of_size(tiles, position, pixel_stride, to, guard);
}

bool is_zero(const float* values, int64_t length) {
  const Segment tag;
  auto bits = hn::Zero(tag);
  for (int64_t i = 0; i < length; i += kSegmentLanes) bits = hn::Or(bits, hn::LoadU(tag, values + i));
  return hn::AllTrue(tag, bits == hn::Zero(tag));
}

void combine(const float* const* rows, const float* coefficients, int64_t count, float noise, float* out,
             int64_t length) {
  for (int64_t i = 0; i < length; i += kLanes) {
    Vec sum = splat(0), magnitude = splat(0);
    for (int64_t row = 0; row < count; ++row) {
      const Vec term = load(rows[row] + i) * splat(coefficients[row]);
      sum += term;
      magnitude += hn::Abs(term);
    }
    store(hn::IfThenZeroElse(hn::Abs(sum) <= magnitude * splat(noise), sum), out + i);
  }
}

void store_rejected(const float* sums, int64_t first_channel, RejectedOutput output,
                    const WinogradStore& given) {
  const WinogradStore to = given;
  const Segment tag;
  uint64_t left = output.channels >> first_channel;
  for (int64_t i = 0; left != 0; i += kSegmentLanes, left >>= kSegmentLanes) {
    if ((left & 1) == 0) continue;
    store_result(tag, sums != nullptr ? hn::LoadU(tag, sums + i) : hn::Zero(tag), to, output.position,
                 first_channel + i);
  }
}

WinogradKernels make_table() {
  return {{transform_input<2>, transform_output<2>},
          {transform_input<4>, transform_output<4>},
          input_1d,
          output_1d,
          strided_term,
          add_finite,
          store_pixel,
          is_zero,
          combine,
          store_rejected};
}

}  // namespace
}  // namespace planish::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace planish::cpu {
PLANISH_EXPORT_KERNELS(WinogradKernels, winograd_kernels)
}
#endif
