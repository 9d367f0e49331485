// The float32 GEMM, and the packing of its operands.
#pragma once

#include <algorithm>

#include "backends/cpu/simd/layout.hpp"

namespace planish::cpu {

/// Skipping zeros works on this many columns at a time.
inline constexpr int64_t kSparseColumns = 4 * kPanel;
inline constexpr int64_t kMinSparseRows = 8;
inline constexpr int64_t kSparseScratchBytes = 68 << 10;

/// Which steps of the depth are multiplied in pairs. In each period, steps 0 and 1 are a pair that adds, and
/// two later ones a pair that subtracts. The others stay plain.
struct PairPattern {
  /// Of the product of steps `k` and `k + 1` in the excess.
  constexpr float sign_at(int64_t k) const {
    return k % period == 0 ? 1 : k % period == subtracting ? -1 : 0;
  }

  int64_t period = 0;
  int64_t subtracting = 0;
  /// Each row is scaled and packed first, which a narrower layer does not repay.
  int64_t min_columns = 0;
};

/// With 16 registers the loads are the limit, so only half of the steps are paired.
inline constexpr PairPattern kAvx2Pairs{8, 4, 256};
/// Four multiplications and four additions for six steps keep all four units of a Zen 4 busy.
inline constexpr PairPattern kAvx512Pairs{6, 2, 96};

/// A paired depth is a multiple of this.
inline constexpr int64_t kPairedUnit = 8;
inline constexpr int64_t kMaxPairedRows = 288;
inline constexpr int64_t kMaxPairedTileRows = 8;
/// Room for a packed row. The extra cache line keeps the rows of a tile out of each other's sets.
inline constexpr int64_t kPairedRowFloats = kDepthBlock + kPanel;
/// The scratch memory of a slice is a list of this size, and then the packed rows with this many to spare.
inline constexpr int64_t kPairedListBytes = 6 << 10, kSparePairedRows = 2 * kMaxPairedTileRows;
/// A weight or a value that is this much smaller than the root mean square of its fellows counts as absent.
inline constexpr float kFaint = 1.0F / 64;

/// What lets a GEMM multiply in pairs: see paired-inl.hpp. `m` is then at most `kMaxPairedRows`, `n` a
/// multiple of `kPanel`, and `depth` of `kPairedUnit`.
struct Pairing {
  /// The size to which rows are scaled.
  float typical_weight = 0;
  /// For each step of the depth, the mean square of its weights, if that of each column is 1.
  const float* energies = nullptr;
  /// [slices, columns]. A panel that starts with NaN is multiplied the plain way.
  const float* excess = nullptr;
  int64_t columns = 0;
  /// Null to pair nothing.
  std::byte* scratch = nullptr;
  /// From one slice's scratch memory to the next's. With 0 they take turns in the same.
  int64_t slice_stride = 0;
  /// Whether that still holds these rows, from a GEMM of other columns.
  bool is_packed = false;
  /// With AVX-512, whether a value is loaded once for all its uses.
  bool from_registers = false;
};

/// c = clamp(a * b + bias + residual). Each sum runs in the same order whatever `m` and `n` are.
struct Gemm {
  int64_t m = 0;
  int64_t n = 0;
  /// A row of `a` is `taps` runs of `depth` values.
  int64_t depth = 0;
  int64_t taps = 1;
  const float* a = nullptr;
  int64_t a_stride = 0;
  /// In place of `a`: where each run starts, as `[tap * m + row]`.
  const float* const* indirection = nullptr;
  /// Packed.
  const float* b = nullptr;
  /// Padded to whole panels; may be null.
  const float* bias = nullptr;
  float* c = nullptr;
  int64_t c_stride = 0;
  /// Laid out as `c`, which it may be; may be null.
  const float* residual = nullptr;
  Clamp clamp{};
  /// Whether `b` is small and used again and again. Otherwise it is read once, ahead of need, and so is the
  /// start of `next_b`.
  bool b_is_cached = false;
  const float* next_b = nullptr;
  /// Whether `c` may be in no cache, or another core's.
  bool c_is_far = false;
  /// `kSparseScratchBytes` with which to skip the zeros of `a`, where it has many; `b` must then be finite.
  std::byte* sparse_scratch = nullptr;
  Pairing pairing{};
  /// With pairing, it may say for each row whether to compute it.
  const bool* is_live = nullptr;
  /// Each slice is summed from zero, so shallower ones round less. Pairing needs the default.
  int64_t max_slice_depth = kDepthBlock;

