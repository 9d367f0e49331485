// Elementary functions over the whole range of float, within a few units in the last place. The polynomials
// are minimax fits on the stated intervals.
#if defined(PLANISH_MATH_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef PLANISH_MATH_INL
#undef PLANISH_MATH_INL
#else
#define PLANISH_MATH_INL
#endif

#include "backends/cpu/simd/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace planish::cpu::HWY_NAMESPACE {

/// Coefficients from the constant term up.
template <class... Higher>
HWY_INLINE Vec polynomial(Vec x, float constant, Higher... higher) {
  if constexpr (sizeof...(Higher) == 0) {
    return splat(constant);
  } else {
    return fma(polynomial(x, higher...), x, splat(constant));
  }
}

/// (exp(r) - 1) / r, for |r| up to half of ln 2.
HWY_INLINE Vec expm1_ratio(Vec r) {
  return polynomial(r, 0.999999707F, 0.499991491F, 0.166676365F, 0.0418979875F, 0.00829031764F);
}

inline constexpr float kLog2OfE = 1.44269504F;

/// 2^f, for |f| up to a half.
HWY_INLINE Vec exp2_of_fraction(Vec f) {
  return polynomial(f, 1, 0.693146977F, 0.240222419F, 0.0555073365F, 0.00967151297F, 0.00132647272F);
}

// The powers of two are for callers that scale x anyway. The error of that grows with x, which matters little
// where the result is negligible or dominant.
#if HWY_TARGET == HWY_AVX3
/// These instructions take any x, and give an infinity no fraction.
HWY_INLINE Vec exp2(Vec x) {
  const Vec fraction{_mm512_reduce_ps(x.raw, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC)};
  return Vec{_mm512_maskz_scalef_ps(0xFFFF, exp2_of_fraction(fraction).raw, (x - fraction).raw)};
}

HWY_INLINE Vec exp2_of_negative(Vec x) {
  return exp2(x);
}

HWY_INLINE Vec one_plus_exp2(Vec x) {
  return exp2(x) + splat(1);
}
#else
/// 2^x as a product, so that a caller can add to it in the same instruction.
struct PowerOfTwo {
  /// For x from -127, which gives 0, to 128, which gives infinity.
  HWY_INLINE explicit PowerOfTwo(Vec x) {
    const Vec rounded = x + splat(0x1.8p23F + 127);
    fraction = exp2_of_fraction(x - (rounded - splat(0x1.8p23F + 127)));
    whole = hn::BitCast(Floats(), hn::ShiftLeft<23>(hn::BitCast(hn::RebindToSigned<Floats>(), rounded)));
  }

  Vec fraction;
  Vec whole;
};

HWY_INLINE Vec exp2_of_negative(Vec x) {
  const PowerOfTwo power(at_least(x, splat(-127)));
  return power.fraction * power.whole;
}

HWY_INLINE Vec one_plus_exp2(Vec x) {
  const PowerOfTwo power(clamped(x, splat(-127), splat(128)));
  return fma(power.fraction, power.whole, splat(1));
}
#endif

HWY_INLINE Vec exp(Vec given) {
  const Vec x = clamped(given, splat(-110), splat(89));
  // Adding `rounder` rounds to an integer and leaves it, with the exponent's bias, in the low bits. It also
  // shifts the exponent towards 0, and the last factor shifts it back, which reaches denormal numbers and
  // infinity.
  const auto is_large = x > splat(0);
  const Vec rounder = hn::IfThenElse(is_large, splat(0x1.8p23F + 127 - 1), splat(0x1.8p23F + 127 + 32));
  const Vec rounded = fma(x, kLog2OfE, rounder);
  const Vec n = rounded - rounder;
  const Vec r = fma(n, 2.12194440e-4F, fma(n, -0.693359375F, x));
  const Vec power =
      hn::BitCast(Floats(), hn::ShiftLeft<23>(hn::BitCast(hn::RebindToSigned<Floats>(), rounded)));
  return fma(expm1_ratio(r), r, splat(1)) * power * hn::IfThenElse(is_large, splat(2), splat(0x1p-32F));
}

HWY_INLINE Vec sigmoid(Vec x) {
  return splat(1) / one_plus_exp2(x * splat(-kLog2OfE));
}

