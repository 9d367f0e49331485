// Transposition of matrices whose elements have 1, 2, 4 or 8 bytes.
#include "backends/cpu/movement/kernels/transpose.hpp"
#include "backends/cpu/gemm/kernels/fp32.hpp"
#include "backends/cpu/simd/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/movement/kernels/transpose.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace planish::cpu::HWY_NAMESPACE {
namespace {

#if HWY_TARGET != HWY_SCALAR
/// A square of 128-bit rows. Each round of interleaving moves one bit of the row's number into the column's.
template <class T>
HWY_INLINE void transpose_square(const T* from, int64_t from_stride, T* to, int64_t to_stride) {
  constexpr int kSide = 16 / sizeof(T);
  const hn::FixedTag<T, kSide> tag;
  hn::Vec<decltype(tag)> rows[kSide], mixed[kSide];
  PLANISH_UNROLL for (int i = 0; i < kSide; ++i) rows[i] = hn::LoadU(tag, from + i * from_stride);
  PLANISH_UNROLL for (int round = 1; round < kSide; round *= 2) {
    PLANISH_UNROLL for (int i = 0; i < kSide / 2; ++i) {
      mixed[2 * i] = hn::InterleaveLower(tag, rows[i], rows[i + kSide / 2]);
      mixed[2 * i + 1] = hn::InterleaveUpper(tag, rows[i], rows[i + kSide / 2]);
    }
    PLANISH_UNROLL for (int i = 0; i < kSide; ++i) rows[i] = mixed[i];
  }
  PLANISH_UNROLL for (int i = 0; i < kSide; ++i) hn::StoreU(rows[i], tag, to + i * to_stride);
}
#endif

template <class T>
void transpose(const void* source, int64_t from_stride, int64_t rows, int64_t columns, void* target,
               int64_t to_stride) {
  const auto* from = static_cast<const T*>(source);
  auto* to = static_cast<T*>(target);
#if HWY_TARGET != HWY_SCALAR
  // Pairs, the colours of an image, or the sides of a box: to planes, and from them.
  const hn::ScalableTag<T> tag;
  constexpr auto kStep = static_cast<int64_t>(hn::MaxLanes(tag));
  for (; columns >= 2 && columns <= 4 && from_stride == columns && rows >= kStep;
       rows -= kStep, from += columns * kStep, to += kStep) {
    auto a = hn::Zero(tag), b = a, c = a, d = a;
    columns == 2   ? hn::LoadInterleaved2(tag, from, a, b)
    : columns == 3 ? hn::LoadInterleaved3(tag, from, a, b, c)
                   : hn::LoadInterleaved4(tag, from, a, b, c, d);
    hn::StoreU(a, tag, to);
    hn::StoreU(b, tag, to + to_stride);
    if (columns > 2) hn::StoreU(c, tag, to + 2 * to_stride);
    if (columns > 3) hn::StoreU(d, tag, to + 3 * to_stride);
  }
  for (; rows >= 2 && rows <= 4 && to_stride == rows && columns >= kStep;
       columns -= kStep, from += kStep, to += rows * kStep) {
    const auto plane = [&](int64_t row) PLANISH_INLINE { return hn::LoadU(tag, from + row * from_stride); };
    rows == 2   ? hn::StoreInterleaved2(plane(0), plane(1), tag, to)
    : rows == 3 ? hn::StoreInterleaved3(plane(0), plane(1), plane(2), tag, to)
                : hn::StoreInterleaved4(plane(0), plane(1), plane(2), plane(3), tag, to);
  }

  constexpr int64_t kSide = 16 / sizeof(T), kBand = 64;
  if constexpr (std::is_same_v<T, float>) {
    return gemm_kernels().transpose(from, from_stride, rows, columns, to, to_stride);
  } else if (rows >= kSide && columns >= kSide) {
    // The last square each way overlaps the one before. A band of rows writes whole cache lines.
    for (int64_t band = 0; band < rows; band += kBand) {
      for (int64_t left = 0; left < columns; left += kSide) {
        for (int64_t top = band; top < HWY_MIN(band + kBand, rows); top += kSide) {
          const int64_t row = HWY_MIN(top, rows - kSide), column = HWY_MIN(left, columns - kSide);
          transpose_square(from + row * from_stride + column, from_stride, to + column * to_stride + row,
                           to_stride);
        }
      }
    }
    return;
  }
#endif
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = 0; column < columns; ++column)
      to[column * to_stride + row] = from[row * from_stride + column];
  }
}

TransposeKernels::Transpose kernel_of(int64_t size) {
  return size == 1   ? transpose<uint8_t>
         : size == 2 ? transpose<uint16_t>
         : size == 4 ? transpose<float>
         : size == 8 ? transpose<uint64_t>
                     : nullptr;
}

TransposeKernels make_table() {
  return {kernel_of};
}

}  // namespace
}  // namespace planish::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace planish::cpu {
PLANISH_EXPORT_KERNELS(TransposeKernels, transpose_kernels)
}
#endif
