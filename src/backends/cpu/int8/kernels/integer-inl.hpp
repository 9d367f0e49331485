// Vectors of integers, and their conversion to and from 8 bits.
#if defined(PLANISH_INTEGER_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef PLANISH_INTEGER_INL
#undef PLANISH_INTEGER_INL
#else
#define PLANISH_INTEGER_INL
#endif

#include "backends/cpu/int8/kernels/int8.hpp"
#include "backends/cpu/simd/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace planish::cpu::HWY_NAMESPACE {

using Int32s = hn::ScalableTag<int32_t>;
using IntVec = hn::Vec<Int32s>;
using Bytes = hn::ScalableTag<uint8_t>;
inline constexpr int64_t kByteLanes = hn::MaxLanes(Bytes());

HWY_INLINE IntVec load(const int32_t* from) {
  return hn::LoadU(Int32s(), from);
}
HWY_INLINE void store(IntVec values, int32_t* to) {
  hn::StoreU(values, Int32s(), to);
}

/// For floats that hold whole numbers. On x86 it rounds others, and gives the lowest integer for NaN.
HWY_INLINE IntVec whole(Vec x) {
#ifdef PLANISH_X86
  // Highway's spends five more instructions on numbers out of range.
  return {PLANISH_X86(cvtps_epi32)(x.raw)};
#else
  return hn::ConvertTo(Int32s(), x);
#endif
}

/// As many bytes as `tag` has lanes, flipped and widened.
template <class Tag>
HWY_INLINE hn::Vec<Tag> load_bytes(Tag tag, const uint8_t* from, uint8_t flip) {
  const hn::Rebind<uint8_t, Tag> bytes;
  const auto flipped = hn::Xor(hn::LoadU(bytes, from), hn::Set(bytes, flip));
  if constexpr (sizeof(hn::TFromD<Tag>) == 1) {
    return flipped;
  } else {
    return hn::PromoteTo(tag, flipped);
  }
}

}  // namespace planish::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
