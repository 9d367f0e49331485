// The int16 GEMM by the identity of paired-inl.hpp. Integers wrap without rounding, so once the excesses are
// taken off, the sums are exactly those of the plain kernel. Of every three groups the first two are a pair.
#if defined(PLANISH_PAIRED_INT16_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef PLANISH_PAIRED_INT16_INL
#undef PLANISH_PAIRED_INT16_INL
#else
#define PLANISH_PAIRED_INT16_INL
#endif

#include "backends/cpu/int8/kernels/dots-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace planish::cpu::HWY_NAMESPACE {

/// Groups after the last whole period are plain.
inline constexpr int64_t kInt16Period = 3;

#if HWY_TARGET == HWY_AVX3

inline int32_t excess_of_row(const int32_t* groups, int64_t count) {
  constexpr uint32_t kEveryThird = 0x9249;
  const int64_t end = count / kInt16Period * kInt16Period;
  IntVec sum = hn::Zero(Int32s());
  // 15 is a whole number of periods.
  for (int64_t i = 0; i < end; i += kLanes - 1) {
    const auto firsts = static_cast<__mmask16>(kEveryThird & ((1U << HWY_MIN(kLanes - 1, end - i)) - 1));
    dot_int16(sum, {_mm512_maskz_loadu_epi32(firsts, groups + i)},
              {_mm512_maskz_loadu_epi32(firsts, groups + i + 1)});
  }
  return hn::GetLane(hn::SumOfLanes(Int32s(), sum));
}

/// Moves `ahead` on by `step` for every period.
template <int kRows, int kWidth>
HWY_INLINE void multiply_int16_tile(const IntegerGemm& gemm, int64_t row, int64_t column,
                                    const int32_t*& ahead, int64_t step) {
  IntVec sums[kRows][kWidth];
  const int32_t* rows[kRows];
  PLANISH_UNROLL for (int r = 0; r < kRows; ++r) {
    rows[r] = opaque(reinterpret_cast<const int32_t*>(gemm.a + (row + r) * gemm.a_stride));
    PLANISH_UNROLL for (IntVec& sum : sums[r]) sum = hn::Zero(Int32s());
  }
  const int64_t panel_stride = gemm.panel_stride, groups = gemm.groups;
  const int32_t* b = gemm.b + column / kPanel * panel_stride;
  const auto load_group = [&](IntVec(&weights)[kWidth]) PLANISH_INLINE {
    PLANISH_UNROLL for (int v = 0; v < kWidth; ++v) weights[v] = load(b + v * panel_stride);
    b += kPanel;
  };
  const auto add_plain = [&](int64_t group) PLANISH_INLINE {
    IntVec weights[kWidth];
    load_group(weights);
    PLANISH_UNROLL for (int r = 0; r < kRows; ++r) {
      const IntVec codes = hn::Set(Int32s(), rows[r][group]);
      PLANISH_UNROLL for (int v = 0; v < kWidth; ++v) dot_int16_fused(sums[r][v], codes, weights[v]);
    }
  };
  // These go first, which leaves the compiler one way out of the main loop.
  const int64_t end = groups / kInt16Period * kInt16Period;
  b += end * kPanel;
  for (int64_t group = end; group < groups; ++group) add_plain(group);
  b -= groups * kPanel;
  for (int64_t group = 0; group < end; group = opaque(group + kInt16Period), ahead += step) {
    PLANISH_UNROLL for (int v = 0; v < kWidth; ++v) prefetch_to_l2(ahead + v * panel_stride);
    IntVec b0[kWidth], b1[kWidth];
    load_group(b0);
    load_group(b1);
    PLANISH_UNROLL for (int r = 0; r < kRows; ++r) {
      const __m512i a0 = _mm512_set1_epi32(rows[r][group]), a1 = _mm512_set1_epi32(rows[r][group + 1]);
      PLANISH_UNROLL for (int v = 0; v < kWidth; ++v)
          dot_int16_fused(sums[r][v], {_mm512_add_epi16(a0, b1[v].raw)}, {_mm512_add_epi16(a1, b0[v].raw)});
    }
    add_plain(group + 2);
  }
  PLANISH_UNROLL for (int r = 0; r < kRows; ++r) {
    PLANISH_UNROLL for (int v = 0; v < kWidth; ++v)
        store(sums[r][v], gemm.c + (row + r) * gemm.c_stride + column + v * kLanes);
  }
}

template <int kWidth>
HWY_NOINLINE void multiply_int16_column(const IntegerGemm& gemm, int64_t column) {
  constexpr int kRows = 8;
  const int64_t tiles = (gemm.m + kRows - 1) / kRows, step = (kInt16Period * kPanel + tiles - 1) / tiles;
  // The tiles share the fetching of the next panels.
  const int32_t* ahead = gemm.b + (column / kPanel + kWidth) * gemm.panel_stride;
  int64_t row = 0;
  for (; row + kRows / 2 < gemm.m; row += kRows)
    multiply_int16_tile<kRows, kWidth>(gemm, row, column, ahead, step);
  if (row < gemm.m) multiply_int16_tile<kRows / 2, kWidth>(gemm, row, column, ahead, step);
}

inline void multiply_int16_in_pairs(const IntegerGemm& gemm) {
  int64_t column = 0;
  for (; column + 2 * kPanel <= gemm.n; column += 2 * kPanel) multiply_int16_column<2>(gemm, column);
  if (column < gemm.n) multiply_int16_column<1>(gemm, column);
}

inline auto paired_int16_kernel() {
  return has_dot_products() ? multiply_int16_in_pairs : nullptr;
}

#else

inline int32_t excess_of_row(const int32_t* /*groups*/, int64_t /*count*/) {
  return 0;
}

inline std::nullptr_t paired_int16_kernel() {
  return nullptr;
}

#endif

}  // namespace planish::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
