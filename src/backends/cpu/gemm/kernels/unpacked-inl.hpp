// Work on a matrix as it lies in memory: transposing it, packing it, and multiplying it by one vector.
#if defined(PLANISH_UNPACKED_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef PLANISH_UNPACKED_INL
#undef PLANISH_UNPACKED_INL
#else
#define PLANISH_UNPACKED_INL
#endif

#include "backends/cpu/simd/simd-inl.hpp"
#include "base/cancellation.hpp"

HWY_BEFORE_NAMESPACE();
namespace planish::cpu::HWY_NAMESPACE {

inline void transpose(const float* from, int64_t from_stride, int64_t rows, int64_t columns, float* to,
                      int64_t to_stride) {
  int64_t block_rows = 0;
  int64_t block_columns = 0;
#if HWY_TARGET != HWY_SCALAR
  // An image's colour planes.
  if (rows == 3 && to_stride == 3) {
    for (; columns >= kLanes; columns -= kLanes, from += kLanes, to += 3 * kLanes)
      hn::StoreInterleaved3(load(from), load(from + from_stride), load(from + 2 * from_stride), Floats(), to);
  }
  const hn::FixedTag<float, 4> quad;
  block_rows = rows & ~3;
  block_columns = columns & ~3;
  // Squares of this side make runs of several cache lines on both sides, and fit the first-level cache.
  constexpr int64_t kSide = 64;
  const int64_t squares_across = (block_columns + kSide - 1) / kSide;
  for (int64_t square = 0; square < (block_rows + kSide - 1) / kSide * squares_across; ++square) {
    const int64_t top = square / squares_across * kSide;
    const int64_t left = square % squares_across * kSide;
    for (int64_t column = left; column < HWY_MIN(left + kSide, block_columns); column += 4) {
      for (int64_t row = top; row < HWY_MIN(top + kSide, block_rows); row += 4) {
        const float* const source = from + row * from_stride + column;
        float* const target = to + column * to_stride + row;
        const auto r0 = hn::LoadU(quad, source), r1 = hn::LoadU(quad, source + from_stride);
        const auto r2 = hn::LoadU(quad, source + 2 * from_stride),
                   r3 = hn::LoadU(quad, source + 3 * from_stride);
        const auto low02 = hn::InterleaveLower(quad, r0, r2), high02 = hn::InterleaveUpper(quad, r0, r2);
        const auto low13 = hn::InterleaveLower(quad, r1, r3), high13 = hn::InterleaveUpper(quad, r1, r3);
        hn::StoreU(hn::InterleaveLower(quad, low02, low13), quad, target);
        hn::StoreU(hn::InterleaveUpper(quad, low02, low13), quad, target + to_stride);
        hn::StoreU(hn::InterleaveLower(quad, high02, high13), quad, target + 2 * to_stride);
        hn::StoreU(hn::InterleaveUpper(quad, high02, high13), quad, target + 3 * to_stride);
      }
    }
  }
#endif
  for (int64_t row = block_rows; row < rows; ++row) {
    for (int64_t column = 0; column < block_columns; ++column)
      to[column * to_stride + row] = from[row * from_stride + column];
  }
  for (int64_t column = block_columns; column < columns; ++column) {
    for (int64_t row = 0; row < rows; ++row) to[column * to_stride + row] = from[row * from_stride + column];
  }
}

inline void pack(const float* b, int64_t rows, int64_t columns, int64_t row_stride, int64_t column_stride,
                 float* packed) {
  const int64_t whole = columns / kPanel * kPanel;
  for (int64_t i = 0; whole < columns && i < rows * kPanel; i += kLanes)
    store(splat(0), packed + whole * rows + i);
  if (row_stride == 1 && column_stride != 1) {
    for (int64_t column = 0; column < columns; column += kPanel) {
      count_work(rows);
      transpose(b + column * column_stride, column_stride, HWY_MIN(kPanel, columns - column), rows,
                packed + column * rows, kPanel);
    }
    return;
  }
  const int64_t dense = column_stride == 1 ? whole : 0;
  // A band of rows at a time reads and writes in runs that the prefetchers can follow.
  for (int64_t band = 0; band < rows; band += kPanel) {
    const int64_t band_end = HWY_MIN(band + kPanel, rows);
    count_work(columns);
    for (int64_t column = 0; column < dense; column += kPanel) {
      for (int64_t row = band; row < band_end; ++row) {
        PLANISH_UNROLL for (int64_t i = 0; i < kPanel; i += kLanes) {
          store(load(b + row * row_stride + column + i), packed + column * rows + row * kPanel + i);
        }
      }
    }
    for (int64_t column = dense; column < columns; ++column) {
      float* const target = packed + column / kPanel * kPanel * rows + column % kPanel;
      for (int64_t row = band; row < band_end; ++row)
        target[row * kPanel] = b[row * row_stride + column * column_stride];
    }
  }
}

inline void dot_rows(const float* x, const float* rows, int64_t stride, int64_t count, int64_t length,
                     float* out) {
  for (int64_t row = 0; row < count; ++row, rows += stride) {
    Vec even = splat(0);
    Vec odd = splat(0);
    for_each_vector(length, [&](int64_t i, auto io) HWY_ATTR {
      const Vec next = fma(io.load(x + i), io.load(rows + i), even);
      even = odd;
      odd = next;
    });
    out[row] = sum_lanes(even + odd);
  }
}

/// to = from + the sum of the rows, each times its weight. `from` may be null.
HWY_INLINE void add_rows(const float* weights, const float* rows, int64_t stride, int64_t count,
                         int64_t length, const float* from, float* to) {
  constexpr int kWide = 4;
  const auto weight = [=](int64_t row) HWY_ATTR { return splat(weights != nullptr ? weights[row] : 1); };
  int64_t done = 0;
  for (; done + kWide * kLanes <= length; done += kWide * kLanes) {
    Vec sums[kWide];
    PLANISH_UNROLL for (int v = 0; v < kWide; ++v) sums[v] =
        from != nullptr ? load(from + done + v * kLanes) : splat(0);
    for (int64_t row = 0; row < count; ++row) {
      PLANISH_UNROLL for (int v = 0; v < kWide; ++v) sums[v] =
          fma(weight(row), load(rows + row * stride + done + v * kLanes), sums[v]);
    }
    PLANISH_UNROLL for (int v = 0; v < kWide; ++v) store(sums[v], to + done + v * kLanes);
  }
  for_each_vector(length - done, [&](int64_t i, auto io) HWY_ATTR {
    Vec sum = from != nullptr ? io.load(from + done + i) : splat(0);
    for (int64_t row = 0; row < count; ++row)
      sum = fma(weight(row), io.load(rows + row * stride + done + i), sum);
    io.store(sum, to + done + i);
  });
}

inline void sum_rows(const float* weights, const float* rows, int64_t stride, int64_t count, int64_t length,
                     float* out) {
  // Subtotals of this many rows keep rounding errors small.
  constexpr int64_t kBand = 32, kMaxWidth = 2048, kShortRow = 128;
  // The prefetcher follows only a few long rows at once.
  const int64_t at_once = length <= kShortRow ? kBand : 4;
  HWY_ALIGN float subtotal[kMaxWidth];
  for_each_vector(length, [&](int64_t i, auto io) HWY_ATTR { io.store(splat(0), out + i); });
  for (int64_t band = 0; band < count; band += kBand) {
    const int64_t band_end = HWY_MIN(band + kBand, count);
    for (int64_t first = 0; first < length; first += kMaxWidth) {
      const int64_t width = HWY_MIN(kMaxWidth, length - first);
      for (int64_t row = band; row < band_end; row += at_once) {
        add_rows(weights != nullptr ? weights + row : nullptr, rows + row * stride + first, stride,
                 HWY_MIN(at_once, band_end - row), width, row > band ? subtotal : nullptr, subtotal);
      }
      for_each_vector(width, [&](int64_t i, auto io) HWY_ATTR {
        io.store(io.load(out + first + i) + io.load(subtotal + i), out + first + i);
      });
    }
  }
}

}  // namespace planish::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
