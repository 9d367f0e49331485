// Many rows of int8 times 4-bit weights. A few columns of the weights are unpacked once, to a byte for each
// code and floats for their scales and zeros, so that the tiles do nothing but multiply.
#if defined(PLANISH_UNPACKED_BLOCKS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef PLANISH_UNPACKED_BLOCKS_INL
#undef PLANISH_UNPACKED_BLOCKS_INL
#else
#define PLANISH_UNPACKED_BLOCKS_INL
#endif

#include "backends/cpu/gemm/kernels/nibbles-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace planish::cpu::HWY_NAMESPACE {

// A tile has a sum for the group and a total for each of its vectors. On AVX2 the totals stay in memory.
inline constexpr int kUnpackedVectors = HWY_TARGET == HWY_NEON ? 4 : 2;
inline constexpr int kUnpackedRows = HWY_TARGET == HWY_AVX3 ? 6 : HWY_TARGET == HWY_AVX2 ? 4 : 3;
inline constexpr int64_t kUnpackedColumns = kUnpackedVectors * kLanes;
inline constexpr int kStepsPerGroup = kLongestGroup / 4;

struct UnpackedGroup {
  uint32_t codes[kStepsPerGroup][kUnpackedColumns];
  float scales[kUnpackedColumns];
  float zeros[kUnpackedColumns];
};

/// The columns from `first` on. Vectors from `end` on repeat the first, and their results are dropped.
HWY_INLINE void unpack_columns(const BlockWeights& given, int64_t first, int64_t end, UnpackedGroup* groups) {
  const BlockWeights weights = given;
  const BlockLayout& layout = weights.layout;
  for (int64_t lane = 0; lane < kUnpackedColumns; lane += kLanes) {
    const int64_t column = first + lane < end ? first + lane : first, panel = column / kPanel;
    const uint32_t* codes = weights.codes + panel * layout.words() * kPanel + column % kPanel;
    UnpackedGroup* group = groups;
    for (int64_t block = 0; block < layout.blocks; ++block) {
      const int64_t at = (panel * layout.blocks + block) * kPanel + column % kPanel;
      const Vec scale = load_scales(weights, at), zero = load_zeros(weights, at);
      for (int64_t i = 0; i < layout.groups_per_block; ++i, ++group) {
        PLANISH_UNROLL for (int step = 0; step < kStepsPerGroup; step += 2, codes += kPanel) {
          // The next columns come from memory while these are multiplied.
          prefetch_to_l2(codes + HWY_MAX(kUnpackedColumns, kPanel) * layout.words());
          hn::StoreU(hn::And(load(codes), splat_word(0x0F0F0F0F)), WordLanes(), group->codes[step] + lane);
          hn::StoreU(hn::And(hn::ShiftRight<4>(load(codes)), splat_word(0x0F0F0F0F)), WordLanes(),
                     group->codes[step + 1] + lane);
        }
        store(scale, group->scales + lane);
        store(zero, group->zeros + lane);
      }
    }
  }
}

template <class Sums, int kRows>
HWY_NOINLINE void multiply_unpacked_tile(const Gemm& gemm, const BlockRows& rows, const UnpackedGroup* group,
                                         int64_t groups, int64_t row, int64_t column) {
  const int64_t row_bytes = rows.row_bytes;
  const int8_t* x = reinterpret_cast<const int8_t*>(rows.values) + row * row_bytes;
  const GroupFactors* factors = rows.factors + row * groups;
  Vec totals[kRows][kUnpackedVectors];
  clear(totals);
  for (const UnpackedGroup* const end = group + groups; group < end; ++group, ++factors, x += kLongestGroup) {
    Words sums[kRows][kUnpackedVectors];
    PLANISH_UNROLL for (int step = 0; step < kStepsPerGroup; ++step) {
      Words codes[kUnpackedVectors];
      PLANISH_UNROLL for (int v = 0; v < kUnpackedVectors; ++v) codes[v] =
          load(group->codes[step] + v * kLanes);
      PLANISH_UNROLL for (int r = 0; r < kRows; ++r) {
        const Words values = splat_bytes(x + r * row_bytes + 4 * step);
        PLANISH_UNROLL for (int v = 0; v < kUnpackedVectors; ++v) sums[r][v] =
            step == 0 ? Sums::first(codes[v], values) : Sums::add(sums[r][v], codes[v], values);
      }
    }
    PLANISH_UNROLL for (int r = 0; r < kRows; ++r) {
      const GroupFactors& own = factors[r * groups];
      PLANISH_UNROLL for (int v = 0; v < kUnpackedVectors; ++v) totals[r][v] =
          add_group(totals[r][v], to_floats(Sums::total(sums[r][v])) * splat(own.scale), own,
                    load(group->zeros + v * kLanes), load(group->scales + v * kLanes));
    }
  }
  column + kUnpackedColumns <= gemm.n ? store_whole_tile(gemm, row, column, totals)
                                      : store_tile(gemm, row, column, totals);
}

template <class Sums>
void multiply_unpacked(const Gemm& gemm, const BlockRows& rows, const BlockWeights& weights,
                       int64_t first_panel, std::byte* scratch) {
  auto* const unpacked = reinterpret_cast<UnpackedGroup*>(scratch);
  const int64_t groups = weights.layout.groups();
  for (int64_t column = 0; column < gemm.n; column += kUnpackedColumns) {
    unpack_columns(weights, first_panel * kPanel + column, first_panel * kPanel + gemm.n, unpacked);
    int64_t row = 0;
    for (; row + kUnpackedRows <= gemm.m; row += kUnpackedRows)
      multiply_unpacked_tile<Sums, kUnpackedRows>(gemm, rows, unpacked, groups, row, column);
    for (; row < gemm.m; ++row) multiply_unpacked_tile<Sums, 1>(gemm, rows, unpacked, groups, row, column);
  }
}

}  // namespace planish::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