HWY_INLINE Vec swish(Vec x, Vec alpha) {
  return x / one_plus_exp2(x * (alpha * splat(-kLog2OfE)));
}

HWY_INLINE Vec gelu_tanh(Vec x) {
  return x / one_plus_exp2(x * polynomial(x * x, -1.59576912F * kLog2OfE, -0.0713548163F * kLog2OfE));
}

/// exp(x) - 1, for x from 0 to 88. It keeps its digits near 0.
HWY_INLINE Vec expm1_of_positive(Vec x) {
  const Vec rounded = fma(x, kLog2OfE, splat(0x1.8p23F + 127));
  const Vec r = fma(rounded - splat(0x1.8p23F + 127), -0.693147181F, x);
  const Vec power =
      hn::BitCast(Floats(), hn::ShiftLeft<23>(hn::BitCast(hn::RebindToSigned<Floats>(), rounded)));
  return fma(polynomial(r, 1, 0.499999981F, 0.166665431F, 0.0416672023F, 0.00836659577F, 0.00138825072F),
             r * power, power - splat(1));
}

HWY_INLINE Vec tanh(Vec x) {
  const Vec less_one = expm1_of_positive(at_most(hn::Abs(x + x), splat(20)));
  return hn::CopySignToAbs(less_one / (less_one + splat(2)), x);
}

/// The normal distribution's mass beyond `size`, within 1e-7. The fit is on [0, 7], and falls for ever after.
HWY_INLINE Vec normal_tail(Vec size) {
  constexpr float k = kLog2OfE;
  return exp2_of_negative(polynomial(size, -1, -0.797887467F * k, -0.318274385F * k, -0.0364772087F * k,
                                     0.00504401396F * k, -0.000220056691F * k, -7.31240022e-05F * k,
                                     1.47871165e-05F * k, -8.67935314e-07F * k));
}

HWY_INLINE Vec gelu(Vec x) {
  const Vec tail = normal_tail(hn::Abs(x));
  return x * hn::IfThenElse(x > splat(0), splat(1) - tail, tail);
}

HWY_INLINE Vec erf(Vec x) {
  const Vec size = hn::Abs(x);
  const Vec near_zero =
      size * polynomial(x * x, 1.12837916F, -0.376125171F, 0.112810532F, -0.0266497019F, 0.00451611425F);
  const Vec elsewhere = fma(normal_tail(size * splat(1.41421356F)), -2, splat(1));
  return hn::CopySignToAbs(hn::IfThenElse(size < splat(0.6F), near_zero, elsewhere), x);
}

/// sin(x), or with `kIsCosine` cos(x), as the sine of what is left after taking off multiples of pi.
template <bool kIsCosine>
HWY_INLINE Vec sinusoid(Vec x) {
  const Vec half = splat(kIsCosine ? 0.5F : 0);
  const Vec rounded = fma(x, 0.318309886F, half) + splat(0x1.8p23F);
  const Vec turns = rounded - splat(0x1.8p23F) - half;
  // The first two parts of pi are short enough for their products to be exact, as far as kLargest.
  const Vec r = fma(turns, -1.50995799e-7F, fma(turns, -9.67502594e-4F, fma(turns, -3.140625F, x)));
  const Vec square = r * r;
  const Vec sign =
      hn::BitCast(Floats(), hn::ShiftLeft<31>(hn::BitCast(hn::RebindToSigned<Floats>(), rounded)));
  const Vec result =
      hn::Xor(sign, fma(polynomial(square, -0.166666592F, 0.00833305652F, -0.000198088455F, 2.60401924e-06F),
                        square * r, r));
  constexpr float kLargest = 4096;
  if (hn::AllFalse(Floats(), hn::Abs(x) > splat(kLargest))) return result;
  HWY_ALIGN float lanes[kLanes];
  store(x, lanes);
  for (float& lane : lanes) lane = kIsCosine ? std::cos(lane) : std::sin(lane);
  return hn::IfThenElse(hn::Abs(x) > splat(kLargest), load(lanes), result);
}

