// The GEMM, cut into slices for the caches and tiles for the registers.
#include "backends/cpu/simd/targets.hpp"
#include "base/cancellation.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/gemm/kernels/fp32.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/gemm/kernels/paired-inl.hpp"
#include "backends/cpu/gemm/kernels/sparse-inl.hpp"
#include "backends/cpu/gemm/kernels/tiles-inl.hpp"
#include "backends/cpu/gemm/kernels/unpacked-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace planish::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kCacheLineBytes = 64;

// On AVX2, 24 columns would be a tile of two vectors and a slow one of one. Four rows of three do better.
constexpr int64_t kSquatColumns = 3 * kLanes;
constexpr int64_t kSquatRows = 4;

constexpr bool is_squat(const Gemm& gemm) {
  return HWY_TARGET == HWY_AVX2 && gemm.n == kSquatColumns && gemm.m >= kTileRows;
}

/// One slice of the depth, over all of `c`.
class Slice {
 public:
  HWY_INLINE Slice(const Gemm& gemm, int64_t tap, int64_t taps, int64_t offset, int64_t depth,
                   const float* next_b)
      : gemm_(gemm),
        first_tap_(tap),
        b_(gemm.b + (tap * gemm.depth + offset) * kPanel),
        next_b_(next_b),
        is_first_(tap == 0 && offset == 0),
        // Tiles of nearly equal height leave none too low to keep the multipliers busy.
        row_tiles_(is_squat(gemm) ? (gemm.m + kSquatRows - 1) / kSquatRows
                                  : (gemm.m + kTileRows - 1) / kTileRows),
        low_height_(gemm.m / row_tiles_),
        tall_tiles_(gemm.m % row_tiles_),
        widest_(vectors_for(gemm.m) * kLanes) {
    tile_.tap_stride = gemm.m;
    tile_.taps = taps;
    tile_.offset = offset;
    tile_.depth = depth;
    tile_.panel_stride = gemm.taps * gemm.depth * kPanel;

    tile_.c_stride = gemm.c_stride;
    const bool is_last = tap + taps == gemm.taps && offset + depth == gemm.depth;
    tile_.clamp = gemm.clamp;

    tile_.has_low = is_last && gemm.clamp.low != -kInfinity;
    tile_.has_high = is_last && gemm.clamp.high != kInfinity;
  }

  /// Keeps a few rows of `a` in the first-level cache, and writes `c` in order.
  HWY_INLINE void by_rows() {
    // The weights are in cache already, so the tiles prefetch later rows of `a`.
    const bool fetches_rows = gemm_.indirection == nullptr && gemm_.a_stride == tile_.depth;
    tile_.ahead = reinterpret_cast<const char*>(b_);
    tile_.ahead_step = fetches_rows ? 2 * kTileRows * sizeof(float) : 0;
    // The widest tiles of a row are done in one call.
    int64_t widest_end = gemm_.n & -widest_;
    if (widest_end > 0 && width_at(widest_end - widest_) < widest_) widest_end -= widest_;
    for (int64_t index = 0, row = 0; index < row_tiles_; row += height(index++)) {
      set_rows(row, height(index));
      if (fetches_rows) tile_.ahead = reinterpret_cast<const char*>(rows_[0] + 3 * kTileRows * tile_.depth);
      for (int64_t column = 0; column < gemm_.n; column += tile_.columns) {
        const int64_t width = width_at(column);
        tile_.columns = column == 0 && width >= kPanel ? HWY_MAX(width, widest_end) : width;
        run(row, height(index), column, width);
      }
    }
  }

