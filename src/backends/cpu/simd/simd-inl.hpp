// Vectors of floats, for code that Highway compiles once per target.
#if defined(PLANISH_SIMD_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef PLANISH_SIMD_INL
#undef PLANISH_SIMD_INL
#else
#define PLANISH_SIMD_INL
#endif

#include <hwy/highway.h>

#include <cmath>
#include <cstring>

#include "backends/cpu/simd/layout.hpp"

// Tiles live in registers only if the loops over them are gone.
#define PLANISH_UNROLL PLANISH_UNROLL_BY(32)
// The same goes for the lambdas that such loops call.
#define PLANISH_INLINE HWY_ATTR PLANISH_ALWAYS_INLINE

// Names the intrinsic of the target's width, where Highway has none that does the same.
#undef PLANISH_X86
#if HWY_TARGET == HWY_AVX2
#define PLANISH_X86(name) _mm256_##name
#elif HWY_TARGET == HWY_AVX3
#define PLANISH_X86(name) _mm512_##name
#endif

HWY_BEFORE_NAMESPACE();
namespace planish::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;
using Vec = hn::Vec<Floats>;
inline constexpr int64_t kLanes = hn::MaxLanes(Floats());

/// Keeps the compiler from working out where a value came from. It would otherwise prepare every address of a
/// tile beforehand, and run out of registers.
template <class T>
HWY_INLINE T opaque(T value) {
#if PLANISH_GNU_EXTENSIONS
  asm("" : "+r"(value));
#endif
  return value;
}

/// Ends a row of a register tile that is written in assembly. Clang would otherwise load the values of all
/// the rows first, and spill the sums to make room.
HWY_INLINE void end_tile_row() {
#if defined(__clang__) && PLANISH_GNU_EXTENSIONS
  asm volatile("" ::: "memory");
#endif
}

HWY_INLINE Vec splat(float value) {
  return hn::Set(Floats(), value);
}
HWY_INLINE Vec load(const float* from) {
  return hn::LoadU(Floats(), from);
}
HWY_INLINE void store(Vec values, float* to) {
  hn::StoreU(values, Floats(), to);
}
HWY_INLINE Vec fma(Vec a, Vec b, Vec c) {
  return hn::MulAdd(a, b, c);
}
HWY_INLINE Vec fma(Vec a, float b, Vec c) {
  return hn::MulAdd(a, splat(b), c);
}
HWY_INLINE float sum_lanes(Vec values) {
  return hn::GetLane(hn::SumOfLanes(Floats(), values));
}

HWY_INLINE float max_lane(Vec values) {
#if HWY_TARGET == HWY_EMU128
  // Highway's own starts from the lowest finite number, and so never gives minus infinity.
  HWY_ALIGN float lanes[kLanes];
  hn::Store(values, Floats(), lanes);
  for (const float lane : lanes) lanes[0] = HWY_MAX(lanes[0], lane);
  return lanes[0];
#else
  return hn::GetLane(hn::MaxOfLanes(Floats(), values));
#endif
}

/// Moves whole vectors. Code that takes `Whole` or `Part` is written once for the body of a row and its tail.
struct Whole {
  HWY_INLINE Vec load(const float* from, float /*filler*/ = 0) const { return hn::LoadU(Floats(), from); }
  HWY_INLINE void store(Vec values, float* to) const { hn::StoreU(values, Floats(), to); }
  HWY_INLINE Vec keep(Vec values, float /*filler*/) const { return values; }
};

/// Moves the first `count` lanes; the others read as `filler`.
struct Part {
  HWY_INLINE Vec load(const float* from, float filler = 0) const {
#if HWY_MEM_OPS_MIGHT_FAULT
    Vec values = splat(filler);
    for (int64_t lane = count; lane-- > 0;)
      values = hn::IfThenElse(first(lane + 1), splat(from[lane]), values);
    return values;
#else
    return keep(hn::MaskedLoad(first(count), Floats(), from), filler);
#endif
  }

  HWY_INLINE void store(Vec values, float* to) const {
#if HWY_MEM_OPS_MIGHT_FAULT
    HWY_ALIGN float lanes[kLanes];
    hn::Store(values, Floats(), lanes);
    // Written out, this is a few moves instead of a call to memcpy.
    PLANISH_UNROLL for (int64_t lane = 0; lane < kLanes; ++lane) {
      if (lane < count) to[lane] = lanes[lane];
    }
#else
    hn::BlendedStore(values, first(count), Floats(), to);
#endif
  }

  HWY_INLINE Vec keep(Vec values, float filler) const {
    return hn::IfThenElse(first(count), values, splat(filler));
  }
  static HWY_INLINE hn::Mask<Floats> first(int64_t lanes) {
    return hn::FirstN(Floats(), static_cast<size_t>(lanes));
  }

  int64_t count;
};

/// Calls `body(position, Whole or Part)` for each vector of a row.
template <class Body>
HWY_INLINE void for_each_vector(int64_t count, Body body) {
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) body(i, Whole());
  if (kLanes > 1 && i < count) body(i, Part{count - i});
}

// Highway leaves open what its Min and Max make of NaN. These two give `x` if it is one, as x86 does by
// itself.
template <class V>
HWY_INLINE V at_least(V x, V low) {
#ifdef PLANISH_X86
  return hn::Max(low, x);
#else
  return hn::IfThenElse(low > x, low, x);
#endif
}

template <class V>
HWY_INLINE V at_most(V x, V high) {
#ifdef PLANISH_X86
  return hn::Min(high, x);
#else
  return hn::IfThenElse(high < x, high, x);
#endif
}

HWY_INLINE Vec clamped(Vec x, Vec low, Vec high) {
  return at_most(at_least(x, low), high);
}

/// NaN if either is.
HWY_INLINE Vec larger(Vec a, Vec b) {
  return hn::IfThenElse(b == b, at_least(a, b), b);
}
HWY_INLINE Vec smaller(Vec a, Vec b) {
  return hn::IfThenElse(b == b, at_most(a, b), b);
}

/// A running maximum, which is NaN if any value was. A second register watches for that, so that neither
/// chain of instructions waits on the other.
class Peak {
 public:
  HWY_INLINE Peak() : peak_(splat(-kInfinity)), is_spoilt_(hn::IsNaN(peak_)) {}

  HWY_INLINE void take(Vec values) {
    peak_ = hn::Max(peak_, values);
    is_spoilt_ = hn::Or(is_spoilt_, hn::IsNaN(values));
  }
  HWY_INLINE Vec value() const { return hn::IfThenElse(is_spoilt_, splat(NAN), peak_); }

 private:
  Vec peak_;
  hn::Mask<Floats> is_spoilt_;
};

}  // namespace planish::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
