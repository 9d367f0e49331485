// Elementwise functions of float64, integers and bool.
#include <cmath>
#include "backends/cpu/elementwise/kernels/map.hpp"
#include "backends/cpu/simd/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/elementwise/kernels/typed.cpp"
#include <hwy/foreach_target.h>
#include <bit>
#include <numbers>

#include "backends/cpu/simd/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace planish::cpu::HWY_NAMESPACE {
namespace {

template <class T>
struct Scalars {
  T a, b, c;
  float alpha, beta;
};

template <class T, class Formula>
void map_loop(const Operation& operation, const T* a, const T* b, const T* c, T* out, int64_t count) {
  const float alpha = operation.alpha, beta = operation.beta;
  PLANISH_VECTORISE for (int64_t i = 0; i < count; ++i) {
    const auto result = Formula()(Scalars<T>{a[i], b[i], c[i], alpha, beta});
    // The compiler vectorises a choice, but not a conversion from bool.
    out[i] = std::is_same_v<decltype(result), const bool> ? (result ? T{1} : T{0}) : static_cast<T>(result);
  }
}

template <class T, class Formula>
constexpr MapKernelOf<T> loop(Formula /*formula*/) {
  return map_loop<T, Formula>;
}

template <class T>
void fill(T value, T* out, int64_t count) {
  for (int64_t i = 0; i < count; ++i) out[i] = value;
}

/// Unsigned arithmetic wraps, as the reference kernels' does.
template <class T>
HWY_INLINE auto bits(T x) {
  return static_cast<std::make_unsigned_t<T>>(x);
}

/// Dividing by 0 gives 0.
template <class T>
HWY_INLINE T quotient(T a, T b) {
  const bool is_special = (b == 0) | (std::is_signed_v<T> && b == static_cast<T>(-1));
  if constexpr (sizeof(T) == 8) {
    if (is_special) return static_cast<T>(bits(a) * bits(b));
    // Most integers fit 32 bits, in which division is several times quicker.
    return (bits(a) | bits(b)) >> 32 == 0 ? static_cast<uint32_t>(a) / static_cast<uint32_t>(b) : a / b;
  } else {
    // Only floats have a vector division. With twice the digits, it never rounds up to the next whole number.
    using Real = std::conditional_t<sizeof(T) == 1, float, double>;
    const auto exact = static_cast<int32_t>(static_cast<Real>(a) / static_cast<Real>(is_special ? T{1} : b));
    return static_cast<T>(bits(static_cast<T>(exact)) * (is_special ? bits(b) : 1));
  }
}

template <class T>
HWY_INLINE T remainder(T a, T b) {
  return static_cast<T>((bits(a) - bits(quotient(a, b)) * bits(b)) * (b != 0 ? 1 : 0));
}

/// From a remainder with the sign of the dividend to one with that of the divisor.
template <class T>
HWY_INLINE T floored(T rest, T divisor) {
  return std::is_signed_v<T> && (rest != 0) & ((rest ^ divisor) < 0)
             ? static_cast<T>(bits(rest) + bits(divisor))
             : rest;
}

template <class T>
HWY_INLINE T shifted(T x, T distance, bool is_leftwards) {
  constexpr int kLastBit = 8 * sizeof(T) - 1;
  if (bits(distance) > kLastBit) return is_leftwards || x >= 0 ? 0 : static_cast<T>(-1);
  return static_cast<T>(is_leftwards ? static_cast<T>(bits(x) << distance) : x >> distance);
}

/// NaN if either is.
template <class T>
HWY_INLINE T larger_of(T a, T b) {
  return ((a < b) | (b != b)) ? b : a;
}

template <class T>
HWY_INLINE T smaller_of(T a, T b) {
  return ((b < a) | (b != b)) ? b : a;
}

/// exp(x) as (1 + `fraction`) * 2^`exponent`. Unlike the C library's, this can be vectorised.
struct Exponential {
  /// For x within 800 of 0.
  HWY_INLINE explicit Exponential(double x) {
    constexpr double kRounder = 0x1.8p52;
    exponent = x * std::numbers::log2e + kRounder - kRounder;
    // The first part of log(2) is short enough for its product to be exact.
    const double r = x - exponent * 0x1.62e42feep-1 - exponent * 0x1.a39ef35793c76p-33;
    // Taylor's series, in two chains of instructions.
    double even = 0, odd = 0, term = 1.0 / 87178291200;
    PLANISH_UNROLL for (int n = 14; n > 1; term *= n * (n - 1), n -= 2) {
      even = even * (r * r) + term;
      if (n > 2) odd = odd * (r * r) + term * n;
    }
    fraction = r + (r * r) * (even + r * odd);
  }