  /// Keeps a panel of `b` in the first-level cache. Each tile prefetches a share of the next panel.
  HWY_INLINE void by_columns() {
    tile_.ahead_step = HWY_MIN(kCacheLineBytes, (2 * kCacheLineBytes + row_tiles_ - 1) / row_tiles_);
    tile_.columns = 0;
    const int64_t share = tile_.taps * tile_.depth * kCacheLineBytes / row_tiles_;
    for (int64_t column = 0; column < gemm_.n;) {
      const int64_t width = width_at(column);
      const int64_t next = column + width;
      const float* const coming = next < gemm_.n ? panel(next) : next_b_ != nullptr ? next_b_ : b_;
      // A single tile ends too soon for that, so it prefetches further down its own panels. A single row
      // reads several panels at once, and is a fifth faster with only the hardware's prefetching.
      tile_.ahead = reinterpret_cast<const char*>(row_tiles_ > 1 ? coming : panel(column) + kLookDown);
      if (row_tiles_ == 1) tile_.ahead_step = gemm_.m == 1 ? 0 : 2 * kCacheLineBytes;
      for (int64_t index = 0, row = 0; index < row_tiles_; row += height(index++), tile_.ahead += share) {
        set_rows(row, height(index));
        run(row, height(index), column, width);
      }
      column = next;
    }
  }

  HWY_INLINE void by_squat_tiles() {
    tile_.ahead = reinterpret_cast<const char*>(next_b_ != nullptr ? next_b_ : b_);
    tile_.ahead_step = gemm_.b_is_cached ? 0 : 2 * kCacheLineBytes / row_tiles_;
    tile_.columns = 0;
    for (int64_t index = 0, row = 0; index < row_tiles_; row += height(index++)) {
      set_rows(row, height(index));
      aim(row, height(index), 0, gemm_.n);
      height(index) == kSquatRows ? multiply_tiles<kSquatRows, kSquatColumns>(tile_)
                                  : multiply_tiles<kSquatRows - 1, kSquatColumns>(tile_);
      tile_.ahead += tile_.taps * tile_.depth / 2 * tile_.ahead_step;
    }
  }

 private:
  static constexpr int64_t kLookDown = 32 * kPanel;

  HWY_INLINE int64_t height(int64_t index) const { return low_height_ + (index < tall_tiles_ ? 1 : 0); }
  HWY_INLINE const float* panel(int64_t column) const {
    return b_ + static_cast<uint64_t>(column) / kPanel * tile_.panel_stride +
           static_cast<uint64_t>(column) % kPanel;
  }

  /// Of the tile that starts here.
  HWY_INLINE int64_t width_at(int64_t column) const {
    const int64_t left = (gemm_.n - column + kMinColumns - 1) & -kMinColumns;
    // A last tile of one vector would keep too few sums under way.
    const bool leaves_little = HWY_TARGET == HWY_AVX3 && left > widest_ && left <= widest_ + kLanes;
    return fitting_width(leaves_little ? widest_ - kLanes : HWY_MIN(left, widest_));
  }

  HWY_INLINE void set_rows(int64_t row, int64_t rows) {
    tile_.indirection = gemm_.indirection != nullptr ? gemm_.indirection + first_tap_ * gemm_.m + row : rows_;
    for (int64_t r = 0; r < rows && gemm_.indirection == nullptr; ++r)
      rows_[r] = gemm_.a + (row + r) * gemm_.a_stride;
  }

  HWY_INLINE void aim(int64_t row, int64_t rows, int64_t column, int64_t next_column) {
    const int64_t position = row * gemm_.c_stride + column;
    tile_.b = panel(column);
    tile_.c = gemm_.c + position;
    const bool has_next_column = !gemm_.b_is_cached && next_column < gemm_.n;
    tile_.next_c = !gemm_.c_is_far || !is_first_ ? nullptr
                   : row + rows < gemm_.m        ? tile_.c + rows * gemm_.c_stride
                   : has_next_column             ? gemm_.c + next_column
                                                 : nullptr;
    tile_.bias = is_first_ && gemm_.bias != nullptr ? gemm_.bias + column : nullptr;
    // The residual may be `c` itself, so it goes in first. Summing each slice apart also keeps rounding
    // errors small.
    tile_.addend = !is_first_ ? tile_.c : gemm_.residual != nullptr ? gemm_.residual + position : nullptr;
  }

  HWY_INLINE void run(int64_t row, int64_t rows, int64_t column, int64_t width) {
    aim(row, rows, column, column + width);
    const TileKernel kernel = kTiles[rows - 1][width / kMinColumns - 1];
    if (column + width <= gemm_.n) return kernel(tile_);
    multiply_ragged(kernel, tile_, rows, gemm_.n - column);
  }

