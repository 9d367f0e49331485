// The bf16 product, over `Vec add_dot(Vec sums, Words a, Words b)`, which adds both products of each lane's
// pair. pairs.cpp includes this once for each form of that primitive, in a namespace of the form's own.

template <int kRows, int kWidth>
void multiply_tile(const Gemm& gemm, const Pairs& pairs, int64_t row, int64_t column) {
  constexpr int64_t kAhead = 16 * kPanel;
  const int64_t count = pairs.count;
  const int64_t panel_stride = pairs.panel_stride;
  const uint32_t* const a = pairs.a + row * count;
  const uint32_t* b = pairs.b + column / kPanel * panel_stride + column % kPanel;
  Vec sums[kRows][kWidth];
  clear(sums);
  for (int64_t k = 0; k < count; ++k, b += kPanel) {
    Words columns[kWidth];
    PLANISH_UNROLL for (int v = 0; v < kWidth; ++v) {
      if (v * kLanes % kPanel == 0) __builtin_prefetch(b + vector_offset(v, panel_stride) + kAhead);
      columns[v] = load(b + vector_offset(v, panel_stride));
    }
    PLANISH_UNROLL for (int r = 0; r < kRows; ++r) {
      const Words pair = splat_word(a[r * count + k]);
      PLANISH_UNROLL for (int v = 0; v < kWidth; ++v) sums[r][v] = add_dot(sums[r][v], pair, columns[v]);
    }
  }
  store_tile(gemm, row, column, sums);
}

template <int kWidth>
void multiply_columns(const Gemm& gemm, const Pairs& pairs, int64_t column) {
  // A last tile of two rows or more is computed whole.
  int64_t row = 0;
  for (; row + 1 < gemm.m; row += kTileRows) multiply_tile<kTileRows, kWidth>(gemm, pairs, row, column);
  if (row < gemm.m) multiply_tile<1, kWidth>(gemm, pairs, row, column);
}

inline void multiply(const Gemm& gemm, const Pairs& pairs) {
  // A tile that is no wider than a panel may overhang the matrix, since panels are padded.
  constexpr int kNarrow = HWY_MIN(kTileVectors, kPanel / kLanes);
  int64_t column = 0;
  for (; column + kTileVectors * kLanes <= gemm.n; column += kTileVectors * kLanes)
    multiply_columns<kTileVectors>(gemm, pairs, column);
  for (; column < gemm.n; column += kNarrow * kLanes) multiply_columns<kNarrow>(gemm, pairs, column);
}
