#include "backends/cpu/signal/kernels/fft.hpp"
#include <utility>
#include "backends/cpu/simd/targets.hpp"
#include "base/cancellation.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/signal/kernels/fft.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace planish::cpu::HWY_NAMESPACE {
namespace {

using Doubles = hn::ScalableTag<double>;
using Reals = hn::Vec<Doubles>;
constexpr int64_t kLines = hn::MaxLanes(Doubles());
/// Of a number of each line: the real parts, and then the imaginary ones.
constexpr int64_t kSlot = 2 * kLines;

struct Numbers {
  // An implicit constructor would not be compiled for the target, and so could not call those of NEON's
  // vectors.
  HWY_INLINE Numbers() : Numbers(hn::Zero(Doubles()), hn::Zero(Doubles())) {}
  HWY_INLINE Numbers(Reals real_part, Reals imaginary_part) : real(real_part), imaginary(imaginary_part) {}

  static HWY_INLINE Numbers at(const double* slot) {
    return {hn::Load(Doubles(), slot), hn::Load(Doubles(), slot + kLines)};
  }
  static HWY_INLINE Numbers all(const double* pair) {
    return {hn::Set(Doubles(), pair[0]), hn::Set(Doubles(), pair[1])};
  }
  HWY_INLINE void put(double* slot) const {
    hn::Store(real, Doubles(), slot);
    hn::Store(imaginary, Doubles(), slot + kLines);
  }

  HWY_INLINE Numbers operator+(Numbers other) const {
    return {real + other.real, imaginary + other.imaginary};
  }
  HWY_INLINE Numbers operator-(Numbers other) const {
    return {real - other.real, imaginary - other.imaginary};
  }
  HWY_INLINE Numbers operator*(Numbers other) const {
    return {hn::NegMulAdd(imaginary, other.imaginary, real * other.real),
            hn::MulAdd(imaginary, other.real, real * other.imaginary)};
  }
  HWY_INLINE Numbers plus_scaled(Numbers other, Reals factor) const {
    return {hn::MulAdd(other.real, factor, real), hn::MulAdd(other.imaginary, factor, imaginary)};
  }
  HWY_INLINE Numbers times_i() const { return {hn::Neg(imaginary), real}; }