  const Gemm& gemm_;
  int64_t first_tap_;
  const float* b_;
  const float* next_b_;
  bool is_first_;
  int64_t row_tiles_;
  int64_t low_height_;
  int64_t tall_tiles_;
  int64_t widest_;
  Tile tile_;
  const float* rows_[kTileRows];
};

void multiply(const Gemm& gemm) {
  if (gemm.m == 0) return;
  for (DepthSlices slices(gemm.taps, gemm.depth, gemm.max_slice_depth); !slices.is_done();) {
    const DepthSlice part = slices.next();
    // Tasks limit the rows and columns of a GEMM but not its depth, so cancellation is checked here.
    if (part.index > 0) count_work(gemm.m * gemm.n);
    const float* const next_b =
        slices.is_done() ? gemm.next_b : gemm.b + (part.start(gemm) + part.taps * part.depth) * kPanel;
    if (gemm.pairing.scratch != nullptr) {
      multiply_in_pairs(gemm, part, next_b);
    } else if (gemm.sparse_scratch == nullptr || !multiply_if_sparse(gemm, part, {nullptr, gemm.m})) {
      Slice slice(gemm, part.tap, part.taps, part.offset, part.depth, next_b);
      is_squat(gemm) ? slice.by_squat_tiles() : gemm.b_is_cached ? slice.by_rows() : slice.by_columns();
    }
  }
}

void survey_pairs(PairPattern pattern, const float* panel, int64_t rows, float* sizes, float* excess,
                  float* energies) {
  constexpr hn::CappedTag<float, kPairedUnit> kTag;
  const auto count = hn::Set(kTag, static_cast<float>(rows)), one = hn::Set(kTag, 1);
  for (size_t column = 0; column < kPanel; column += hn::Lanes(kTag)) {
    const auto at = [&](int64_t row)
                        PLANISH_INLINE { return hn::LoadU(kTag, panel + row * kPanel + column); };
    auto squares = hn::Zero(kTag), products = squares, faint = squares;
    for (int64_t row = 0; row < rows; row += kPairedUnit) {
      auto subtotal = hn::Zero(kTag);
      PLANISH_UNROLL for (int i = 0; i < kPairedUnit; ++i) subtotal =
          hn::MulAdd(at(row + i), at(row + i), subtotal);
      squares += subtotal;
    }
    for (int64_t row = 0; row < rows; row += pattern.period) {
      const int64_t second = row + pattern.subtracting;
      products += at(row) * at(row + 1) - (second < rows ? at(second) * at(second + 1) : hn::Zero(kTag));
    }
    const auto size = hn::Sqrt(squares / count), limit = size * hn::Set(kTag, kFaint);
    const auto gain = hn::IfThenElseZero(size > hn::Set(kTag, 0x1p-50F), one / size);
    for (int64_t row = 0; row < rows; ++row) {
      float* const sums = energies + row * kPairedUnit + column % kPairedUnit;
      const auto weight = at(row) * gain;
      hn::StoreU(hn::MulAdd(weight, weight, hn::LoadU(kTag, sums)), kTag, sums);
      faint += hn::IfThenElseZero(hn::Abs(at(row)) < limit, one);
    }
    const auto is_moderate = size < hn::Set(kTag, 0x1p40F);
    const auto if_moderate = hn::IfThenZeroElse(faint * hn::Set(kTag, 8) > count, size);
    hn::StoreU(hn::IfThenElse(is_moderate, if_moderate, hn::Set(kTag, kInfinity)), kTag, sizes + column);
    hn::StoreU(products, kTag, excess + column);
  }
}

GemmKernels make_table() {
  return {multiply,
          pack,
          transpose,
          dot_rows,
          sum_rows,
          survey_pairs,
          HWY_MAX(kPanel, kVectors * kLanes),
          kCanSkipZeros,
          kPairedTileColumns,
          kPairedTileRows};
}

}  // namespace
}  // namespace planish::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace planish::cpu {
PLANISH_EXPORT_KERNELS(GemmKernels, gemm_kernels)
}
#endif
