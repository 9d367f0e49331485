// The integer dot products of each instruction set.
#if defined(PLANISH_DOTS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef PLANISH_DOTS_INL
#undef PLANISH_DOTS_INL
#else
#define PLANISH_DOTS_INL
#endif

#include "backends/cpu/int8/kernels/integer-inl.hpp"
#include "base/os/os.hpp"

HWY_BEFORE_NAMESPACE();
namespace planish::cpu::HWY_NAMESPACE {

// Each of these adds to every lane of `sum` the dot product of that lane's groups in `a` and `b`. They are
// written in assembly, so that one target serves processors with and without the newer instructions.
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
inline constexpr os::Extension kDotProducts =
    HWY_TARGET == HWY_AVX2 ? os::Extension::avx_vnni : os::Extension::avx512_vnni;
inline constexpr int32_t kByteOffset = 0;

#if !PLANISH_GNU_EXTENSIONS
// MSVC has no inline assembly, and lets any function use any intrinsic.
#if HWY_TARGET == HWY_AVX2
#define PLANISH_VNNI(name) sum.raw = _mm256_##name##_avx_epi32(sum.raw, a.raw, b.raw)
#else
#define PLANISH_VNNI(name) sum.raw = _mm512_##name##_epi32(sum.raw, a.raw, b.raw)
#endif
#elif HWY_TARGET == HWY_AVX2
#define PLANISH_VNNI(name) asm("%{vex%} vp" #name " %2, %1, %0" : "+x"(sum.raw) : "x"(a.raw), "x"(b.raw))
#else
#define PLANISH_VNNI(name) asm("vp" #name " %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw))
#endif
HWY_INLINE void dot_int8(IntVec& sum, IntVec a, IntVec b) {
  PLANISH_VNNI(dpbusd);
}
HWY_INLINE void dot_int16_fused(IntVec& sum, IntVec a, IntVec b) {
  PLANISH_VNNI(dpwssd);
}
#undef PLANISH_VNNI

#if !PLANISH_GNU_EXTENSIONS
HWY_INLINE void dot_int16(IntVec& sum, IntVec a, IntVec b) {
  sum += IntVec{PLANISH_X86(madd_epi16)(a.raw, b.raw)};
}
HWY_INLINE void dot_clipped_int8(IntVec& sum, IntVec a, IntVec b) {
  dot_int16(sum, {PLANISH_X86(maddubs_epi16)(a.raw, b.raw)}, hn::Set(Int32s(), 0x10001));
}
#else
HWY_INLINE void dot_int16(IntVec& sum, IntVec a, IntVec b) {
  IntVec products;
  asm("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0"
      : "+v"(sum.raw), "=&v"(products.raw)
      : "v"(a.raw), "v"(b.raw));
}
HWY_INLINE void dot_clipped_int8(IntVec& sum, IntVec a, IntVec b) {
  IntVec products;
  asm("vpmaddubsw %3, %2, %1\n\tvpmaddwd %4, %1, %1\n\tvpaddd %1, %0, %0"
      : "+v"(sum.raw), "=&v"(products.raw)
      : "v"(a.raw), "v"(b.raw), "v"(hn::Set(Int32s(), 0x10001).raw));
}
/// The same for a row of AVX2's tile, whose sums leave four registers: so the second weights stay in memory.
HWY_INLINE void dot_clipped_row(IntVec (&sums)[2], IntVec a, IntVec b, const int32_t* second_b) {
  IntVec products;
  asm("vpmaddubsw %4, %2, %3\n\tvpmaddubsw %5, %2, %2\n\t"
      "vpmaddwd %6, %3, %3\n\tvpmaddwd %6, %2, %2\n\t"
      "vpaddd %3, %0, %0\n\tvpaddd %2, %1, %1"
      : "+v"(sums[0].raw), "+v"(sums[1].raw), "+&v"(a.raw), "=&v"(products.raw)
      : "v"(b.raw), "m"(*reinterpret_cast<const std::array<int32_t, kLanes>*>(second_b)),
        "v"(hn::Set(Int32s(), 0x10001).raw));
}
#if HWY_TARGET == HWY_AVX2
/// A row of AVX-VNNI's tile, from the group at `a`. Given less at once, GCC keeps two of twelve sums in
/// memory.
template <bool kAreBytes>
HWY_INLINE void dot_fused_row(IntVec (&sums)[2], const std::byte* a, const IntVec (&b)[2]) {
  IntVec copies;
#define PLANISH_VNNI(name)                                                                \
  asm("vpbroadcastd %5, %2\n\t%{vex%} " name " %3, %2, %0\n\t%{vex%} " name " %4, %2, %1" \
      : "+&x"(sums[0].raw), "+x"(sums[1].raw), "=&x"(copies.raw)                          \
      : "x"(b[0].raw), "x"(b[1].raw), "m"(*reinterpret_cast<const std::array<std::byte, kGroupBytes>*>(a)))
  if constexpr (kAreBytes) {
    PLANISH_VNNI("vpdpbusd");
  } else {
    PLANISH_VNNI("vpdpwssd");
  }
#undef PLANISH_VNNI
}
#endif
#endif
inline bool has_dot_products() {
  return os::has_extension(kDotProducts);
}

#elif HWY_TARGET == HWY_NEON
// SDOT takes both sides signed.
inline constexpr int32_t kByteOffset = 128;

HWY_INLINE void dot_int8(IntVec& sum, IntVec a, IntVec b) {
  asm(".arch armv8.2-a+crypto+dotprod\n\tsdot %0.4s, %1.16b, %2.16b"
      : "+w"(sum.raw)
      : "w"(a.raw), "w"(b.raw));
}
/// The same for one group of `a`. To broadcast it would take a turn of a vector unit.
HWY_INLINE void dot_int8_by_element(IntVec& sum, int32_t a, IntVec b) {
  asm(".arch armv8.2-a+crypto+dotprod\n\tsdot %0.4s, %1.16b, %2.4b[0]" : "+w"(sum.raw) : "w"(b.raw), "w"(a));
}
HWY_INLINE void dot_int16(IntVec& sum, IntVec a, IntVec b) {
  const int16x8_t x = vreinterpretq_s16_s32(a.raw), y = vreinterpretq_s16_s32(b.raw);
  sum += IntVec(vpaddq_s32(vmull_s16(vget_low_s16(x), vget_low_s16(y)), vmull_high_s16(x, y)));
}
HWY_INLINE void dot_clipped_int8(IntVec& sum, IntVec a, IntVec b) {
  const int8x16_t x = vreinterpretq_s8_s32(a.raw), y = vreinterpretq_s8_s32(b.raw);
  sum.raw = vpadalq_s16(sum.raw, vpaddq_s16(vmull_s8(vget_low_s8(x), vget_low_s8(y)), vmull_high_s8(x, y)));
}
inline constexpr auto dot_int16_fused = dot_int16;
inline bool has_dot_products() {
  return os::has_extension(os::Extension::neon_dot);
}

#else
inline constexpr int32_t kByteOffset = 0;

template <int kFirstBit, int kBits>
HWY_INLINE IntVec signed_field(IntVec x) {
  return hn::ShiftRight<32 - kBits>(hn::ShiftLeft<32 - kBits - kFirstBit>(x));
}
template <int kFirstBit>
HWY_INLINE IntVec byte_product(IntVec a, IntVec b) {
  return hn::And(hn::ShiftRight<kFirstBit>(a), hn::Set(Int32s(), 0xFF)) * signed_field<kFirstBit, 8>(b);
}
HWY_INLINE void dot_int8(IntVec& sum, IntVec a, IntVec b) {
  sum += byte_product<0>(a, b) + byte_product<8>(a, b) + byte_product<16>(a, b) + byte_product<24>(a, b);
}
HWY_INLINE void dot_int16(IntVec& sum, IntVec a, IntVec b) {
  sum += signed_field<0, 16>(a) * signed_field<0, 16>(b) + signed_field<16, 16>(a) * signed_field<16, 16>(b);
}
inline constexpr auto dot_int16_fused = dot_int16;
inline constexpr auto dot_clipped_int8 = dot_int8;
inline bool has_dot_products() {
  return true;
}
#endif

using Dot = void (*)(IntVec&, IntVec, IntVec);

}  // namespace planish::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
