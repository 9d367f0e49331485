// The GEMM of bfloat16 values, summed in float32.
#include "backends/cpu/gemm/kernels/neon.hpp"
#include "backends/cpu/simd/targets.hpp"
#include "base/os/os.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/gemm/kernels/bf16.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/gemm/kernels/float16-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace planish::cpu::HWY_NAMESPACE {
namespace {

template <class Rounder, class T>
void lay_out_rows(const Bf16Rows<T>& given) {
  const Bf16Rows<T> job = given;
  const int64_t length = job.count + job.count % 2, end = job.first + job.count,
                first_tap = job.first / job.depth;
  for (int64_t row = 0; row < job.rows; ++row) {
    uint16_t* out = job.out + row * length;
    for (int64_t tap = first_tap, k = job.first; k < end; ++tap) {
      const T* const run =
          job.indirection != nullptr ? job.indirection[tap * job.rows + row] : job.a + row * job.a_stride;
      const T* const values = run + (k - tap * job.depth);
      const int64_t count = HWY_MIN(end, (tap + 1) * job.depth) - k;
      if constexpr (std::is_same_v<T, float>) {
        // The last vector spills into the place of the next run, which is written afterwards.
        for_each_vector(
            count, [&](int64_t i, auto io) PLANISH_INLINE { Rounder::store(io.load(values + i), out + i); });
      } else {
        std::memcpy(out, values, count * sizeof(T));
      }
      out += count, k += count;
    }
    if (job.count % 2 != 0) *out = 0;
  }
}

void pack_panel(const float* panel, int64_t depth, int32_t* out) {
  for (int64_t k = 0; k < depth; k += 2, panel += 2 * kPanel, out += kPanel) {
    for (int64_t i = 0; i < kPanel; i += kLanes) {
      const Words second = BFloat16::rounded(k + 1 < depth ? load(panel + kPanel + i) : splat(0));
      const Words pairs = hn::Or(BFloat16::rounded(load(panel + i)), hn::ShiftLeft<16>(second));
      hn::StoreU(hn::BitCast(IntLanes(), pairs), IntLanes(), out + i);
    }
  }
}

#if HWY_TARGET == HWY_AVX3 && PLANISH_GNU_EXTENSIONS
/// In assembly, so that code for any AVX-512 can inline it.
struct NativeRounder {
  static HWY_INLINE void store(Vec values, uint16_t* to) {
    hn::Vec<HalfLanes> halves;
    asm("vcvtneps2bf16 %1, %0" : "=v"(halves.raw) : "v"(values.raw));
    hn::StoreU(halves, HalfLanes(), to);
  }
};
#else
using NativeRounder = BFloat16;
#endif

namespace plain {

using Rounder = BFloat16;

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

using Rounder = NativeRounder;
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
    return {lay_out_rows<NativeRounder>, lay_out_rows<void>, pack_panel, native::multiply, plain::multiply,
            neon_kernels().multiply_bf16};
#endif
  return {lay_out_rows<BFloat16>, lay_out_rows<void>, pack_panel, nullptr, plain::multiply};
}

}  // namespace
}  // namespace planish::cpu::HWY_NAMESPACE

#if HWY_ONCE
namespace planish::cpu {
PLANISH_EXPORT_KERNELS(Bf16Kernels, bf16_kernels)
}
#endif
