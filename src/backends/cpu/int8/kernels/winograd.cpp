// The transforms around Winograd's convolution in integers, which lose nothing.
#include "backends/cpu/simd/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/int8/kernels/winograd.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/conv/kernels/winograd-inl.hpp"
#include "backends/cpu/int8/kernels/integer-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace planish::cpu::HWY_NAMESPACE {
namespace {

using HWY_NAMESPACE::from_points;
using HWY_NAMESPACE::to_points;

using Words = hn::CappedTag<int16_t, kPanel>;
using WordVec = hn::Vec<Words>;
constexpr int64_t kWordLanes = hn::MaxLanes(Words());

/// No row's factors add up to more than 10, so two passes leave at most 255 * 100.
HWY_INLINE void to_points(const WordVec (&d)[6], WordVec (&points)[6]) {
  const WordVec one_even = d[4] - hn::ShiftLeft<2>(d[2]), one_odd = d[3] - hn::ShiftLeft<2>(d[1]);
  const WordVec two_even = d[4] - d[2], two_half_odd = d[3] - d[1];
  points[0] = hn::ShiftLeft<2>(d[0] - d[2]) + two_even;
  points[1] = one_even + one_odd;
  points[2] = one_even - one_odd;
  points[3] = two_even + hn::ShiftLeft<1>(two_half_odd);
  points[4] = two_even - hn::ShiftLeft<1>(two_half_odd);
  points[5] = d[5] - d[3] - hn::ShiftLeft<2>(two_half_odd);
}

/// The weights at infinity are scaled by 12, since 24 would not fit; the other factor of 2 is here.
HWY_INLINE void from_points(const IntVec (&m)[6], IntVec (&y)[4]) {
  const IntVec one_even = m[1] + m[2], one_odd = m[1] - m[2];
  const IntVec two_even = m[3] + m[4], two_odd = m[3] - m[4];
  y[0] = m[0] + one_even + two_even;
  y[1] = one_odd + hn::ShiftLeft<1>(two_odd);
  y[2] = one_even + hn::ShiftLeft<2>(two_even);
  y[3] = one_odd + hn::ShiftLeft<3>(two_odd) + hn::ShiftLeft<1>(m[5]);
}

template <int kSize>
HWY_INLINE IntVec without_gain(IntVec sums) {
  constexpr int32_t kNinth = 0x38E38E39;  // Nine times this is 1, modulo 2^32.
  return kSize == 2 ? hn::ShiftRight<2>(sums) : hn::ShiftRight<6>(sums * hn::Set(Int32s(), kNinth));
}

template <int kSize>
void transform_input(const uint8_t* const* pixels, int64_t channels, const QuantParams& quant_params,
                     int16_t* out, int64_t point_stride) {
  constexpr int kPoints = kSize + 2;
  const WordVec zero_point = hn::Set(Words(), static_cast<int16_t>(quant_params.zero_point));
  const uint8_t flip = quant_params.flip;
  for (int64_t channel = 0; channel < channels; channel += kWordLanes) {
    WordVec half_done[kPoints][kPoints];
    WordVec line[kPoints];
    for (int row = 0; row < kPoints; ++row) {
      PLANISH_UNROLL for (int i = 0; i < kPoints; ++i) line[i] =
          load_bytes(Words(), pixels[row * kPoints + i] + channel, flip) - zero_point;
      to_points(line, half_done[row]);
    }
    for (int column = 0; column < kPoints; ++column) {
      WordVec points[kPoints];
      PLANISH_UNROLL for (int i = 0; i < kPoints; ++i) line[i] = half_done[i][column];
      to_points(line, points);
      PLANISH_UNROLL for (int i = 0; i < kPoints; ++i)
          hn::StoreU(points[i], Words(), out + (i * kPoints + column) * point_stride + channel);
    }
  }
}

template <int kSize>
void transform_output(const int32_t* products, int64_t point_stride, int64_t channels, int32_t* sums) {
  constexpr int kPoints = kSize + 2;
  for (int64_t channel = 0; channel < channels; channel += kLanes) {
    IntVec half_done[kPoints][kSize];
    IntVec line[kPoints];
    for (int column = 0; column < kPoints; ++column) {
      PLANISH_UNROLL for (int i = 0; i < kPoints; ++i) line[i] =
          load(products + (i * kPoints + column) * point_stride + channel);
      from_points(line, half_done[column]);
    }
    for (int row = 0; row < kSize; ++row) {
      IntVec results[kSize];
      PLANISH_UNROLL for (int i = 0; i < kPoints; ++i) line[i] = half_done[i][row];
      from_points(line, results);
      PLANISH_UNROLL for (int i = 0; i < kSize; ++i)
          store(without_gain<kSize>(results[i]), sums + (row * kSize + i) * channels + channel);
    }
  }
}

IntegerWinogradKernels make_table() {
  return {{transform_input<2>, transform_output<2>}, {transform_input<4>, transform_output<4>}};
}

}  // namespace
}  // namespace planish::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace planish::cpu {
PLANISH_EXPORT_KERNELS(IntegerWinogradKernels, integer_winograd_kernels)
}
#endif
