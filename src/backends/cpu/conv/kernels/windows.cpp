// Depthwise convolution and pooling, across the channels of listed pixels.
#include "backends/cpu/conv/kernels/windows.hpp"
#include "backends/cpu/simd/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/conv/kernels/windows.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace planish::cpu::HWY_NAMESPACE {
namespace {

/// Gives each channel of a vector one member of its group.
template <int kMembers>
class Member {
 public:
  HWY_INLINE explicit Member(int index) : index_(index) {}

  template <class Io>
  HWY_INLINE Vec of(const float* pixel, int64_t position, Io io) const {
    const hn::RebindToSigned<Floats> ints;
    if constexpr (kMembers == 1) {
      return io.load(pixel + position);
    } else if constexpr (kMembers >= kLanes) {
      return splat(pixel[(position & -kMembers) + index_]);
    } else if constexpr (kMembers == 4) {
      // Within blocks of 128 bits, which is quicker than across them.
      const auto bytes = hn::Set(ints, 0x03020100 + 0x04040404 * index_);
      return hn::BitCast(Floats(), hn::TableLookupBytes(hn::BitCast(ints, load(pixel + position)), bytes));
    } else {
      static_assert(kMembers == 8 && kLanes == 16);
      const auto lanes =
          hn::IfThenElse(hn::FirstN(ints, kMembers), hn::Set(ints, index_), hn::Set(ints, kMembers + index_));
      return hn::TableLookupLanes(load(pixel + position), hn::IndicesFromVec(Floats(), lanes));
    }
  }

 private:
  int index_;
};

/// Each pixel is loaded once for each member of a group, and goes into all the outputs whose window holds it.
template <int kWidth, int kStride, int kMembers = 1>
void depthwise_tile(const Depthwise& tile) {
  constexpr int kPixels = (kDepthwiseWidth - 1) * kStride + kWidth;
  const int64_t channels = tile.channels;
  const int64_t outputs = tile.outputs;
  const int64_t kernel_rows = tile.kernel_rows;
  const bool is_in_panels = has_weights_in_panels(channels, kMembers);
  const int64_t tap_stride = is_in_panels ? kPanel : channels;
  const int64_t panel_stride = kMembers * kernel_rows * kWidth * kPanel;
  float* const out = tile.out;
  const Clamp clamp = tile.clamp;
  const bool clamps = clamp.low != -kInfinity || clamp.high != kInfinity;
  const auto convolve = [&](int64_t channel, auto io) HWY_ATTR {
    Vec sums[kDepthwiseWidth];
    PLANISH_UNROLL for (Vec& sum : sums) sum = load(tile.bias + channel);
    const int64_t position = tile.offset + channel;
    const float* const first_weight =
        tile.weights + (is_in_panels ? channel / kPanel * panel_stride + channel % kPanel : channel);
    const float* const* pixels = tile.pixels;
    for (int64_t row = 0; row < kernel_rows; ++row, pixels += kPixels) {
      for (int index = 0; index < kMembers; ++index) {
        const Member<kMembers> member(index);
        const float* const weights = first_weight + (index * kernel_rows + row) * kWidth * tap_stride;
        Vec taps[kWidth];
        PLANISH_UNROLL for (int tap = 0; tap < kWidth; ++tap) taps[tap] = io.load(weights + tap * tap_stride);
        PLANISH_UNROLL for (int pixel = 0; pixel < kPixels; ++pixel) {
          const Vec x = member.of(pixels[pixel], position, io);
          PLANISH_UNROLL for (int output = 0; output < kDepthwiseWidth; ++output) {
            const int tap = pixel - output * kStride;
            if (tap >= 0 && tap < kWidth) sums[output] = fma(x, taps[tap], sums[output]);
          }
        }
      }
    }
    if (clamps) {
      PLANISH_UNROLL for (Vec& sum : sums) sum = clamped(sum, splat(clamp.low), splat(clamp.high));
    }
    PLANISH_UNROLL for (int output = 0; output < kDepthwiseWidth; ++output) {
      if (output < outputs) io.store(sums[output], out + output * channels + channel);
    }
  };
  if constexpr (kWidth == 1) {
    for_each_vector(channels, convolve);
  } else {
    // The last vector overlaps the one before, which takes less code than a scalar tail.
    for (int64_t channel = 0; channel < channels; channel += kLanes)
      convolve(HWY_MIN(channel, channels - kLanes), Whole());
  }
}

WindowKernels::DepthwiseTile depthwise(int64_t width, int64_t stride, int64_t members) {
  if (members > 1 && (width != 3 || stride > 2)) return nullptr;
  if (members == 4) return stride == 1 ? depthwise_tile<3, 1, 4> : depthwise_tile<3, 2, 4>;
  if (members == 8) return stride == 1 ? depthwise_tile<3, 1, 8> : depthwise_tile<3, 2, 8>;
  if (members > 1) return nullptr;
  if (width == 1 && stride == 1) return depthwise_tile<1, 1>;
  if (width == 3 && stride <= 2) return stride == 1 ? depthwise_tile<3, 1> : depthwise_tile<3, 2>;
  if (width == 5 && stride <= 2) return stride == 1 ? depthwise_tile<5, 1> : depthwise_tile<5, 2>;
  return width == 7 && stride == 1 ? depthwise_tile<7, 1> : nullptr;
}

void max_of(const float* const* pixels, int64_t count, int64_t channels, float* out) {
  constexpr int kWide = 4;
  const auto find = [&]<int kCount>(int64_t channel, auto io) HWY_ATTR {
    Peak peaks[kCount];
    for (int64_t i = 0; i < count; ++i) {
      PLANISH_UNROLL for (int v = 0; v < kCount; ++v) peaks[v].take(
          io.load(pixels[i] + channel + v * kLanes));
    }
    PLANISH_UNROLL for (int v = 0; v < kCount; ++v) io.store(peaks[v].value(), out + channel + v * kLanes);
  };
  int64_t done = 0;
  for (; done + kWide * kLanes <= channels; done += kWide * kLanes)
    find.template operator()<kWide>(done, Whole());
  for_each_vector(channels - done,
                  [&](int64_t i, auto io) HWY_ATTR { find.template operator()<1>(done + i, io); });
}

void mean_of(const float* const* pixels, int64_t count, int64_t channels, float divisor, float* out) {
  for_each_vector(channels, [&](int64_t channel, auto io) HWY_ATTR {
    Vec sum = splat(0);
    for (int64_t i = 0; i < count; ++i) sum += io.load(pixels[i] + channel);
    io.store(sum / splat(divisor), out + channel);
  });
}

WindowKernels make_table() {
  return {depthwise, max_of, mean_of};
}

}  // namespace
}  // namespace planish::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace planish::cpu {
PLANISH_EXPORT_KERNELS(WindowKernels, window_kernels)
}
#endif
