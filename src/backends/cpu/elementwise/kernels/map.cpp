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

HWY_INLINE Vec unit_clamped(Vec x) {
  return clamped(x, splat(0), splat(1));
}

/// `kInterleaved` vectors are computed side by side.
template <class Formula, int kInterleaved>
void map_vectors(const Operation& operation, const float* a, const float* b, const float* c, float* out,
                 int64_t count) {
  const Vec alpha = splat(operation.alpha);
  const Vec beta = splat(operation.beta);
  // Loads that the formula does not use are dropped by the compiler.
  const auto result = [&](int64_t i, auto io) HWY_ATTR __attribute__((always_inline)) {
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

#define PLANISH_FORMULA(expression) \
  [](const auto& x) HWY_ATTR __attribute__((always_inline)) { return expression; }

/// An elementwise operator is fast, and can be fused, once it has a line here.
constexpr MapKernels::Entry kEntries[] = {
    {"Abs"_fn, vectorised(PLANISH_FORMULA(hn::Abs(x.a)))},
    {"Add"_fn, vectorised(PLANISH_FORMULA(x.a + x.b))},
    {"Affine"_fn, vectorised(PLANISH_FORMULA(x.a* x.alpha + x.beta))},
    {"And"_fn, vectorised(PLANISH_FORMULA(x.a* x.b))},
    {"Ceil"_fn, scalar(PLANISH_FORMULA(std::ceil(x.a)))},
    {"Clip"_fn, vectorised(PLANISH_FORMULA(clamped(x.a, x.alpha, x.beta)))},
    {"Cos"_fn, vectorised(PLANISH_FORMULA(sinusoid<true>(x.a)))},
    {"Div"_fn, vectorised(PLANISH_FORMULA(x.a / x.b))},
    {"Elu"_fn, vectorised(PLANISH_FORMULA(below_zero(x.a, x.alpha* expm1_of_negative(x.a))))},
    {"Equal"_fn, vectorised(PLANISH_FORMULA(truth(x.a == x.b)))},
    {"Erf"_fn, vectorised(PLANISH_FORMULA(erf(x.a)))},
    {"Exp"_fn, vectorised(PLANISH_FORMULA(exp(x.a)))},
    {"Floor"_fn, scalar(PLANISH_FORMULA(std::floor(x.a)))},
    {"Gelu"_fn, interleaved(PLANISH_FORMULA(gelu(x.a)))},
    {"GeluTanh"_fn, interleaved(PLANISH_FORMULA(gelu_tanh(x.a)))},
    {"Greater"_fn, vectorised(PLANISH_FORMULA(truth(x.b < x.a)))},
    {"GreaterOrEqual"_fn, vectorised(PLANISH_FORMULA(truth(x.b <= x.a)))},
    {"HardSigmoid"_fn, vectorised(PLANISH_FORMULA(unit_clamped(fma(x.a, x.alpha, x.beta))))},
    {"HardSwish"_fn, vectorised(PLANISH_FORMULA(x.a* unit_clamped((x.a + splat(3)) * splat(1.0F / 6))))},
    {"Identity"_fn, vectorised(PLANISH_FORMULA(x.a))},
    {"IsNaN"_fn, vectorised(PLANISH_FORMULA(truth(hn::Not(x.a == x.a))))},
    {"LeakyRelu"_fn, vectorised(PLANISH_FORMULA(below_zero(x.a, x.a* x.alpha)))},
    {"Less"_fn, vectorised(PLANISH_FORMULA(truth(x.a < x.b)))},
    {"LessOrEqual"_fn, vectorised(PLANISH_FORMULA(truth(x.a <= x.b)))},
    {"Log"_fn, scalar(PLANISH_FORMULA(std::log(x.a)))},
    {"Max"_fn, vectorised(PLANISH_FORMULA(larger(x.a, x.b)))},
    {"Min"_fn, vectorised(PLANISH_FORMULA(smaller(x.a, x.b)))},
    {"Mish"_fn, vectorised(PLANISH_FORMULA(mish(x.a)))},
    {"Mul"_fn, vectorised(PLANISH_FORMULA(x.a* x.b))},
    {"Neg"_fn, vectorised(PLANISH_FORMULA(hn::Neg(x.a)))},
    {"Not"_fn, vectorised(PLANISH_FORMULA(truth(x.a == splat(0))))},
    {"Or"_fn, vectorised(PLANISH_FORMULA(larger(x.a, x.b)))},
    {"Pow"_fn, scalar(PLANISH_FORMULA(std::pow(x.a, x.b)))},
    {"PRelu"_fn, vectorised(PLANISH_FORMULA(below_zero(x.a, x.a* x.b)))},
    {"Reciprocal"_fn, vectorised(PLANISH_FORMULA(splat(1) / x.a))},
    {"Round"_fn, scalar(PLANISH_FORMULA(std::nearbyint(x.a)))},
    {"Sigmoid"_fn, interleaved(PLANISH_FORMULA(sigmoid(x.a)))},
    {"Sin"_fn, vectorised(PLANISH_FORMULA(sinusoid<false>(x.a)))},
    {"Softplus"_fn, scalar(PLANISH_FORMULA((x.a > 0 ? x.a : 0) + std::log1p(std::exp(-std::abs(x.a)))))},
#if HWY_TARGET == HWY_SCALAR
    // Highway's square root for this target is an approximation.
    {"Sqrt"_fn, scalar(PLANISH_FORMULA(std::sqrt(x.a)))},
#else
    {"Sqrt"_fn, vectorised(PLANISH_FORMULA(hn::Sqrt(x.a)))},
#endif
    {"Square"_fn, vectorised(PLANISH_FORMULA(x.a* x.a))},
    {"Sub"_fn, vectorised(PLANISH_FORMULA(x.a - x.b))},
    {"Swish"_fn, interleaved(PLANISH_FORMULA(swish(x.a, x.alpha)))},
    {"Tanh"_fn, vectorised(PLANISH_FORMULA(tanh(x.a)))},
    {"ToBool"_fn, vectorised(PLANISH_FORMULA(truth(hn::Not(x.a == splat(0)))))},
    {"Where"_fn, vectorised(PLANISH_FORMULA(hn::IfThenElse(x.a == splat(0), x.c, x.b)))},
    {"Xor"_fn, vectorised(PLANISH_FORMULA(truth(hn::Not(x.a == x.b))))},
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
