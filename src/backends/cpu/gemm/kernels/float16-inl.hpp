// Vectors of floats to and from 16 bits.
#if defined(PLANISH_FLOAT16_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef PLANISH_FLOAT16_INL
#undef PLANISH_FLOAT16_INL
#else
#define PLANISH_FLOAT16_INL
#endif

#include "backends/cpu/gemm/kernels/narrow-inl.hpp"
#include "base/minifloat.hpp"

HWY_BEFORE_NAMESPACE();
namespace planish::cpu::HWY_NAMESPACE {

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

  /// In the low half of each lane.
  static HWY_INLINE Words rounded(Vec values) {
    const Words bits = hn::BitCast(WordLanes(), values);
    const Words carried = bits + splat_word(0x7FFF) + hn::And(hn::ShiftRight<16>(bits), splat_word(1));
    // Rounding could carry a NaN over into a number.
    const Vec result =
        hn::IfThenElse(values == values, as_floats(carried), as_floats(splat_word(0x7FC00000)));
    return hn::ShiftRight<16>(hn::BitCast(WordLanes(), result));
  }

  static HWY_INLINE void store(Vec values, uint16_t* to) {
    hn::StoreU(hn::DemoteTo(HalfLanes(), hn::BitCast(IntLanes(), rounded(values))), HalfLanes(), to);
  }
};

/// Finishes a tile whose residual and result are bfloat16. `Format` rounds.
template <class Format, int kRows, int kWidth>
HWY_INLINE void store_bf16_tile(const Gemm& given, const PackedBf16& pairs, int64_t row, int64_t column,
                                const Vec (&sums)[kRows][kWidth]) {
  const Gemm gemm = given;
  uint16_t* const c = pairs.c;
  const uint16_t* const residual = pairs.residual;
  PLANISH_UNROLL for (int r = 0; r < kRows; ++r) {
    if (row + r == gemm.m) break;
    PLANISH_UNROLL for (int v = 0; v < kWidth; ++v) {
      const int64_t position = (row + r) * gemm.c_stride + column + v * kLanes;
      Vec sum = sums[r][v];
      if (gemm.bias != nullptr) sum += load(gemm.bias + column + v * kLanes);
      if (residual != nullptr) sum += BFloat16::load(residual + position);
      Format::store(clamped(sum, splat(gemm.clamp.low), splat(gemm.clamp.high)), c + position);
    }
  }
}

}  // namespace planish::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
