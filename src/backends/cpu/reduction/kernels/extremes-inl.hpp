// The maximum and the minimum of a dense line, and where they are.
#if defined(PLANISH_EXTREMES_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef PLANISH_EXTREMES_INL
#undef PLANISH_EXTREMES_INL
#else
#define PLANISH_EXTREMES_INL
#endif

#include "backends/cpu/simd/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace planish::cpu::HWY_NAMESPACE {

// Highway's emulation of a reduction starts from a finite number.
inline constexpr bool kHasVectorExtremes = HWY_TARGET != HWY_EMU128 && HWY_TARGET != HWY_SCALAR;

/// For floats. NaN if any value is.
template <bool kIsMax, class T>
T dense_extreme(const T* x, int64_t count) {
  constexpr hn::ScalableTag<T> kTag;
  constexpr int64_t kStep = hn::MaxLanes(kTag);
  // The end of each line stalls the processor's own reading ahead.
  constexpr int64_t kAhead = 2048 / sizeof(T);
  constexpr T kWorst = kIsMax ? -kInfinity : kInfinity;
  if (!kHasVectorExtremes || count < kStep) {
    T best = kWorst;
    for (int64_t i = 0; i < count; ++i)
      best = ((kIsMax ? best < x[i] : x[i] < best) | (x[i] != x[i])) ? x[i] : best;
    return best;
  }
  const auto better = [](auto a, auto b) PLANISH_INLINE { return kIsMax ? hn::Max(a, b) : hn::Min(a, b); };
  auto even = hn::LoadU(kTag, x + count - kStep), odd = even;
  auto is_spoilt = hn::IsNaN(even);
  for (int64_t i = 0; i + kStep < count; i += kStep) {
    prefetch(x + i + kAhead);
    const auto values = hn::LoadU(kTag, x + i), next = better(even, values);
    is_spoilt = hn::Or(is_spoilt, hn::IsNaN(values));
    even = odd;
    odd = next;
  }
  if (!hn::AllFalse(kTag, is_spoilt)) return NAN;
  return hn::GetLane(kIsMax ? hn::MaxOfLanes(kTag, better(even, odd))
                            : hn::MinOfLanes(kTag, better(even, odd)));
}

/// The first place of a line's extreme, which may be NaN.
template <class T>
int64_t first_place_of(T value, const T* x, int64_t count) {
  constexpr hn::ScalableTag<T> kTag;
  constexpr int64_t kStep = hn::MaxLanes(kTag);
  int64_t i = 0;
  for (; value == value && i + kStep <= count; i += kStep) {
    const intptr_t lane = hn::FindFirstTrue(kTag, hn::LoadU(kTag, x + i) == hn::Set(kTag, value));
    if (lane >= 0) return i + lane;
  }
  while (i + 1 < count && x[i] != value && x[i] == x[i]) ++i;
  return i;
}

}  // namespace planish::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
