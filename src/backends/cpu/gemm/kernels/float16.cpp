// float16 and bfloat16 as storage: conversions, and a GEMM of a few rows with 16-bit weights.
#include "backends/cpu/simd/targets.hpp"
#include "base/minifloat.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/gemm/kernels/float16.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/gemm/kernels/narrow-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace planish::cpu::HWY_NAMESPACE {
namespace {

using HalfLanes = hn::Rebind<uint16_t, Floats>;

struct Float16 {
#if HWY_TARGET == HWY_SCALAR || HWY_TARGET == HWY_EMU128
  // Highway's own conversions for these targets know no infinity.
  static HWY_INLINE Vec load(const uint16_t* from) {
    const Words bits = hn::PromoteTo(WordLanes(), hn::LoadU(HalfLanes(), from));
    const Words size = hn::And(bits, splat_word(0x7FFF));
    const Vec count = to_floats(size);
    const Words rebiased = hn::ShiftLeft<13>(size) + splat_word(112U << 23);
    Vec value = hn::IfThenElse(count < splat(0x400), count * splat(0x1p-24F), as_floats(rebiased));
    value = hn::IfThenElse(count < splat(0x7C00), value, as_floats(hn::Or(rebiased, splat_word(255U << 23))));
    return hn::Or(value, as_floats(hn::ShiftLeft<16>(hn::Xor(bits, size))));
  }

  static HWY_INLINE void store(Vec values, uint16_t* to) {
    HWY_ALIGN float lanes[kLanes];
    hn::Store(values, Floats(), lanes);
    for (const float lane : lanes) *to++ = encode_minifloat(DType::float16, lane, false);
  }
#else
  using Lanes = hn::Rebind<hwy::float16_t, Floats>;

  static HWY_INLINE Vec load(const uint16_t* from) {
    return hn::PromoteTo(Floats(), hn::BitCast(Lanes(), hn::LoadU(HalfLanes(), from)));
  }
  static HWY_INLINE void store(Vec values, uint16_t* to) {
    hn::StoreU(hn::BitCast(HalfLanes(), hn::DemoteTo(Lanes(), values)), HalfLanes(), to);
  }
#endif
};

struct BFloat16 {
  static HWY_INLINE Vec load(const uint16_t* from) {
    return as_floats(hn::ShiftLeft<16>(hn::PromoteTo(WordLanes(), hn::LoadU(HalfLanes(), from))));
  }

  static HWY_INLINE void store(Vec values, uint16_t* to) {
    const Words bits = hn::BitCast(WordLanes(), values);
    const Words rounded = bits + splat_word(0x7FFF) + hn::And(hn::ShiftRight<16>(bits), splat_word(1));
    // Rounding could carry a NaN over into a number.
    const Vec result =
        hn::IfThenElse(values == values, as_floats(rounded), as_floats(splat_word(0x7FC00000)));
    const Words upper = hn::ShiftRight<16>(hn::BitCast(WordLanes(), result));
    hn::StoreU(hn::DemoteTo(HalfLanes(), hn::BitCast(IntLanes(), upper)), HalfLanes(), to);
  }
};

template <class Format>
void widen(const uint16_t* from, float* to, int64_t count) {
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) store(Format::load(from + i), to + i);
  if (i == count) return;
  uint16_t rest[kLanes] = {};
  __builtin_memcpy(rest, from + i, static_cast<size_t>(count - i) * sizeof(uint16_t));
  Part{count - i}.store(Format::load(rest), to + i);
}

template <class Format>
void narrow(const float* from, uint16_t* to, int64_t count) {
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) Format::store(load(from + i), to + i);
  if (i == count) return;
  uint16_t rest[kLanes];
  Format::store(Part{count - i}.load(from + i), rest);
  __builtin_memcpy(to + i, rest, static_cast<size_t>(count - i) * sizeof(uint16_t));
}

template <class Format, int kWidth>
void multiply_columns(const Gemm& gemm, const uint16_t* weights, int64_t column) {
  constexpr int64_t kAhead = 32 * kPanel;
  const int64_t depth = gemm.depth;
  const int64_t panel_stride = depth * kPanel;
  for (int64_t row = 0; row < gemm.m; ++row) {
    const float* const a = gemm.a + row * gemm.a_stride;
    const uint16_t* b = weights + column / kPanel * panel_stride + column % kPanel;
    Vec sums[1][kWidth];
    clear(sums);
    for (int64_t k = 0; k < depth; ++k, b += kPanel) {
      PLANISH_UNROLL for (int v = 0; v < kWidth; ++v) {
        const uint16_t* const place = b + vector_offset(v, panel_stride);
        if (v * kLanes % kPanel == 0) __builtin_prefetch(place + kAhead);
        sums[0][v] = fma(Format::load(place), a[k], sums[0][v]);
      }
    }
    store_tile(gemm, row, column, sums);
  }
}

template <class Format>
void multiply_rows(const Gemm& gemm, const uint16_t* weights) {
  // Eight sums under way keep the multipliers busy.
  constexpr int kWide = 8;
  int64_t column = 0;
  for (; column + kWide * kLanes <= gemm.n; column += kWide * kLanes)
    multiply_columns<Format, kWide>(gemm, weights, column);
  for (; column < gemm.n; column += kLanes) multiply_columns<Format, 1>(gemm, weights, column);
}

Float16Kernels make_table() {
  return {{widen<Float16>, narrow<Float16>, multiply_rows<Float16>},
          {widen<BFloat16>, narrow<BFloat16>, multiply_rows<BFloat16>}};
}

}  // namespace
}  // namespace planish::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace planish::cpu {
PLANISH_EXPORT_KERNELS(Float16Kernels, float16_kernels)
}
#endif
