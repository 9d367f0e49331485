#include "backends/cpu/gemm/kernels/wide.hpp"
#include <algorithm>
#include "backends/cpu/simd/targets.hpp"
#include "base/cancellation.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/gemm/kernels/wide.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace planish::cpu::HWY_NAMESPACE {
namespace {

constexpr int kRows = 4;

/// Highway has no product of 64-bit integers on every target, so those go one at a time.
template <class T>
using TagFor = std::conditional_t<std::is_same_v<T, uint64_t>, hn::CappedTag<T, 1>, hn::ScalableTag<T>>;

template <class T>
HWY_INLINE hn::Vec<TagFor<T>> multiply_add(T factor, hn::Vec<TagFor<T>> values, hn::Vec<TagFor<T>> sums) {
  const TagFor<T> tag;
  if constexpr (std::is_floating_point_v<T>) return hn::MulAdd(hn::Set(tag, factor), values, sums);
  if constexpr (std::is_same_v<T, uint32_t>) return hn::Set(tag, factor) * values + sums;
  if constexpr (std::is_same_v<T, uint64_t>) return hn::Set(tag, factor * hn::GetLane(values)) + sums;
}

template <class T, bool kIsDistance>
HWY_INLINE hn::Vec<TagFor<T>> add_term(T factor, hn::Vec<TagFor<T>> values, hn::Vec<TagFor<T>> sums) {
  if constexpr (kIsDistance) {
    const auto differences = hn::Set(TagFor<T>(), factor) - values;
    return hn::MulAdd(differences, differences, sums);
  } else {
    return multiply_add<T>(factor, values, sums);
  }
}

template <class T, bool kIsDistance = false>
void multiply(const WideGemm& given) {
  const WideGemm gemm = given;
  const TagFor<T> tag;
  // A difference needs a register of its own.
  constexpr int kVectors = kIsDistance ? 2 : 3;
  constexpr auto kStep = static_cast<int64_t>(hn::MaxLanes(tag));
  constexpr int64_t kWidth = kVectors * kStep;
  static_assert(kWidth * sizeof(T) <= kWideStripBytes);
  const int64_t row_stride = kIsDistance ? 1 : gemm.b_stride, column_stride = kIsDistance ? gemm.b_stride : 1;
  auto* const packed = reinterpret_cast<T*>(gemm.scratch);
  for (int64_t column = 0; column < gemm.columns; column += kWidth) {
    const int64_t width = HWY_MIN(kWidth, gemm.columns - column);
    for (int64_t k = 0; k < gemm.depth; ++k) {
      const T* const row = static_cast<const T*>(gemm.b) + k * row_stride + column * column_stride;
      PLANISH_UNROLL for (int64_t i = 0; i < kWidth; ++i) packed[k * kWidth + i] =
          i < width ? row[i * column_stride] : 0;
    }
    for (int64_t top = 0; top < gemm.rows; top += kRows) {
      count_work(gemm.depth * kRows * kVectors + 1);
      const T* rows[kRows];
      hn::Vec<TagFor<T>> sums[kRows][kVectors];
      PLANISH_UNROLL for (int r = 0; r < kRows; ++r) {
        rows[r] = static_cast<const T*>(gemm.a) + HWY_MIN(top + r, gemm.rows - 1) * gemm.a_stride;
        PLANISH_UNROLL for (auto& sum : sums[r]) sum = hn::Zero(tag);
      }
      for (int64_t k = 0; k < gemm.depth; ++k) {
        PLANISH_UNROLL for (int r = 0; r < kRows; ++r) {
          PLANISH_UNROLL for (int v = 0; v < kVectors; ++v) sums[r][v] = add_term<T, kIsDistance>(
              rows[r][k], hn::LoadU(tag, packed + k * kWidth + v * kStep), sums[r][v]);
        }
      }
      PLANISH_UNROLL for (int r = 0; r < kRows; ++r) {
        T results[kWidth];
        PLANISH_UNROLL for (int v = 0; v < kVectors; ++v) hn::StoreU(sums[r][v], tag, results + v * kStep);
        if (top + r < gemm.rows)
          std::copy_n(results, width, static_cast<T*>(gemm.c) + (top + r) * gemm.c_stride + column);
      }
    }
  }
}

WideGemmKernels::Multiply kernel_of(DType dtype) {
  if (dtype == DType::int32 || dtype == DType::uint32) return multiply<uint32_t>;
  if (dtype == DType::int64 || dtype == DType::uint64) return multiply<uint64_t>;
  return dtype == DType::float64 ? multiply<double> : nullptr;
}

WideGemmKernels::Multiply distances_of(DType dtype) {
  return dtype == DType::float32   ? multiply<float, true>
         : dtype == DType::float64 ? multiply<double, true>
                                   : nullptr;
}

WideGemmKernels make_table() {
  return {kernel_of, distances_of};
}

}  // namespace
}  // namespace planish::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace planish::cpu {
PLANISH_EXPORT_KERNELS(WideGemmKernels, wide_gemm_kernels)
}
#endif
