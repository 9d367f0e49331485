// The bf16 GEMM, over `Vec add_dot(Vec sums, Words a, Words b)`, which adds both products of each lane's
// pair, and over `Rounder`. bf16.cpp includes this once for each form of those, in a namespace of the form's
// own.

/// `ahead` is this tile's share of the weights that come next: `step` values of each panel for every pair.
template <int kRows, int kWidth>
void multiply_tile(const Gemm& gemm, const PackedBf16& pairs, int64_t row, int64_t column,
                   const uint32_t* ahead, int64_t step) {
  const int64_t count = pairs.count;
  const int64_t panel_stride = pairs.panel_stride;
  const uint32_t* const a = pairs.a + row * count;
  const uint32_t* b = pairs.b + column / kPanel * panel_stride + column % kPanel;
  Vec sums[kRows][kWidth];
  clear(sums);
  PLANISH_UNROLL for (int r = 0; r < kRows; ++r) {
    const int64_t position = (row + r) * gemm.c_stride + column;
    if (pairs.c != nullptr) {
      PLANISH_UNROLL for (int i = 0; i < kWidth * kLanes; i += 2 * kPanel)
          prefetch_for_write(pairs.c + position + i);
    } else {
      PLANISH_UNROLL for (int i = 0; i < kWidth * kLanes; i += kPanel)
          prefetch_for_write(gemm.c + position + i);
    }
  }
  for (int64_t k = 0; k < count; ++k, b += kPanel, ahead += step) {
    Words columns[kWidth];
    PLANISH_UNROLL for (int v = 0; v < kWidth; ++v) {
      if (v * kLanes % kPanel == 0) prefetch_to_l2(ahead + vector_offset(v, panel_stride));
      columns[v] = load(b + vector_offset(v, panel_stride));
    }
    PLANISH_UNROLL for (int r = 0; r < kRows; ++r) {
      const Words pair = splat_word(a[r * count + k]);
      PLANISH_UNROLL for (int v = 0; v < kWidth; ++v) sums[r][v] = add_dot(sums[r][v], pair, columns[v]);
    }
  }
  if (pairs.c != nullptr) return store_bf16_tile<Rounder>(gemm, pairs, row, column, sums);
  const bool is_inside = kRows > 1 && row + kRows <= gemm.m && column + kWidth * kLanes <= gemm.n;
  is_inside ? store_whole_tile(gemm, row, column, sums) : store_tile(gemm, row, column, sums);
}

template <int kWidth>
void multiply_columns(const Gemm& gemm, const PackedBf16& pairs, int64_t column) {
  const int64_t tiles = (gemm.m + kTileRows - 1) / kTileRows;
  const int64_t step = (kPanel + tiles - 1) / tiles;
  // A single tile ends too soon to prefetch the next panels, so it prefetches further down its own.
  constexpr int64_t kLookDown = 16 * kPanel;
  const uint32_t* ahead = tiles == 1 ? pairs.b + column / kPanel * pairs.panel_stride + kLookDown
                                     : pairs.b + (column + kWidth * kLanes) / kPanel * pairs.panel_stride;
  // A last tile of two rows or more is computed whole.
  int64_t row = 0;
  for (; row + 1 < gemm.m; row += kTileRows, ahead += pairs.count * kPanel / tiles)
    multiply_tile<kTileRows, kWidth>(gemm, pairs, row, column, ahead, step);
  if (row < gemm.m) multiply_tile<1, kWidth>(gemm, pairs, row, column, ahead, step);
}

inline void multiply(const Gemm& gemm, const PackedBf16& pairs) {
  // A tile that is no wider than a panel may overhang the matrix, since panels are padded.
  constexpr int kNarrow = HWY_MIN(kTileVectors, kPanel / kLanes);
  int64_t column = 0;
  for (; column + kTileVectors * kLanes <= gemm.n; column += kTileVectors * kLanes)
    multiply_columns<kTileVectors>(gemm, pairs, column);
  for (; column < gemm.n; column += kNarrow * kLanes) multiply_columns<kNarrow>(gemm, pairs, column);
}
