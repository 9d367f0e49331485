// Elementwise functions.
#include "backends/cpu/elementwise/kernels/map.hpp"
#include "backends/cpu/simd/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/elementwise/kernels/map.cpp"
#include <hwy/foreach_target.h>

#include <cmath>

#include "backends/cpu/simd/math-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace planish::cpu::HWY_NAMESPACE {
namespace {

struct Operands {
  Vec a, b, c, alpha, beta;
};

HWY_INLINE Vec truth(hn::Mask<Floats> mask) {
  return hn::IfThenElseZero(mask, splat(1));
}
HWY_INLINE Vec below_zero(Vec x, Vec result) {
  return hn::IfThenElse(x < splat(0), result, x);
}

HWY_INLINE Vec celu(Vec x, Vec alpha) {
  const Vec scaled = x / alpha;
  // Only a negative alpha makes that positive.
  return below_zero(
      x, alpha * hn::IfThenElse(scaled > splat(0.34F), exp(scaled) - splat(1), expm1_of_negative(scaled)));
}

HWY_INLINE Vec unit_clamped(Vec x) {
  return clamped(x, splat(0), splat(1));
}

/// As `std::fmod`, which works bit by bit. In float64, a small quotient and its product with `b` are exact.
HWY_INLINE float truncated_remainder(float a, float b) {
  const double quotient = std::trunc(static_cast<double>(a) / b);
  return std::abs(quotient) < 0x1p24 && std::abs(b) < kInfinity
             ? std::copysign(static_cast<float>(a - quotient * b), a)
             : std::fmod(a, b);
}

/// `kInterleaved` vectors are computed side by side.
template <class Formula, int kInterleaved>
void map_vectors(const Operation& operation, const float* a, const float* b, const float* c, float* out,
                 int64_t count) {
  const Vec alpha = splat(operation.alpha);
  const Vec beta = splat(operation.beta);
  // Loads that the formula does not use are dropped by the compiler.
  const auto result = [&](int64_t i, auto io) PLANISH_INLINE {
    return Formula()(Operands{io.load(a + i), io.load(b + i), io.load(c + i), alpha, beta});
  };
  int64_t done = 0;
  for (; kInterleaved > 1 && done + kInterleaved * kLanes <= count; done += kInterleaved * kLanes) {
    Vec results[kInterleaved];
    PLANISH_UNROLL for (int v = 0; v < kInterleaved; ++v) results[v] = result(done + v * kLanes, Whole());
    PLANISH_UNROLL for (int v = 0; v < kInterleaved; ++v) store(results[v], out + done + v * kLanes);
  }
  for_each_vector(count - done,
                  [&](int64_t i, auto io) HWY_ATTR { io.store(result(done + i, io), out + done + i); });
}

template <class Formula>
void map_scalars(const Operation& /*operation*/, const float* a, const float* b, const float* /*c*/,
                 float* out, int64_t count) {
  struct Scalars {
    float a, b;
  };
  for (int64_t i = 0; i < count; ++i) out[i] = Formula()(Scalars{a[i], b[i]});
}

template <class Formula>
constexpr MapKernel vectorised(Formula /*formula*/) {
  return map_vectors<Formula, 1>;
}

/// For a chain of dependent instructions that is longer than the processor can look ahead.
template <class Formula>
constexpr MapKernel interleaved(Formula /*formula*/) {
  return map_vectors<Formula, 4>;
}

/// For a function that is rare on large tensors, and is left to the C library.
template <class Formula>
constexpr MapKernel scalar(Formula /*formula*/) {
  return map_scalars<Formula>;
}

#define PLANISH_FORMULA(expression) [](const auto& x) PLANISH_INLINE { return expression; }

/// An elementwise operator is fast, and can be fused, once it has a line here.
constexpr MapKernels::Entry kEntries[] = {
    {"Abs"_fn, vectorised(PLANISH_FORMULA(hn::Abs(x.a)))},
    {"Acosh"_fn, scalar(PLANISH_FORMULA(std::acosh(x.a)))},
    {"Add"_fn, vectorised(PLANISH_FORMULA(x.a + x.b))},
    {"Affine"_fn, vectorised(PLANISH_FORMULA(x.a* x.alpha + x.beta))},
    {"And"_fn, vectorised(PLANISH_FORMULA(x.a* x.b))},
    {"Asinh"_fn, scalar(PLANISH_FORMULA(std::asinh(x.a)))},
    {"Atan"_fn, vectorised(PLANISH_FORMULA(atan(x.a)))},
    {"Atanh"_fn, scalar(PLANISH_FORMULA(std::atanh(x.a)))},
    {"Celu"_fn, vectorised(PLANISH_FORMULA(celu(x.a, x.alpha)))},
    {"Clip"_fn, vectorised(PLANISH_FORMULA(clamped(x.a, x.alpha, x.beta)))},
    {"Cos"_fn, vectorised(PLANISH_FORMULA(sinusoid<true>(x.a)))},
    {"Cosh"_fn, scalar(PLANISH_FORMULA(std::cosh(x.a)))},
    {"Div"_fn, vectorised(PLANISH_FORMULA(x.a / x.b))},
    {"Elu"_fn, vectorised(PLANISH_FORMULA(below_zero(x.a, x.alpha* expm1_of_negative(x.a))))},
    {"Equal"_fn, vectorised(PLANISH_FORMULA(truth(x.a == x.b)))},
    {"Erf"_fn, interleaved(PLANISH_FORMULA(erf(x.a)))},
    {"Exp"_fn, interleaved(PLANISH_FORMULA(exp(x.a)))},
    {"Expm1"_fn, scalar(PLANISH_FORMULA(std::expm1(x.a)))},
    {"FMod"_fn, scalar(PLANISH_FORMULA(truncated_remainder(x.a, x.b)))},
    {"Gelu"_fn, interleaved(PLANISH_FORMULA(gelu(x.a)))},
    {"GeluTanh"_fn, interleaved(PLANISH_FORMULA(gelu_tanh(x.a)))},
    {"Greater"_fn, vectorised(PLANISH_FORMULA(truth(x.b < x.a)))},
    {"GreaterOrEqual"_fn, vectorised(PLANISH_FORMULA(truth(x.b <= x.a)))},
    {"HardSigmoid"_fn, vectorised(PLANISH_FORMULA(unit_clamped(fma(x.a, x.alpha, x.beta))))},
    {"HardSwish"_fn, vectorised(PLANISH_FORMULA(x.a* unit_clamped((x.a + splat(3)) * splat(1.0F / 6))))},
    {"Identity"_fn, vectorised(PLANISH_FORMULA(x.a))},
    {"IsInf"_fn, vectorised(PLANISH_FORMULA(truth(hn::Or(x.a == x.alpha, x.a == x.beta))))},
    {"IsNaN"_fn, vectorised(PLANISH_FORMULA(truth(hn::Not(x.a == x.a))))},
    {"LeakyRelu"_fn, vectorised(PLANISH_FORMULA(below_zero(x.a, x.a* x.alpha)))},
    {"Less"_fn, vectorised(PLANISH_FORMULA(truth(x.a < x.b)))},
    {"LessOrEqual"_fn, vectorised(PLANISH_FORMULA(truth(x.a <= x.b)))},
    {"Log"_fn, interleaved(PLANISH_FORMULA(log(x.a)))},
    {"Log1p"_fn, vectorised(PLANISH_FORMULA(log1p(x.a)))},
    {"Max"_fn, vectorised(PLANISH_FORMULA(larger(x.a, x.b)))},
    {"Min"_fn, vectorised(PLANISH_FORMULA(smaller(x.a, x.b)))},
    {"Mish"_fn, interleaved(PLANISH_FORMULA(mish(x.a)))},
    {"Mul"_fn, vectorised(PLANISH_FORMULA(x.a* x.b))},
    {"MulAdd"_fn, vectorised(PLANISH_FORMULA(x.a* x.b + x.c))},
    {"Neg"_fn, vectorised(PLANISH_FORMULA(hn::Neg(x.a)))},
    {"Not"_fn, vectorised(PLANISH_FORMULA(truth(x.a == splat(0))))},
    {"Or"_fn, vectorised(PLANISH_FORMULA(larger(x.a, x.b)))},
    {"Pow"_fn, scalar(PLANISH_FORMULA(std::pow(x.a, x.b)))},
    {"PRelu"_fn, vectorised(PLANISH_FORMULA(below_zero(x.a, x.a* x.b)))},
    {"Reciprocal"_fn, vectorised(PLANISH_FORMULA(splat(1) / x.a))},
    {"Selu"_fn, vectorised(PLANISH_FORMULA(x.beta* below_zero(x.a, x.alpha* expm1_of_negative(x.a))))},
    {"Shrink"_fn,
     vectorised(PLANISH_FORMULA(hn::IfThenElse(x.a < hn::Neg(x.alpha), x.a + x.beta,
                                               hn::IfThenElseZero(x.a > x.alpha, x.a - x.beta))))},
    {"Sigmoid"_fn, interleaved(PLANISH_FORMULA(sigmoid(x.a)))},
    {"Sign"_fn,
     vectorised(PLANISH_FORMULA(hn::IfThenElse(x.a > splat(0), splat(1), below_zero(x.a, splat(-1)))))},
    {"Sin"_fn, vectorised(PLANISH_FORMULA(sinusoid<false>(x.a)))},
    {"Sinh"_fn, scalar(PLANISH_FORMULA(std::sinh(x.a)))},
    {"Softplus"_fn, interleaved(PLANISH_FORMULA(softplus(x.a)))},
    {"Softsign"_fn, vectorised(PLANISH_FORMULA(x.a / (splat(1) + hn::Abs(x.a))))},
    {"Square"_fn, vectorised(PLANISH_FORMULA(x.a* x.a))},
    {"Sub"_fn, vectorised(PLANISH_FORMULA(x.a - x.b))},
    {"Swish"_fn, interleaved(PLANISH_FORMULA(swish(x.a, x.alpha)))},
    {"Tan"_fn, vectorised(PLANISH_FORMULA(sinusoid<false>(x.a) / sinusoid<true>(x.a)))},
    {"Tanh"_fn, interleaved(PLANISH_FORMULA(tanh(x.a)))},
    {"ThresholdedRelu"_fn, vectorised(PLANISH_FORMULA(hn::IfThenElseZero(x.a > x.alpha, x.a)))},
    {"ToBool"_fn, vectorised(PLANISH_FORMULA(truth(hn::Not(x.a == splat(0)))))},
    {"Where"_fn, vectorised(PLANISH_FORMULA(hn::IfThenElse(x.a == splat(0), x.c, x.b)))},
    {"Xor"_fn, vectorised(PLANISH_FORMULA(truth(hn::Not(x.a == x.b))))},
#if HWY_TARGET == HWY_SCALAR || HWY_TARGET == HWY_EMU128
    // Highway's own are inexact for these targets.
    {"Acos"_fn, scalar(PLANISH_FORMULA(std::acos(x.a)))},
    {"Asin"_fn, scalar(PLANISH_FORMULA(std::asin(x.a)))},
    {"Ceil"_fn, scalar(PLANISH_FORMULA(std::ceil(x.a)))},
    {"Floor"_fn, scalar(PLANISH_FORMULA(std::floor(x.a)))},
    {"Round"_fn, scalar(PLANISH_FORMULA(std::nearbyint(x.a)))},
    {"Sqrt"_fn, scalar(PLANISH_FORMULA(std::sqrt(x.a)))},
#else
    {"Acos"_fn, vectorised(PLANISH_FORMULA(acos(x.a)))},
    {"Asin"_fn, vectorised(PLANISH_FORMULA(asin(x.a)))},
    {"Ceil"_fn, vectorised(PLANISH_FORMULA(hn::Ceil(x.a)))},
    {"Floor"_fn, vectorised(PLANISH_FORMULA(hn::Floor(x.a)))},
    {"Round"_fn, vectorised(PLANISH_FORMULA(hn::Round(x.a)))},
    {"Sqrt"_fn, vectorised(PLANISH_FORMULA(hn::Sqrt(x.a)))},
#endif
};

#undef PLANISH_FORMULA

void fill(float value, float* out, int64_t count) {
  for_each_vector(count, [&](int64_t i, auto io) HWY_ATTR { io.store(splat(value), out + i); });
}

MapKernels make_table() {
  return {kEntries, fill};
}

}  // namespace
}  // namespace planish::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace planish::cpu {
PLANISH_EXPORT_KERNELS(MapKernels, map_kernels)
}
#endif