  Reals real, imaginary;
};

/// A transform of length `kRadix`, whose roots of unity are `units`.
template <int kRadix>
HWY_INLINE void butterfly(const Numbers* x, const Numbers* units, Numbers* y) {
  if constexpr (kRadix == 2) {
    y[0] = x[0] + x[1];
    y[1] = x[0] - x[1];
  } else if constexpr (kRadix == 4) {
    const Numbers turned = (x[1] - x[3]).times_i();
    y[0] = (x[0] + x[2]) + (x[1] + x[3]);
    y[1] = (x[0] - x[2]) - turned;
    y[2] = (x[0] + x[2]) - (x[1] + x[3]);
    y[3] = (x[0] - x[2]) + turned;
  } else {
    // Inputs j and -j have conjugate roots, so their sum meets only cosines, and their difference only sines.
    y[0] = x[0];
    PLANISH_UNROLL for (int k = 1; 2 * k < kRadix; ++k) {
      y[0] = y[0] + (x[k] + x[kRadix - k]);
      Numbers even = x[0], odd{hn::Zero(Doubles()), hn::Zero(Doubles())};
      PLANISH_UNROLL for (int j = 1; 2 * j < kRadix; ++j) {
        even = even.plus_scaled(x[j] + x[kRadix - j], units[j * k % kRadix].real);
        odd = odd.plus_scaled(x[j] - x[kRadix - j], units[j * k % kRadix].imaginary);
      }
      y[k] = even + odd.times_i();
      y[kRadix - k] = even - odd.times_i();
    }
  }
}

/// One pass of Stockham's method, which needs no reordering. `stride` is the product of the radices before
/// it.
template <int kRadix>
void run_pass(const Fft& fft, int64_t stride, const double* from, double* to) {
  const int64_t part = fft.length / kRadix;
  Numbers units[kRadix], twiddles[kRadix], x[kRadix], y[kRadix];
  PLANISH_UNROLL for (int j = 0; j < kRadix; ++j) units[j] = Numbers::all(fft.roots + 2 * j * part);
  for (int64_t first = 0; first < part; first += stride) {
    PLANISH_UNROLL for (int j = 1; j < kRadix; ++j) twiddles[j] = Numbers::all(fft.roots + 2 * j * first);
    for (int64_t i = 0; i < stride; ++i) {
      PLANISH_UNROLL for (int j = 0; j < kRadix; ++j) x[j] =
          Numbers::at(from + (first + j * part + i) * kSlot);
      butterfly<kRadix>(x, units, y);
      PLANISH_UNROLL for (int j = 0; j < kRadix; ++j)(j == 0 ? y[j] : y[j] * twiddles[j])
          .put(to + (kRadix * first + j * stride + i) * kSlot);
    }
  }
}

// The inverse is the conjugate of the transform of the conjugate.
void read_lines(const Fft& fft, const float* const* inputs, double* slots) {
  const auto [given, stride, parts] = fft.input;
  const int64_t count = HWY_MIN(given, fft.length);
  const double sign = fft.is_inverse ? -1 : 1;
  for (int64_t k = 0; k < fft.length; ++k) {
    double* const slot = slots + k * kSlot;
    if (fft.is_half && 2 * k > fft.length) {
      const Numbers mirrored = Numbers::at(slots + (fft.length - k) * kSlot);
      Numbers{mirrored.real, hn::Neg(mirrored.imaginary)}.put(slot);
      continue;
    }
    Numbers{hn::Zero(Doubles()), hn::Zero(Doubles())}.put(slot);
    if (k >= count) continue;
    const double gain = fft.window != nullptr ? fft.window[k] : 1;
    PLANISH_UNROLL for (int64_t line = 0; line < kLines; ++line) slot[line] = gain * inputs[line][k * stride];
    for (int64_t line = 0; parts == 2 && line < kLines; ++line)
      slot[kLines + line] = sign * gain * inputs[line][k * stride + 1];
  }
}

void write_lines(const Fft& fft, double* slots, float* const* outputs) {
  const auto [count, stride, parts] = fft.output;
  const double scale = fft.is_inverse ? 1 / static_cast<double>(fft.length) : 1,
               turned = fft.is_inverse ? -scale : scale;
  for (int64_t line = 0; line < kLines; ++line) {
    float* const out = outputs[line];
    for (int64_t k = 0; k < count; ++k) {
      out[k * stride] = static_cast<float>(slots[k * kSlot + line] * scale);
      if (parts == 2) out[k * stride + 1] = static_cast<float>(slots[k * kSlot + kLines + line] * turned);
    }
    // The first and middle bins of a real signal are real. Rounding there would flip a phase between pi and
    // -pi.
    if (fft.input.parts == 1) out[1] = 0;
    if (fft.input.parts == 1 && fft.length % 2 == 0) out[fft.length / 2 * stride + 1] = 0;
  }
}

void transform(const Fft& given, const float* const* inputs, float* const* outputs, double* scratch) {
  const Fft fft = given;
  double *from = scratch, *to = scratch + fft.length * kSlot;
  read_lines(fft, inputs, from);
  int64_t stride = 1;
  for (const int64_t radix : fft.radices) {
    count_work(fft.length * radix);
    (radix == 4   ? run_pass<4>
     : radix == 2 ? run_pass<2>
     : radix == 3 ? run_pass<3>
     : radix == 5 ? run_pass<5>
                  : run_pass<7>)(fft, stride, from, to);
    std::swap(from, to);
    stride *= radix;
  }
  write_lines(fft, from, outputs);
}

FftKernels make_table() {
  static_assert(kLines <= kMaxFftLines);
  return {transform, kLines};
}

}  // namespace
}  // namespace planish::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace planish::cpu {
PLANISH_EXPORT_KERNELS(FftKernels, fft_kernels)
}
#endif
