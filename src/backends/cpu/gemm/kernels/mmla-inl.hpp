// GEMMs on Arm's matrix instructions, SMMLA and BFMMLA. Each multiplies two rows by two columns over two
// 32-bit words of depth, which is twice the work of SDOT or BFDOT. A word is four int8 or two bfloat16, so
// both share one tile.
#pragma once

#include "backends/cpu/gemm/kernels/float16-inl.hpp"
#include "backends/cpu/gemm/kernels/neon.hpp"

HWY_PUSH_ATTRIBUTES("arch=armv8.2-a+crypto+i8mm+bf16")
namespace planish::cpu::HWY_NAMESPACE {

inline constexpr int kPanelVectors = kPanel / kLanes;
/// 32 KiB of a panel, which is half of the first-level cache of the large cores that have these instructions.
inline constexpr int64_t kMatrixSliceWords = kDepthBlock;

HWY_INLINE void add_matrix_product(int32x4_t& sums, uint32x4_t rows, uint32x4_t columns) {
  sums = vmmlaq_s32(sums, vreinterpretq_s8_u32(rows), vreinterpretq_s8_u32(columns));
}
HWY_INLINE void add_matrix_product(float32x4_t& sums, uint32x4_t rows, uint32x4_t columns) {
  sums = vbfmmlaq_f32(sums, vreinterpretq_bf16_u32(rows), vreinterpretq_bf16_u32(columns));
}

/// Puts each two words of a column side by side. Zeros follow an odd last one.
inline void zip_panel(const uint32_t* panel, int64_t words, uint32_t* out) {
  for (int64_t word = 0; word < words; word += 2, panel += 2 * kPanel) {
    prefetch(panel + 16 * kPanel);
    prefetch(panel + 17 * kPanel);
    PLANISH_UNROLL for (int i = 0; i < kPanel; i += kLanes, out += 2 * kLanes) {
      const uint32x4_t first = vld1q_u32(panel + i);
      const uint32x4_t second = word + 1 < words ? vld1q_u32(panel + kPanel + i) : vdupq_n_u32(0);
      vst1q_u32(out, vzip1q_u32(first, second));
      vst1q_u32(out + kLanes, vzip2q_u32(first, second));
    }
  }
}

/// Some rows of the left side, and a zipped panel.
struct MatrixTile {
  const std::byte* a;
  int64_t a_stride;
  int64_t rows;
  const uint32_t* b;
  int64_t words;
};

template <class V, int kRows>
HWY_INLINE void multiply_matrix_tile(const MatrixTile& tile, V (&results)[kRows][kPanelVectors]) {
  // Each holds two rows of two columns.
  V sums[kRows / 2][2 * kPanelVectors];
  clear(sums);
  const std::byte* rows[kRows];
  PLANISH_UNROLL for (int r = 0; r < kRows; ++r) rows[r] = tile.a + HWY_MIN(r, tile.rows - 1) * tile.a_stride;
  const auto add_step = [&](int64_t word, auto bytes) PLANISH_ALWAYS_INLINE {
    uint32x4_t pairs[kRows / 2];
    PLANISH_UNROLL for (int r = 0; r < kRows; r += 2) {
      uint64_t upper = 0, lower = 0;
      std::memcpy(&upper, rows[r] + word * kGroupBytes, bytes);
      std::memcpy(&lower, rows[r + 1] + word * kGroupBytes, bytes);
      pairs[r / 2] = vreinterpretq_u32_u64(uint64x2_t{upper, lower});
    }
    PLANISH_UNROLL for (int c = 0; c < 2 * kPanelVectors; ++c) {
      const uint32x4_t columns = vld1q_u32(tile.b + word * kPanel + c * kLanes);
      PLANISH_UNROLL for (int r = 0; r < kRows / 2; ++r)
          add_matrix_product(sums[r][c].raw, pairs[r], columns);
    }
  };
  int64_t word = 0;
  for (; word + 2 <= tile.words; word += 2) add_step(word, std::integral_constant<size_t, 2 * kGroupBytes>());
  if (word < tile.words) add_step(word, std::integral_constant<size_t, kGroupBytes>());
  PLANISH_UNROLL for (int r = 0; r < kRows; r += 2) {
    PLANISH_UNROLL for (int v = 0; v < kPanelVectors; ++v) {
      const V left = sums[r / 2][2 * v], right = sums[r / 2][2 * v + 1];
      results[r][v] = hn::ConcatLowerLower(hn::DFromV<V>(), right, left);
      results[r + 1][v] = hn::ConcatUpperUpper(hn::DFromV<V>(), right, left);
    }
  }
}

template <int kRows>
HWY_NOINLINE void multiply_int8_tile(const MatrixTile& tile, int32_t* c, int64_t c_stride, bool adds) {
  constexpr IntLanes kTag;
  hn::Vec<IntLanes> sums[kRows][kPanelVectors];
  multiply_matrix_tile(tile, sums);
  PLANISH_UNROLL for (int r = 0; r < kRows; ++r, c += c_stride) {
    if (r == tile.rows) break;
    PLANISH_UNROLL for (int v = 0; v < kPanelVectors; ++v)
        hn::StoreU(adds ? sums[r][v] + hn::LoadU(kTag, c + v * kLanes) : sums[r][v], kTag, c + v * kLanes);
  }
}

template <int kRows>
HWY_NOINLINE void multiply_bf16_tile(const MatrixTile& tile, const Gemm& gemm, const PackedBf16& pairs,
                                     int64_t row, int64_t column) {
  Vec sums[kRows][kPanelVectors];
  multiply_matrix_tile(tile, sums);
  pairs.c != nullptr ? store_bf16_tile<BFloat16>(gemm, pairs, row, column, sums)
                     : store_tile(gemm, row, column, sums);
}

inline void multiply_int8_matrices(const IntegerGemm& gemm) {
  constexpr std::array kTiles{multiply_int8_tile<2>, multiply_int8_tile<4>, multiply_int8_tile<kTileRows>};
  HWY_ALIGN uint32_t zipped[kMatrixSliceWords * kPanel];
  for (int64_t column = 0; column < gemm.n; column += kPanel) {
    const auto* const panel = reinterpret_cast<const uint32_t*>(gemm.b + column / kPanel * gemm.panel_stride);
    for (int64_t done = 0; done < gemm.groups; done += kMatrixSliceWords) {
      const int64_t words = HWY_MIN(kMatrixSliceWords, gemm.groups - done);
      zip_panel(panel + done * kPanel, words, zipped);
      for (int64_t row = 0; row < gemm.m; row += kTileRows) {
        const MatrixTile tile{gemm.a + row * gemm.a_stride + done * kGroupBytes, gemm.a_stride,
                              HWY_MIN(kTileRows, gemm.m - row), zipped, words};
        kTiles[(tile.rows - 1) / 2](tile, gemm.c + row * gemm.c_stride + column, gemm.c_stride,
                                    gemm.adds || done > 0);
      }
    }
  }
}

inline void multiply_bf16_matrices(const Gemm& gemm, const PackedBf16& pairs) {
  constexpr std::array kTiles{multiply_bf16_tile<2>, multiply_bf16_tile<4>, multiply_bf16_tile<kTileRows>};
  HWY_ALIGN uint32_t zipped[kMatrixSliceWords * kPanel];
  for (int64_t column = 0; column < gemm.n; column += kPanel) {
    zip_panel(pairs.b + column / kPanel * pairs.panel_stride, pairs.count, zipped);
    for (int64_t row = 0; row < gemm.m; row += kTileRows) {
      const MatrixTile tile{reinterpret_cast<const std::byte*>(pairs.a + row * pairs.count),
                            pairs.count * kGroupBytes, HWY_MIN(kTileRows, gemm.m - row), zipped, pairs.count};
      kTiles[(tile.rows - 1) / 2](tile, gemm, pairs, row, column);
    }
  }
}

}  // namespace planish::cpu::HWY_NAMESPACE
HWY_POP_ATTRIBUTES