/// For x up to 0.34.
HWY_INLINE Vec expm1_of_negative(Vec x) {
  return hn::IfThenElse(x > splat(-0.34F), x * expm1_ratio(x),
                        exp2_of_negative(x * splat(kLog2OfE)) - splat(1));
}

/// From the series 2 * (s + s^3 / 3 + s^5 / 5 + ...), which is log((1 + s) / (1 - s)). For |s| up to a third.
HWY_INLINE Vec twice_atanh(Vec s) {
  const Vec square = s * s;
  return fma(polynomial(square, 2.0F / 3, 2.0F / 5, 2.0F / 7, 2.0F / 9, 2.0F / 11, 2.0F / 13), square * s,
             s + s);
}

HWY_INLINE Vec log(Vec x) {
  const hn::RebindToSigned<Floats> ints;
  const auto is_denormal = x < splat(0x1p-126F);
  const auto bits = hn::BitCast(ints, hn::IfThenElse(is_denormal, x * splat(0x1p23F), x));
  // The exponent that leaves a mantissa between the roots of 1/2 and 2.
  const auto exponent =
      hn::ShiftRight<23>(hn::And(bits, hn::Set(ints, INT32_MAX)) - hn::Set(ints, 0x3F3504F3));
  const Vec mantissa =
      hn::BitCast(Floats(), hn::And(bits, hn::Set(ints, INT32_MAX)) - hn::ShiftLeft<23>(exponent));
  const Vec power = hn::ConvertTo(Floats(), exponent) - hn::IfThenElseZero(is_denormal, splat(23));
  const Vec result = fma(power, 0.693147181F, twice_atanh((mantissa - splat(1)) / (mantissa + splat(1))));
  const Vec special =
      hn::IfThenElse(x == splat(0), splat(-kInfinity), hn::IfThenElse(x < splat(0), splat(NAN), x));
  return hn::IfThenElse(hn::And(x > splat(0), x < splat(kInfinity)), result, special);
}

/// The second term makes up for the rounding of 1 + x.
HWY_INLINE Vec log1p(Vec x) {
  const Vec sum = splat(1) + x;
  const auto is_ordinary = hn::And(sum > splat(0), sum < splat(kInfinity));
  return log(sum) + hn::IfThenElseZero(is_ordinary, (x - (sum - splat(1))) / sum);
}

/// max(x, 0) + log(1 + u), where u = exp(-|x|) is at most 1.
HWY_INLINE Vec softplus(Vec x) {
  const Vec u = exp(hn::Neg(hn::Abs(x)));
  return at_least(x, splat(0)) + twice_atanh(u / (u + splat(2)));
}

/// The angle is measured from the nearest of 0, pi / 4 and pi / 2, which leaves little for the Taylor series.
HWY_INLINE Vec atan(Vec x) {
  const Vec size = hn::Abs(x), one = splat(1);
  const auto is_far = size > splat(2.41421356F), is_middling = size > splat(0.414213562F);
  const Vec t = hn::IfThenElse(is_far, splat(-1), hn::IfThenElse(is_middling, size - one, size)) /
                hn::IfThenElse(is_far, size, hn::IfThenElse(is_middling, size + one, one));
  const Vec start =
      hn::IfThenElse(is_far, splat(1.57079633F), hn::IfThenElseZero(is_middling, splat(0.785398163F)));
  const Vec series =
      polynomial(t * t, -1.0F / 3, 1.0F / 5, -1.0F / 7, 1.0F / 9, -1.0F / 11, 1.0F / 13, -1.0F / 15);
  return hn::CopySignToAbs(start + fma(series, t * t * t, t), x);
}

HWY_INLINE Vec asin(Vec x) {
  return atan(x / hn::Sqrt((splat(1) - x) * (splat(1) + x)));
}

HWY_INLINE Vec acos(Vec x) {
  return splat(2) * atan(hn::Sqrt((splat(1) - x) / (splat(1) + x)));
}

/// tanh(softplus(x)) is n / (n + 2), where n = e^2x + 2e^x; past 20 that is 1.
HWY_INLINE Vec mish(Vec x) {
  const Vec e = exp(at_most(x, splat(20)));
  const Vec n = e * (e + splat(2));
  return x * (n / (n + splat(2)));
}

}  // namespace planish::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