  /// Some of the rows of a GEMM that has no indirection.
  Gemm rows(int64_t first, int64_t count) const {
    Gemm part = *this;
    part.m = count;
    part.a += first * a_stride;
    part.c += first * c_stride;
    if (residual != nullptr) part.residual += first * c_stride;
    return part;
  }
};

/// For one slice of the depth: the first adds the bias, and the last clamps.
inline Gemm slice_of(const Gemm& whole, bool is_first, bool is_last) {
  Gemm slice = whole;
  if (!is_last) slice.clamp = {};
  if (is_first) return slice;
  slice.bias = nullptr;
  slice.residual = whole.c;
  slice.c_is_far = false;
  return slice;
}

/// The part of a GEMM that is multiplied at once: some of its taps, or some of one tap's depth.
struct DepthSlice {
  /// Among the rows of `b`.
  int64_t start(const Gemm& gemm) const { return tap * gemm.depth + offset; }
  bool is_last(const Gemm& gemm) const { return tap + taps == gemm.taps && offset + depth == gemm.depth; }

  int64_t index, tap, taps, offset, depth;
};

/// Walks over slices of nearly equal depth. There is at least one.
class DepthSlices {
 public:
  DepthSlices(int64_t taps, int64_t depth, int64_t max_depth = kDepthBlock)
      : taps_(taps),
        depth_(depth),
        depth_block_(even_block(depth, max_depth, kPairedUnit)),
        tap_block_(taps == 1
                       ? 1
                       : even_block(taps, std::max<int64_t>(1, max_depth / std::max<int64_t>(1, depth)), 1)) {
  }

  bool is_done() const { return tap_ >= taps_; }
  DepthSlice next() {
    const DepthSlice slice{index_++, tap_, std::min(tap_block_, taps_ - tap_), offset_,
                           std::min(depth_block_, depth_ - offset_)};
    offset_ += depth_block_;
    if (offset_ >= depth_) offset_ = 0, tap_ += tap_block_;
    return slice;
  }

 private:
  static int64_t even_block(int64_t count, int64_t most, int64_t unit) {
    if (count <= most) return count;
    const int64_t units = (count + most - 1) / most * unit;
    return (count + units - 1) / units * unit;
  }

  int64_t taps_, depth_, depth_block_, tap_block_;
  int64_t index_ = 0, tap_ = 0, offset_ = 0;
};

struct GemmKernels {
  void (*multiply)(const Gemm&);
  /// Packs `b[row * row_stride + column * column_stride]`.
  void (*pack)(const float* b, int64_t rows, int64_t columns, int64_t row_stride, int64_t column_stride,
               float* packed);
  /// to[column * to_stride + row] = from[row * from_stride + column].
  void (*transpose)(const float* from, int64_t from_stride, int64_t rows, int64_t columns, float* to,
                    int64_t to_stride);
  /// out[row] = the dot product of `x` and that row of `rows`.
  void (*dot_rows)(const float* x, const float* rows, int64_t stride, int64_t count, int64_t length,
                   float* out);
  /// out = the sum of the rows, each times its weight, or times one if there are no weights.
  void (*sum_rows)(const float* weights, const float* rows, int64_t stride, int64_t count, int64_t length,
                   float* out);
  /// For some rows of a panel, gives each column's root mean square and its `Pairing::excess`. The first is 0
  /// if over an eighth of the column is faint. Adds each row's `energies` to `kPairedUnit` partial sums.
  void (*survey_pairs)(PairPattern, const float* panel, int64_t rows, float* sizes, float* excess,
                       float* energies);
  /// Columns of a register tile; a multiple of `kPanel`.
  int64_t tile_columns;
  /// Whether `multiply` makes use of `sparse_scratch`.
  bool can_skip_zeros;
  /// 0 if `multiply` cannot pair.
  int64_t paired_tile_columns;
  int64_t paired_tile_rows;
};

const GemmKernels& gemm_kernels();

}  // namespace planish::cpu