  static HWY_INLINE double power_of_two(double whole) {
    return std::bit_cast<double>(std::bit_cast<uint64_t>(whole + (0x1p52 + 1023)) << 52);
  }

  double fraction, exponent;
};

HWY_INLINE double exp(double x) {
  const Exponential e(x > 710 ? 710 : x < -750 ? -750 : x);
  // In two factors, which reach both denormal numbers and infinity.
  const double half = e.exponent * 0.5 + 0x1.8p52 - 0x1.8p52;
  return (1 + e.fraction) * Exponential::power_of_two(half) * Exponential::power_of_two(e.exponent - half);
}

HWY_INLINE double tanh(double x) {
  const Exponential e(std::abs(x) > 20 ? 40 : 2 * std::abs(x));
  const double power = Exponential::power_of_two(e.exponent), less_one = e.fraction * power + (power - 1);
  return std::copysign(less_one / (less_one + 2), x);
}

#define PLANISH_SCALAR(expression) [](const auto& x) PLANISH_INLINE { return expression; }

constexpr MapKernelsOf<double>::Entry kDoubles[] = {
    {"Identity"_fn, loop<double>(PLANISH_SCALAR(x.a))},
    {"ToBool"_fn, loop<double>(PLANISH_SCALAR(x.a != 0))},
    {"Where"_fn, loop<double>(PLANISH_SCALAR(x.a != 0 ? x.b : x.c))},
    {"Equal"_fn, loop<double>(PLANISH_SCALAR(x.a == x.b))},
    {"Less"_fn, loop<double>(PLANISH_SCALAR(x.a < x.b))},
    {"LessOrEqual"_fn, loop<double>(PLANISH_SCALAR(x.a <= x.b))},
    {"Greater"_fn, loop<double>(PLANISH_SCALAR(x.a > x.b))},
    {"GreaterOrEqual"_fn, loop<double>(PLANISH_SCALAR(x.a >= x.b))},
    {"Abs"_fn, loop<double>(PLANISH_SCALAR(std::abs(x.a)))},
    {"Add"_fn, loop<double>(PLANISH_SCALAR(x.a + x.b))},
    {"Between"_fn, loop<double>(PLANISH_SCALAR(smaller_of(larger_of(x.a, x.b), x.c)))},
    {"Ceil"_fn, loop<double>(PLANISH_SCALAR(std::ceil(x.a)))},
    {"Cos"_fn, loop<double>(PLANISH_SCALAR(std::cos(x.a)))},
    {"Div"_fn, loop<double>(PLANISH_SCALAR(x.a / x.b))},
    {"Erf"_fn, loop<double>(PLANISH_SCALAR(std::erf(x.a)))},
    {"Exp"_fn, loop<double>(PLANISH_SCALAR(exp(x.a)))},
    {"Floor"_fn, loop<double>(PLANISH_SCALAR(std::floor(x.a)))},
    {"IsNaN"_fn, loop<double>(PLANISH_SCALAR(x.a != x.a))},
    {"LeakyRelu"_fn, loop<double>(PLANISH_SCALAR(x.a < 0 ? x.alpha * x.a : x.a))},
    {"Log"_fn, loop<double>(PLANISH_SCALAR(std::log(x.a)))},
    {"Max"_fn, loop<double>(PLANISH_SCALAR(larger_of(x.a, x.b)))},
    {"Min"_fn, loop<double>(PLANISH_SCALAR(smaller_of(x.a, x.b)))},
    {"Mul"_fn, loop<double>(PLANISH_SCALAR(x.a* x.b))},
    {"Neg"_fn, loop<double>(PLANISH_SCALAR(-x.a))},
    {"Pow"_fn, loop<double>(PLANISH_SCALAR(x.b == 2 ? x.a * x.a : std::pow(x.a, x.b)))},
    {"Reciprocal"_fn, loop<double>(PLANISH_SCALAR(1 / x.a))},
    {"Relu"_fn, loop<double>(PLANISH_SCALAR(x.a < 0 ? 0 : x.a))},
    {"Round"_fn, loop<double>(PLANISH_SCALAR(std::nearbyint(x.a)))},
    {"Sigmoid"_fn, loop<double>(PLANISH_SCALAR(1 / (1 + exp(-x.a))))},
    {"Sign"_fn, loop<double>(PLANISH_SCALAR(x.a > 0   ? 1
                                            : x.a < 0 ? -1
                                                      : x.a))},
    {"Sin"_fn, loop<double>(PLANISH_SCALAR(std::sin(x.a)))},
    {"Sqrt"_fn, loop<double>(PLANISH_SCALAR(std::sqrt(x.a)))},
    {"Square"_fn, loop<double>(PLANISH_SCALAR(x.a* x.a))},
    {"Sub"_fn, loop<double>(PLANISH_SCALAR(x.a - x.b))},
    {"Tanh"_fn, loop<double>(PLANISH_SCALAR(tanh(x.a)))},
};

template <class T>
constexpr typename MapKernelsOf<T>::Entry kIntegers[] = {
    {"Identity"_fn, loop<T>(PLANISH_SCALAR(x.a))},
    {"ToBool"_fn, loop<T>(PLANISH_SCALAR(x.a != 0))},
    {"Where"_fn, loop<T>(PLANISH_SCALAR(x.a != 0 ? x.b : x.c))},
    {"Equal"_fn, loop<T>(PLANISH_SCALAR(x.a == x.b))},
    {"Less"_fn, loop<T>(PLANISH_SCALAR(x.a < x.b))},
    {"LessOrEqual"_fn, loop<T>(PLANISH_SCALAR(x.a <= x.b))},
    {"Greater"_fn, loop<T>(PLANISH_SCALAR(x.a > x.b))},
    {"GreaterOrEqual"_fn, loop<T>(PLANISH_SCALAR(x.a >= x.b))},
    {"Abs"_fn, loop<T>(PLANISH_SCALAR(x.a < 0 ? 0 - bits(x.a) : bits(x.a)))},
    {"Add"_fn, loop<T>(PLANISH_SCALAR(bits(x.a) + bits(x.b)))},
    {"BitwiseAnd"_fn, loop<T>(PLANISH_SCALAR(x.a & x.b))},
    {"BitwiseNot"_fn, loop<T>(PLANISH_SCALAR(~x.a))},
    {"BitwiseOr"_fn, loop<T>(PLANISH_SCALAR(x.a | x.b))},
    {"BitwiseXor"_fn, loop<T>(PLANISH_SCALAR(x.a ^ x.b))},
    {"Div"_fn, loop<T>(PLANISH_SCALAR(quotient(x.a, x.b)))},
    {"FMod"_fn, loop<T>(PLANISH_SCALAR(remainder(x.a, x.b)))},
    {"Max"_fn, loop<T>(PLANISH_SCALAR(x.a < x.b ? x.b : x.a))},
    {"Min"_fn, loop<T>(PLANISH_SCALAR(x.b < x.a ? x.b : x.a))},
    {"Mod"_fn, loop<T>(PLANISH_SCALAR(floored(remainder(x.a, x.b), x.b)))},
    {"Mul"_fn, loop<T>(PLANISH_SCALAR(bits(x.a) * bits(x.b)))},
    {"Neg"_fn, loop<T>(PLANISH_SCALAR(0 - bits(x.a)))},
    {"Relu"_fn, loop<T>(PLANISH_SCALAR(x.a < 0 ? 0 : x.a))},
    {"Sign"_fn, loop<T>(PLANISH_SCALAR((x.a > 0) - (x.a < 0)))},
    {"Sub"_fn, loop<T>(PLANISH_SCALAR(bits(x.a) - bits(x.b)))},
    {"ShiftLeft"_fn, loop<T>(PLANISH_SCALAR(shifted(x.a, x.b, true)))},
    {"ShiftRight"_fn, loop<T>(PLANISH_SCALAR(shifted(x.a, x.b, false)))},
    {"Square"_fn, loop<T>(PLANISH_SCALAR(bits(x.a) * bits(x.a)))},
    {"Between"_fn, loop<T>(PLANISH_SCALAR(smaller_of(larger_of(x.a, x.b), x.c)))},
};

// Any byte but 0 is true, since a caller's array may hold such.
constexpr MapKernelsOf<uint8_t>::Entry kBooleans[] = {
    {"And"_fn, loop<uint8_t>(PLANISH_SCALAR((x.a != 0) & (x.b != 0)))},
    {"Equal"_fn, loop<uint8_t>(PLANISH_SCALAR((x.a != 0) == (x.b != 0)))},
    {"Not"_fn, loop<uint8_t>(PLANISH_SCALAR(x.a == 0))},
    {"Or"_fn, loop<uint8_t>(PLANISH_SCALAR((x.a | x.b) != 0))},
    {"Where"_fn, loop<uint8_t>(PLANISH_SCALAR(x.a != 0 ? x.b : x.c))},
    {"Xor"_fn, loop<uint8_t>(PLANISH_SCALAR((x.a != 0) != (x.b != 0)))},
};

#undef PLANISH_SCALAR

TypedKernels make_table() {
  return {{kDoubles, fill<double>},
          {kIntegers<int32_t>, fill<int32_t>},
          {kIntegers<uint8_t>, fill<uint8_t>},
          {kIntegers<int64_t>, fill<int64_t>},
          {kBooleans, fill<uint8_t>}};
}

}  // namespace
}  // namespace planish::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace planish::cpu {
PLANISH_EXPORT_KERNELS(TypedKernels, typed_kernels)
}
#endif
