// What the kernels for weights of 16 bits and fewer share.
#if defined(PLANISH_NARROW_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef PLANISH_NARROW_INL
#undef PLANISH_NARROW_INL
#else
#define PLANISH_NARROW_INL
#endif

#include "backends/cpu/gemm/kernels/narrow.hpp"
#include "backends/cpu/simd/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace planish::cpu::HWY_NAMESPACE {

using WordLanes = hn::Rebind<uint32_t, Floats>;
using IntLanes = hn::Rebind<int32_t, Floats>;
using Words = hn::Vec<WordLanes>;

HWY_INLINE Words splat_word(uint32_t word) {
  return hn::Set(WordLanes(), word);
}
HWY_INLINE Words load(const uint32_t* from) {
  return hn::LoadU(WordLanes(), from);
}
HWY_INLINE Vec as_floats(Words bits) {
  return hn::BitCast(Floats(), bits);
}
/// Of lanes that hold signed numbers.
HWY_INLINE Vec to_floats(Words numbers) {
  return hn::ConvertTo(Floats(), hn::BitCast(IntLanes(), numbers));
}

template <class Io>
HWY_INLINE void store_sum(const Gemm& gemm, int64_t row, int64_t column, Vec sum, Io io) {
  const int64_t position = row * gemm.c_stride + column;
  if (gemm.bias != nullptr) sum += load(gemm.bias + column);
  if (gemm.residual != nullptr) sum += io.load(gemm.residual + position);
  io.store(clamped(sum, splat(gemm.clamp.low), splat(gemm.clamp.high)), gemm.c + position);
}

/// Finishes and stores a row's sums from `column` on, as far as the matrix has columns. It is kept out of
/// line so that each tile need not have a copy for each of its sums.
HWY_NOINLINE inline void store_sums(const Gemm& given, int64_t row, int64_t column, const float* sums,
                                    int64_t count) {
  const Gemm gemm = given;
  for_each_vector(HWY_MIN(count, gemm.n - column),
                  [&](int64_t i, auto io) HWY_ATTR { store_sum(gemm, row, column + i, load(sums + i), io); });
}

template <int kRows, int kWidth>
HWY_INLINE void store_tile(const Gemm& gemm, int64_t row, int64_t column, const Vec (&sums)[kRows][kWidth]) {
  HWY_ALIGN float values[kRows][kWidth * kLanes];
  PLANISH_UNROLL for (int r = 0; r < kRows; ++r) {
    PLANISH_UNROLL for (int v = 0; v < kWidth; ++v) store(sums[r][v], values[r] + v * kLanes);
  }
  for (int r = 0; r < kRows && row + r < gemm.m; ++r)
    store_sums(gemm, row + r, column, values[r], kWidth * kLanes);
}

/// The same for a tile that lies wholly in the matrix.
template <int kRows, int kWidth>
HWY_INLINE void store_whole_tile(const Gemm& given, int64_t row, int64_t column,
                                 const Vec (&sums)[kRows][kWidth]) {
  const Gemm gemm = given;
  PLANISH_UNROLL for (int r = 0; r < kRows; ++r) {
    PLANISH_UNROLL for (int v = 0; v < kWidth; ++v)
        store_sum(gemm, row + r, column + v * kLanes, sums[r][v], Whole());
  }
}

template <class Sum, int kRows, int kWidth>
HWY_INLINE void clear(Sum (&sums)[kRows][kWidth]) {
  PLANISH_UNROLL for (int r = 0; r < kRows; ++r) {
    PLANISH_UNROLL for (int v = 0; v < kWidth; ++v) sums[r][v] = hn::Zero(hn::DFromV<Sum>());
  }
}

/// Where vector `v` of a tile lies, from the tile's first column.
HWY_INLINE int64_t vector_offset(int v, int64_t panel_stride) {
  return v * kLanes / kPanel * panel_stride + v * kLanes % kPanel;
}

}  // namespace planish::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
