// The transforms of Winograd's method for stride 2. Channels in and out are multiples of `kPanel`.
#if defined(PLANISH_WINOGRAD_STRIDED_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef PLANISH_WINOGRAD_STRIDED_INL
#undef PLANISH_WINOGRAD_STRIDED_INL
#else
#define PLANISH_WINOGRAD_STRIDED_INL
#endif

#include "backends/cpu/conv/kernels/winograd.hpp"
#include "backends/cpu/simd/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace planish::cpu::HWY_NAMESPACE {

template <bool kDown, bool kAcross>
void strided_term_of(const StridedTerms& given, int64_t y, int64_t x) {
  constexpr int64_t kSide = StridedTile::kSide, kMiddle = StridedTile::kMiddle;
  StridedTerms terms = given;
  for (; terms.tiles > 0; --terms.tiles, terms.pixels += kSide * kSide, terms.out += terms.out_stride) {
    const float *const own = terms.pixels[y * kSide + x], *const beside = terms.pixels[y * kSide + kMiddle],
                       *const level = terms.pixels[kMiddle * kSide + x],
                       *const middle = terms.pixels[kMiddle * kSide + kMiddle];
    for (int64_t first = 0; first < terms.channels; first += kPanel) {
      PLANISH_UNROLL for (int64_t lane = 0; lane < kPanel; lane += kLanes) {
        const int64_t i = first + lane;
        Vec value = kAcross ? load(own + i) - load(beside + i) : load(own + i);
        if (kDown) value -= kAcross ? load(level + i) - load(middle + i) : load(level + i);
        store(value, terms.out + i);
      }
    }
  }
}

inline void strided_term(const StridedTerms& terms, const StridedTile::Term& down,
                         const StridedTile::Term& across) {
  constexpr std::array kKernels{strided_term_of<false, false>, strided_term_of<false, true>,
                                strided_term_of<true, false>, strided_term_of<true, true>};
  kKernels[(down.is_difference ? 2 : 0) + (across.is_difference ? 1 : 0)](terms, down.pixel, across.pixel);
}

inline bool add_finite(const float* more, float* sums, int64_t count) {
  Vec spoilt = splat(0);
  for (int64_t i = 0; i < count; i += kLanes) {
    const Vec sum = load(sums + i) + load(more + i);
    spoilt = hn::Or(spoilt, sum - sum);
    store(sum, sums + i);
  }
  return hn::AllTrue(Floats(), spoilt == splat(0));
}

inline void store_pixel(const float* sums, int64_t count, int64_t position, const WinogradStore& given) {
  const WinogradStore to = given;
  for (int64_t i = 0; i < count; i += kLanes) {
    Vec sum = load(sums + i) + load(to.bias + i);
    if (to.residual != nullptr) sum += load(to.residual + position + i);
    store(clamped(sum, splat(to.clamp.low), splat(to.clamp.high)), to.out + position + i);
  }
}

}  // namespace planish::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
