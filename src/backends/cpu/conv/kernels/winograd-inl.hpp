// F(2,3) along one axis. Its points are 0, 1, -1 and infinity, so it only adds, and serves floats and
// integers.
#if defined(PLANISH_WINOGRAD_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef PLANISH_WINOGRAD_INL
#undef PLANISH_WINOGRAD_INL
#else
#define PLANISH_WINOGRAD_INL
#endif

#include "backends/cpu/simd/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace planish::cpu::HWY_NAMESPACE {

template <class V>
HWY_INLINE void to_points(const V (&d)[4], V (&points)[4]) {
  points[0] = d[0] - d[2];
  points[1] = d[2] + d[1];
  points[2] = d[2] - d[1];
  points[3] = d[3] - d[1];
}

template <class V>
HWY_INLINE void from_points(const V (&m)[4], V (&y)[2]) {
  y[0] = m[0] + m[1] + m[2];
  y[1] = m[1] - m[2] + m[3];
}

}  // namespace planish::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
