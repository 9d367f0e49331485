// Sums of products of nibbles and signed bytes, four to a lane, and the scales that go with them.
#if defined(PLANISH_NIBBLES_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef PLANISH_NIBBLES_INL
#undef PLANISH_NIBBLES_INL
#else
#define PLANISH_NIBBLES_INL
#endif

#include "backends/cpu/gemm/kernels/float16-inl.hpp"
#include "backends/cpu/int8/kernels/dots-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace planish::cpu::HWY_NAMESPACE {

HWY_INLINE Words splat_bytes(const int8_t* four) {
  // As a float it is broadcast by the load unit alone.
  float word = 0;
  std::memcpy(&word, four, sizeof word);
  return hn::BitCast(WordLanes(), splat(word));
}

/// Each byte of `nibbles` is below 16. A lane may hold its sum in two halves of 16 bits, which take eight
/// such steps.
HWY_INLINE Words add_nibble_products(Words sums, Words nibbles, Words bytes) {
#if HWY_TARGET == HWY_AVX3
  return Words{_mm512_add_epi16(sums.raw, _mm512_maddubs_epi16(nibbles.raw, bytes.raw))};
#elif HWY_TARGET == HWY_AVX2
  __m256i result = _mm256_add_epi16(sums.raw, _mm256_maddubs_epi16(nibbles.raw, bytes.raw));
#if PLANISH_GNU_EXTENSIONS
  // Left free to reorder the additions, GCC makes all of a tile's products first, and runs out of registers.
  asm("" : "+x"(result));
#endif
  return Words{result};
#elif HWY_TARGET == HWY_NEON
  const int8x16_t a = vreinterpretq_s8_u32(nibbles.raw), b = vreinterpretq_s8_u32(bytes.raw);
  const int16x8_t pairs = vpaddq_s16(vmull_s8(vget_low_s8(a), vget_low_s8(b)), vmull_high_s8(a, b));
  return Words(vreinterpretq_u32_s16(vaddq_s16(vreinterpretq_s16_u32(sums.raw), pairs)));
#else
  for (int shift = 0; shift < 32; shift += 8) {
    const auto value = hn::ShiftRight<24>(hn::BitCast(IntLanes(), hn::ShiftLeftSame(bytes, 24 - shift)));
    sums += hn::And(hn::ShiftRightSame(nibbles, shift), splat_word(15)) * hn::BitCast(WordLanes(), value);
  }
  return sums;
#endif
}

/// Each lane's sum as one signed number.
HWY_INLINE Words nibble_total(Words sums) {
#if HWY_TARGET == HWY_AVX3
  return Words{_mm512_madd_epi16(sums.raw, _mm512_set1_epi16(1))};
#elif HWY_TARGET == HWY_AVX2
  return Words{_mm256_madd_epi16(sums.raw, _mm256_set1_epi16(1))};
#elif HWY_TARGET == HWY_NEON
  return Words(vreinterpretq_u32_s32(vpaddlq_s16(vreinterpretq_s16_u32(sums.raw))));
#else
  return sums;
#endif
}

/// The two ways to sum a group: with the operations above, or with the processor's int8 dot product.
struct PairSums {
  static HWY_INLINE Words first(Words nibbles, Words bytes) {
#ifdef PLANISH_X86
    return Words{PLANISH_X86(maddubs_epi16)(nibbles.raw, bytes.raw)};
#else
    return add(splat_word(0), nibbles, bytes);
#endif
  }
  static HWY_INLINE Words add(Words sums, Words nibbles, Words bytes) {
    return add_nibble_products(sums, nibbles, bytes);
  }
  static HWY_INLINE Words total(Words sums) { return nibble_total(sums); }
};

struct DotSums {
  static HWY_INLINE Words first(Words nibbles, Words bytes) { return add(splat_word(0), nibbles, bytes); }
  static HWY_INLINE Words add(Words sums, Words nibbles, Words bytes) {
    IntVec sum = hn::BitCast(Int32s(), sums);
    dot_int8(sum, hn::BitCast(Int32s(), nibbles), hn::BitCast(Int32s(), bytes));
    return hn::BitCast(WordLanes(), sum);
  }
  static HWY_INLINE Words total(Words sums) { return sums; }
};

HWY_INLINE Vec load_scales(const BlockWeights& weights, int64_t at) {
  if (weights.scale_type == DType::float32) return load(static_cast<const float*>(weights.scales) + at);
  const uint16_t* const narrow = static_cast<const uint16_t*>(weights.scales) + at;
  return weights.scale_type == DType::float16 ? Float16::load(narrow) : BFloat16::load(narrow);
}

HWY_INLINE Vec load_zeros(const BlockWeights& weights, int64_t at) {
  if (weights.whole_zeros != nullptr)
    return to_floats(
        hn::PromoteTo(WordLanes(), hn::LoadU(hn::Rebind<uint8_t, Floats>(), weights.whole_zeros + at)));
  return weights.fractional_zeros != nullptr ? load(weights.fractional_zeros + at)
                                             : splat(weights.common_zero);
}

/// Adds a group to a total. `sum` is of the row's values times the codes.
HWY_INLINE Vec add_group(Vec total, Vec sum, const GroupFactors& row, Vec zero, Vec scale) {
  return fma(hn::NegMulAdd(zero, splat(row.sum), sum), scale, total);
}

}  // namespace planish::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
