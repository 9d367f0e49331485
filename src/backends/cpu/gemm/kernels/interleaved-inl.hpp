// The fp32 GEMM in tiles of 8 x 12, for NEON. With the rows of `a` interleaved, one load serves four rows, so
// a step takes 5 loads for its 24 multiply-adds where the tile of 6 x 16 takes 10.
#pragma once

#include "backends/cpu/gemm/kernels/narrow-inl.hpp"
#include "backends/cpu/gemm/kernels/neon.hpp"

HWY_BEFORE_NAMESPACE();
namespace planish::cpu::HWY_NAMESPACE {

inline constexpr int kInterleavedVectors = kInterleavedColumns / kLanes;

/// Gives [rows / 4, depth, 4]. The last row fills up the last tile.
inline void interleave_rows(const Gemm& gemm, const DepthSlice& slice, float* out) {
  const int64_t tiles = (gemm.m + kInterleavedRows - 1) / kInterleavedRows;
  for (int64_t first = 0; first < tiles * kInterleavedRows; first += kLanes) {
    for (int64_t tap = slice.tap; tap < slice.tap + slice.taps; ++tap) {
      const float* rows[kLanes];
      PLANISH_UNROLL for (int r = 0; r < kLanes; ++r) {
        const int64_t row = HWY_MIN(first + r, gemm.m - 1);
        rows[r] = slice.offset + (gemm.indirection != nullptr ? gemm.indirection[tap * gemm.m + row]
                                                              : gemm.a + row * gemm.a_stride);
      }
      int64_t k = 0;
      for (; k + kLanes <= slice.depth; k += kLanes, out += kLanes * kLanes)
        hn::StoreInterleaved4(load(rows[0] + k), load(rows[1] + k), load(rows[2] + k), load(rows[3] + k),
                              Floats(), out);
      for (; k < slice.depth; ++k) {
        for (const float* const row : rows) *out++ = row[k];
      }
    }
  }
}

/// A tile's columns may lie in two panels, whose cache lines would not fit the first-level cache.
inline void gather_columns(const Gemm& gemm, const float* b, int64_t depth, int64_t column, float* out) {
  const float* vectors[kInterleavedVectors];
  PLANISH_UNROLL for (int v = 0; v < kInterleavedVectors; ++v) {
    const int64_t first = HWY_MIN(column + v * kLanes, (gemm.n - 1) / kLanes * kLanes);
    vectors[v] = b + first / kPanel * gemm.taps * gemm.depth * kPanel + first % kPanel;
  }
  for (int64_t k = 0; k < depth; ++k, out += kInterleavedColumns) {
    PLANISH_UNROLL for (int v = 0; v < kInterleavedVectors; ++v)
        store(load(vectors[v] + k * kPanel), out + v * kLanes);
  }
}

template <int kLane>
HWY_INLINE void add_lane_products(Vec (&sums)[kInterleavedVectors], Vec a,
                                  const Vec (&b)[kInterleavedVectors]) {
  PLANISH_UNROLL for (int v = 0; v < kInterleavedVectors; ++v) sums[v].raw =
      vfmaq_laneq_f32(sums[v].raw, b[v].raw, a.raw, kLane);
}

HWY_NOINLINE inline void multiply_interleaved_tile(const Gemm& gemm, int64_t row, int64_t column,
                                                   const float* a, const float* b, int64_t depth) {
  Vec sums[kInterleavedRows][kInterleavedVectors];
  clear(sums);
  for (int64_t k = 0; k < depth; ++k, a += kLanes, b += kInterleavedColumns) {
    const Vec weights[]{load(b), load(b + kLanes), load(b + 2 * kLanes)};
    PLANISH_UNROLL for (int r = 0; r < kInterleavedRows; r += kLanes) {
      const Vec values = load(a + r * depth);
      add_lane_products<0>(sums[r], values, weights);
      add_lane_products<1>(sums[r + 1], values, weights);
      add_lane_products<2>(sums[r + 2], values, weights);
      add_lane_products<3>(sums[r + 3], values, weights);
    }
  }
  const bool is_inside = row + kInterleavedRows <= gemm.m && column + kInterleavedColumns <= gemm.n;
  is_inside ? store_whole_tile(gemm, row, column, sums) : store_tile(gemm, row, column, sums);
}

inline void multiply_interleaved(const Gemm& gemm, float* scratch) {
  HWY_ALIGN float columns[kDepthBlock * kInterleavedColumns];
  for (DepthSlices slices(gemm.taps, gemm.depth, gemm.max_slice_depth); !slices.is_done();) {
    const DepthSlice slice = slices.next();
    const int64_t depth = slice.taps * slice.depth;
    if (slice.index > 0) count_work(gemm.m * gemm.n);
    const Gemm part = slice_of(gemm, slice.index == 0, slices.is_done());
    interleave_rows(gemm, slice, scratch);
    for (int64_t column = 0; column < gemm.n; column += kInterleavedColumns) {
      gather_columns(gemm, gemm.b + slice.start(gemm) * kPanel, depth, column, columns);
      for (int64_t row = 0; row < gemm.m; row += kInterleavedRows)
        multiply_interleaved_tile(part, row, column, scratch + row * depth, columns, depth);
    }
  }
}

}  // namespace planish::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
