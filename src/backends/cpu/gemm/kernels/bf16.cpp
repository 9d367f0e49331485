// The GEMM of bfloat16 values, summed in float32.
#include "backends/cpu/gemm/kernels/neon.hpp"
#include "backends/cpu/simd/targets.hpp"
#include "base/os/os.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/gemm/kernels/bf16.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/gemm/kernels/narrow-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace planish::cpu::HWY_NAMESPACE {
namespace {
namespace plain {

// Each vector of weights takes two registers once it is widened.
constexpr int kTileVectors = HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_NEON ? 2 : 1;

HWY_INLINE Vec add_dot(Vec sums, Words a, Words b) {
  const Words upper = splat_word(0xFFFF0000);
  sums = fma(as_floats(hn::And(a, upper)), as_floats(hn::And(b, upper)), sums);
  return fma(as_floats(hn::ShiftLeft<16>(a)), as_floats(hn::ShiftLeft<16>(b)), sums);
}

#include "backends/cpu/gemm/kernels/bf16_tiles-inl.hpp"

}  // namespace plain
}  // namespace
}  // namespace planish::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_NEON
#if HWY_TARGET == HWY_AVX3
HWY_PUSH_ATTRIBUTES(HWY_TARGET_STR ",avx512bf16")
#else
HWY_PUSH_ATTRIBUTES("arch=armv8.2-a+crypto+bf16")
#endif
namespace planish::cpu::HWY_NAMESPACE {
namespace {
namespace native {

constexpr int kTileVectors = 4;

HWY_INLINE Vec add_dot(Vec sums, Words a, Words b) {
#if HWY_TARGET == HWY_AVX3
  return Vec{
      _mm512_dpbf16_ps(sums.raw, reinterpret_cast<__m512bh>(a.raw), reinterpret_cast<__m512bh>(b.raw))};
#else
  return Vec(vbfdotq_f32(sums.raw, vreinterpretq_bf16_u32(a.raw), vreinterpretq_bf16_u32(b.raw)));
#endif
}

#include "backends/cpu/gemm/kernels/bf16_tiles-inl.hpp"  // NOLINT(readability-duplicate-include)

}  // namespace native
}  // namespace
}  // namespace planish::cpu::HWY_NAMESPACE
HWY_POP_ATTRIBUTES
#endif

namespace planish::cpu::HWY_NAMESPACE {
namespace {

Bf16Kernels make_table() {
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_NEON
  if (os::has_extension(os::Extension::bfloat16_dot))
    return {native::multiply, plain::multiply, neon_kernels().multiply_bf16};
#endif
  return {nullptr, plain::multiply};
}

}  // namespace
}  // namespace planish::cpu::HWY_NAMESPACE

#if HWY_ONCE
namespace planish::cpu {
PLANISH_EXPORT_KERNELS(Bf16Kernels, bf16_kernels)
}
#endif
