// A 3x3 depthwise convolution in int8. Taps are taken in pairs, as the two int16 of a lane, so that five dot
// products replace nine multiplications. Each column of pixels is loaded once.
#include "backends/cpu/simd/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/int8/kernels/depthwise.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/int8/kernels/dots-inl.hpp"
#include "backends/cpu/int8/kernels/quantizer-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace planish::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kStep = 2 * kLanes;
static_assert(kStep <= Int8Depthwise::kMinChannels);

/// A lane for each of `kStep` channels. Left to itself, GCC would copy them by way of the stack.
struct Lanes {
  Lanes() = default;
  HWY_INLINE Lanes(IntVec first, IntVec second) : halves{first, second} {}
  HWY_INLINE Lanes(const Lanes& other) : Lanes(other.halves[0], other.halves[1]) {}
  // NOLINTNEXTLINE(bugprone-unhandled-self-assignment)
  HWY_INLINE Lanes& operator=(const Lanes& other) {
    PLANISH_UNROLL for (int half = 0; half < 2; ++half) halves[half] = other.halves[half];
    return *this;
  }

  IntVec halves[2];
};

HWY_INLINE IntVec as_pair(IntVec low, IntVec high) {
  return hn::Or(hn::And(low, hn::Set(Int32s(), 0xFFFF)), hn::ShiftLeft<16>(high));
}

#ifdef PLANISH_X86
/// As int16, in an order that interleaving within blocks of 128 bits will undo.
using Pixel = decltype(IntVec::raw);

HWY_INLINE Pixel load_pixel(const uint8_t* from, uint8_t flip) {
#if HWY_TARGET == HWY_AVX2
  const __m256i twice = _mm256_broadcastsi128_si256(_mm_loadu_si128(reinterpret_cast<const __m128i*>(from)));
  return _mm256_shuffle_epi8(twice ^ _mm256_set1_epi8(static_cast<char>(flip)),
                             _mm256_setr_epi16(-256, -255, -254, -253, -248, -247, -246, -245, -252, -251,
                                               -250, -249, -244, -243, -242, -241));
#else
  const __m256i bytes = load_bytes(hn::Half<Bytes>(), from, flip).raw;
  return _mm512_cvtepu8_epi16(_mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7)));
#endif
}
HWY_INLINE Lanes paired(Pixel low, Pixel high) {
  return {{PLANISH_X86(unpacklo_epi16)(low, high)}, {PLANISH_X86(unpackhi_epi16)(low, high)}};
}
#else
using Pixel = Lanes;

HWY_INLINE Pixel load_pixel(const uint8_t* from, uint8_t flip) {
  return {load_bytes(Int32s(), from, flip), load_bytes(Int32s(), from + kLanes, flip)};
}
HWY_INLINE Lanes paired(const Pixel& low, const Pixel& high) {
  return {hn::Or(low.halves[0], hn::ShiftLeft<16>(high.halves[0])),
          hn::Or(low.halves[1], hn::ShiftLeft<16>(high.halves[1]))};
}
#endif

/// The weights of `kStep` channels.
struct Taps {
  HWY_INLINE Taps(const float* weights, int64_t channels) {
    PLANISH_UNROLL for (int half = 0; half < 2; ++half) {
      const auto tap = [&](int index)
                           HWY_ATTR { return whole(load(weights + index * channels + half * kLanes)); };
      PLANISH_UNROLL for (int x = 0; x < 3; ++x) upper[x].halves[half] = as_pair(tap(x), tap(3 + x));
      bottom_start.halves[half] = hn::ShiftLeft<16>(tap(6));
      bottom_end.halves[half] = as_pair(tap(7), tap(8));
    }
  }

  /// Each column's top and middle.
  Lanes upper[3];
  /// For a pixel of the bottom row with the one before it: nothing and the first tap; the other two.
  Lanes bottom_start, bottom_end;
};

template <Dot kDot>
HWY_INLINE Lanes plus(const Lanes& sums, const Lanes& values, const Lanes& weights) {
  IntVec first = sums.halves[0], second = sums.halves[1];
  kDot(first, values.halves[0], weights.halves[0]);
  kDot(second, values.halves[1], weights.halves[1]);
  return {first, second};
}

template <Dot kDot, int kStride>
void convolve(const Int8Depthwise& given, const Sums& results) {
  const Int8Depthwise job = given;
  const int64_t channels = results.columns;
  const Quantizer encoder(results.quant_params, results.clamp);
  for (int64_t next = 0; next < channels; next += kStep) {
    // The last step overlaps the one before, which takes less code than a scalar tail.
    const int64_t channel = HWY_MIN(next, channels - kStep);
    const Taps taps(job.weights + channel, channels);
    const Lanes offsets(load(results.offsets + channel), load(results.offsets + channel + kLanes));
    const float *const scales = results.scales + channel, *const bias = results.bias + channel;
    auto* out = static_cast<uint8_t*>(results.out) + channel;
    for (int64_t line = 0; line < job.lines; ++line) {
      const uint8_t* rows[3];
      PLANISH_UNROLL for (int y = 0; y < 3; ++y) rows[y] = job.sources[3 * line + y] + channel;
      int64_t x = -job.pad;
      Pixel before = load_pixel(job.padding, job.flip);
      Lanes upper, bottom;
      const auto move_on = [&]() PLANISH_INLINE {
        Pixel column[3];
        if (HWY_LIKELY(static_cast<uint64_t>(x) < static_cast<uint64_t>(job.input_width))) {
          PLANISH_UNROLL for (int y = 0; y < 3; ++y) column[y] = load_pixel(rows[y] + x * channels, job.flip);
        } else {
          column[0] = column[1] = column[2] = load_pixel(job.padding, job.flip);
        }
        upper = paired(column[0], column[1]);
        bottom = paired(before, column[2]);
        before = column[2];
        ++x;
      };
      const auto begin = [&]() PLANISH_INLINE {
        return plus<kDot>(plus<kDot>(offsets, upper, taps.upper[0]), bottom, taps.bottom_start);
      };
      // The sums of the outputs that have had one column, and two.
      move_on();
      Lanes young = begin(), old;
      const auto go_on = [&]() PLANISH_INLINE { old = plus<kDot>(young, upper, taps.upper[1]); };
      if (kStride == 1) {
        move_on();
        go_on();
        young = begin();
      }
      for (int64_t left = job.output_width; left > 0; --left, out += channels) {
        if (kStride == 2) {
          move_on();
          go_on();
        }
        move_on();
        const Lanes sums = plus<kDot>(plus<kDot>(old, upper, taps.upper[2]), bottom, taps.bottom_end);
        if (kStride == 1) go_on();
        young = begin();
        const auto scaled = [&](int half) HWY_ATTR {
          return fma(hn::ConvertTo(Floats(), sums.halves[half]), load(scales + half * kLanes),
                     load(bias + half * kLanes));
        };
        encoder.write_two(scaled(0), scaled(1), out);
      }
    }
  }
}

Int8DepthwiseKernels make_table() {
  if (has_dot_products()) return {convolve<dot_int16_fused, 1>, convolve<dot_int16_fused, 2>};
  return {convolve<dot_int16, 1>, convolve<dot_int16, 2>};
}

}  // namespace
}  // namespace planish::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace planish::cpu {
PLANISH_EXPORT_KERNELS(Int8DepthwiseKernels, int8_depthwise_kernels)
}
#endif
