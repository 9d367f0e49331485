// Elementwise functions.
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
HWY_INLINE Vec unit_clamped(Vec x) {
  return clamped(x, splat(0), splat(1));
}

template <Function kFunction>
HWY_INLINE Vec evaluate(const Operands& operands) {
  const auto& [a, b, c, alpha, beta] = operands;
  const Vec zero = splat(0);
  using enum Function;
  if constexpr (kFunction == affine) return a * alpha + beta;
  if constexpr (kFunction == clamp) return clamped(a, alpha, beta);
  if constexpr (kFunction == abs) return hn::Abs(a);
  if constexpr (kFunction == reciprocal) return splat(1) / a;
  if constexpr (kFunction == exp) return HWY_NAMESPACE::exp(a);
  if constexpr (kFunction == sin || kFunction == cos) return sinusoid < kFunction == cos > (a);
  if constexpr (kFunction == erf) return HWY_NAMESPACE::erf(a);
  if constexpr (kFunction == tanh) return HWY_NAMESPACE::tanh(a);
  if constexpr (kFunction == sigmoid) return HWY_NAMESPACE::sigmoid(a);
  if constexpr (kFunction == swish) return HWY_NAMESPACE::swish(a, alpha);
  if constexpr (kFunction == gelu) return HWY_NAMESPACE::gelu(a);
  if constexpr (kFunction == gelu_tanh) return HWY_NAMESPACE::gelu_tanh(a);
  if constexpr (kFunction == hard_sigmoid) return unit_clamped(fma(a, alpha, beta));
  if constexpr (kFunction == hard_swish) return a * unit_clamped((a + splat(3)) * splat(1.0F / 6));
  if constexpr (kFunction == leaky_relu) return hn::IfThenElse(a < zero, a * alpha, a);
  if constexpr (kFunction == elu) return hn::IfThenElse(a < zero, alpha * expm1_of_negative(a), a);
  if constexpr (kFunction == mish) return HWY_NAMESPACE::mish(a);
  if constexpr (kFunction == is_nan) return truth(hn::Not(a == a));
  if constexpr (kFunction == is_zero) return truth(a == zero);
  if constexpr (kFunction == is_nonzero) return truth(hn::Not(a == zero));
  if constexpr (kFunction == add) return a + b;
  if constexpr (kFunction == sub) return a - b;
  if constexpr (kFunction == mul) return a * b;
  if constexpr (kFunction == div) return a / b;
  if constexpr (kFunction == min) return smaller(a, b);
  if constexpr (kFunction == max) return larger(a, b);
  if constexpr (kFunction == prelu) return hn::IfThenElse(a < zero, a * b, a);
  if constexpr (kFunction == less) return truth(a < b);
  if constexpr (kFunction == less_or_equal) return truth(a <= b);
  if constexpr (kFunction == equal) return truth(a == b);
  if constexpr (kFunction == select) return hn::IfThenElse(a == zero, c, b);
  if constexpr (kFunction == sqrt) return hn::Sqrt(a);
  return a;
}

/// These are chains of dependent instructions, longer than the processor can look ahead; so the compiler is
/// given several to interleave.
constexpr bool is_long(Function function) {
  using enum Function;
  return function == sigmoid || function == swish || function == gelu || function == gelu_tanh;
}

constexpr int kInterleaved = 4;

/// Functions that are rare on large tensors are left to the C library.
constexpr bool is_scalar(Function function) {
  using enum Function;
  return function == log || function == softplus || function == pow || function == floor ||
         function == ceil || function == round || (function == sqrt && kLanes == 1);
}

template <Function kFunction>
HWY_INLINE float evaluate_scalar(float a, float b) {
  using enum Function;
  if constexpr (kFunction == log) return std::log(a);

  if constexpr (kFunction == softplus) return (a > 0 ? a : 0) + std::log1p(std::exp(-std::abs(a)));
  if constexpr (kFunction == floor) return std::floor(a);
  if constexpr (kFunction == ceil) return std::ceil(a);
  if constexpr (kFunction == round) return std::nearbyint(a);
  if constexpr (kFunction == sqrt) return std::sqrt(a);
  return std::pow(a, b);
}

template <Function kFunction>
void apply(const Operation& operation, const float* a, const float* b, const float* c, float* out,
           int64_t count) {
  if constexpr (is_scalar(kFunction)) {
    for (int64_t i = 0; i < count; ++i) out[i] = evaluate_scalar<kFunction>(a[i], b[i]);
  } else {
    const Vec alpha = splat(operation.alpha);
    const Vec beta = splat(operation.beta);
    // Loads that the function does not use are dropped by the compiler.
    const auto result = [&](int64_t i, auto io) HWY_ATTR __attribute__((always_inline)) {
      return evaluate<kFunction>({io.load(a + i), io.load(b + i), io.load(c + i), alpha, beta});
    };
    int64_t done = 0;
    for (; is_long(kFunction) && done + kInterleaved * kLanes <= count; done += kInterleaved * kLanes) {
      Vec results[kInterleaved];
      PLANISH_UNROLL for (int v = 0; v < kInterleaved; ++v) results[v] = result(done + v * kLanes, Whole());
      PLANISH_UNROLL for (int v = 0; v < kInterleaved; ++v) store(results[v], out + done + v * kLanes);
    }
    for_each_vector(count - done,
                    [&](int64_t i, auto io) HWY_ATTR { io.store(result(done + i, io), out + done + i); });
  }
}

void fill(float value, float* out, int64_t count) {
  for_each_vector(count, [&](int64_t i, auto io) HWY_ATTR { io.store(splat(value), out + i); });
}

template <size_t... kIndex>
MapKernels table_of(std::index_sequence<kIndex...> /*functions*/) {
  return {{apply<static_cast<Function>(kIndex)>...}, fill};
}

MapKernels make_table() {
  return table_of(std::make_index_sequence<static_cast<size_t>(Function::count)>());
}

}  // namespace
}  // namespace planish::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace planish::cpu {
PLANISH_EXPORT_KERNELS(MapKernels, map_kernels)
}
#endif
