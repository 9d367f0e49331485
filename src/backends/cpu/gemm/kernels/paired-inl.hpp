// A GEMM that passes the FMA peak on cores whose adders are separate from their multipliers, as AMD's are. By
// Winograd's identity for inner products, two additions and one multiplication give two products:
//
//   (a0 + b1) * (b0 + a1) = a0 * b0 + a1 * b1 + a0 * a1 + b0 * b1
//   (a0 - b1) * (b0 - a1) = a0 * b0 + a1 * b1 - a0 * a1 - b0 * b1
//
// The last two terms, the excess, depend on the row alone and on the column alone, and are subtracted at the
// end. The two forms take turns, so that the excess of positive data does not pile up. Some steps stay plain,
// as the `PairPattern` says, so that the adders have no more work than the multipliers. Only x86 has this
// kernel.
#if defined(PLANISH_PAIRED_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef PLANISH_PAIRED_INL
#undef PLANISH_PAIRED_INL
#else
#define PLANISH_PAIRED_INL
#endif

#include <bit>
#include <cmath>
#include <utility>

#include "backends/cpu/gemm/kernels/paired_tiles-inl.hpp"
#include "backends/cpu/gemm/kernels/sparse-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace planish::cpu::HWY_NAMESPACE {

// Pairs gain only when they are written in assembly.
#if defined(PLANISH_X86) && PLANISH_GNU_EXTENSIONS

/// One slice of the depth. Each row is paired or not by its own values alone, so its result does not depend
/// on the rows beside it.
class PairedSlice {
 public:
  PairedSlice(const Gemm& gemm, const DepthSlice& slice, const float* next_b)
      : gemm_(gemm),
        slice_(slice),
        depth_(slice.taps * slice.depth),
        b_(gemm.b + slice.start(gemm) * kPanel),
        next_b_(next_b != nullptr ? next_b : b_),
        list_(*reinterpret_cast<List*>(gemm.pairing.scratch + slice.index * gemm.pairing.slice_stride)),
        packed_(reinterpret_cast<float*>(&list_) + kPairedListBytes / sizeof(float)) {}

  void run() {
    if (!gemm_.pairing.is_packed) sort_rows();
    run_tiles(0, list_.paired_count, true);
    const RowList plain{list_.plain, list_.plain_count};
    if (plain.count == 0 || (gemm_.sparse_scratch != nullptr && multiply_if_sparse(gemm_, slice_, plain)))
      return;
    // These get the very sums that the plain kernel makes.
    const int64_t first = whole_tiles(list_.paired_count);
    if (!std::exchange(list_.is_plain_packed, true)) pack_plain(plain, first);
    run_tiles(first, plain.count, false);
  }

 private:
  struct List {
    /// The paired rows, and from the next whole tile on the others.
    PairedRow rows[kMaxPairedRows + kPairedRows];
    int32_t plain[kMaxPairedRows];
    int64_t paired_count, plain_count;
    bool is_plain_packed;
  };
  static_assert(sizeof(List) <= kPairedListBytes && kPairedRows <= kMaxPairedTileRows);

  static constexpr auto kSigns = [] {
    std::array<float, kPairedRowFloats> signs{};
    for (int64_t k = 0; k < kPairedRowFloats; ++k) signs[k] = kPattern.sign_at(k);
    return signs;
  }();
  /// Whether every vector has the same signs, which can then be applied once.
  static constexpr bool kSignsRepeat = kLanes % kPattern.period == 0;

  HWY_INLINE const float* values_of(int64_t row, int64_t tap) const {
    return slice_.offset + (gemm_.indirection != nullptr
                                ? gemm_.indirection[(slice_.tap + tap) * gemm_.m + row]
                                : gemm_.a + row * gemm_.a_stride);
  }

  /// Calls `visit(values, k, io, sums)` with each vector of a row, and with two sums by turns.
  template <class Sums, class Visit>
  HWY_INLINE void for_each_part(int64_t row, Sums (&sums)[2], Visit visit) const {
    const int64_t depth = slice_.depth;
    for (int64_t tap = 0; tap < slice_.taps; ++tap) {
      const float* const values = values_of(row, tap);
      const auto take = [&](int64_t i, auto io, Sums& own)
                            PLANISH_INLINE { visit(io.load(values + i), tap * depth + i, io, own); };
      int64_t i = 0;
      for (; i + 2 * kLanes <= depth; i += 2 * kLanes)
        take(i, Whole(), sums[0]), take(i + kLanes, Whole(), sums[1]);
      if (i + kLanes <= depth) take(i, Whole(), sums[0]), i += kLanes;
      if (kLanes > kPairedUnit && i < depth) take(i, Part{kPairedUnit}, sums[1]);
    }
  }

  HWY_INLINE float* packed_row(int64_t place) const {
    return packed_ + place / kPairedRows * packed_tile_floats(depth_) +
           place % kPairedRows * kPackedRowStride;
  }

  /// Judges by the first values, so that a row for the sparse kernel costs little here.
  HWY_INLINE bool has_many_zeros(int64_t row) const {
    constexpr int64_t kSample = 64, kDensestPercent = 60;
    const float* const values = values_of(row, 0);
    const int64_t length = HWY_MIN(kSample, slice_.depth);
    size_t zeros = 0;
    for_each_vector(length, [&](int64_t i, auto io) PLANISH_INLINE {
      zeros += hn::CountTrue(Floats(), io.load(values + i, 1) == splat(0));
    });
    return (length - static_cast<int64_t>(zeros)) * 100 < length * kDensestPercent;
  }

  /// The rounding errors of a pair go by the length of the whole row, and not by its products with the
  /// weights. So this turns down a row whose length comes from a few values, or from those with small
  /// weights; and one of zeros, or that is not finite.
  HWY_INLINE bool pack_scaled(int64_t row, int64_t place) {
    if (gemm_.sparse_scratch != nullptr && has_many_zeros(row)) return false;
    struct Sums {
      HWY_INLINE Sums() : first(splat(0)), second(first) {}

      Vec first, second;
    };
    Sums squares[2];
    const float* const energies = gemm_.pairing.energies + slice_.start(gemm_);
    for_each_part(row, squares, [&](Vec values, int64_t k, auto io, Sums& sums) PLANISH_INLINE {
      const Vec square = values * values;
      sums.first += square;
      sums.second = fma(square, io.load(energies + k), sums.second);
    });
    const float energy = sum_lanes(squares[0].first + squares[1].first);
    if (!(energy > 0x1p-60F && energy < 0x1p60F) ||
        8 * sum_lanes(squares[0].second + squares[1].second) < energy)
      return false;

    // A power of two, so that scaling rounds nothing.
    const float size = gemm_.pairing.typical_weight;
    const float ratio = size * std::sqrt(2 * static_cast<float>(depth_) / energy);
    const auto factor = std::bit_cast<float>(std::bit_cast<uint32_t>(ratio) & 0x7F800000U);
    const Vec factors = splat(factor), faint = splat(size * kFaint);
    float* const out = packed_row(place);
    Sums found[2];
    for_each_part(row, found, [&](Vec values, int64_t k, auto io, Sums& sums) PLANISH_INLINE {
      const Vec scaled = values * factors;
      io.store(scaled, out + k * kPackedStepStride);
      const Vec neighbours = hn::Shuffle2301(scaled);
      sums.first = fma(scaled, kSignsRepeat ? neighbours : neighbours * load(&kSigns[k]), sums.first);
      sums.second += hn::IfThenElseZero(hn::Abs(scaled) > faint, splat(1));
    });
    if (4 * sum_lanes(found[0].second + found[1].second) < static_cast<float>(depth_)) return false;
    const Vec excess = found[0].first + found[1].first;
    list_.rows[place] = {row * gemm_.c_stride, 1 / factor,
                         sum_lanes(kSignsRepeat ? excess * load(kSigns.data()) : excess)};
    return true;
  }

  static int64_t whole_tiles(int64_t rows) { return (rows + kPairedRows - 1) / kPairedRows * kPairedRows; }

  void clear_rest_of_tile(int64_t end) const {
    for (int64_t place = end; place < whole_tiles(end); ++place) {
      for (int64_t k = 0; k < depth_; k += kLanes) store(splat(0), packed_row(place) + k * kPackedStepStride);
    }
  }

  void sort_rows() {
    int64_t paired = 0, plain = 0;
    for (int32_t row = 0; row < gemm_.m; ++row) {
      if (gemm_.is_live != nullptr && !gemm_.is_live[row]) continue;
      if (pack_scaled(row, paired)) {
        ++paired;
      } else {
        list_.plain[plain++] = row;
      }
    }
    clear_rest_of_tile(paired);
    list_.paired_count = paired, list_.plain_count = plain, list_.is_plain_packed = false;
  }

  void pack_plain(RowList rows, int64_t first) {
    for (int64_t i = 0; i < rows.count; ++i) {
      float* places[2] = {packed_row(first + i), packed_row(first + i)};
      for_each_part(rows[i], places, [&](Vec values, int64_t k, auto io, float* out) PLANISH_INLINE {
        io.store(values, out + k * kPackedStepStride);
      });
      list_.rows[first + i] = {rows[i] * gemm_.c_stride, 1, 0};
    }
    clear_rest_of_tile(first + rows.count);
  }

  void run_tiles(int64_t place, int64_t count, bool are_scaled) const {
    if (count == 0) return;
    const int64_t tiles = whole_tiles(count) / kPairedRows;
    const bool is_first = slice_.start(gemm_) == 0;
    const float* const addend = is_first ? gemm_.residual : gemm_.c;
    const float* const excess = gemm_.pairing.excess + slice_.index * gemm_.pairing.columns;
    PairedColumn column{.a = packed_row(place),
                        .rows = list_.rows + place,
                        .count = count,
                        .depth = depth_,
                        .panel_stride = gemm_.taps * gemm_.depth * kPanel,
                        .clamp = slice_.is_last(gemm_) ? gemm_.clamp : Clamp()};
    // The tiles fetch the next panel; or if that is in cache, the next rows.
    const bool fetches_rows = gemm_.b_is_cached && gemm_.indirection == nullptr;
    const int64_t lines = fetches_rows ? count * gemm_.a_stride * kPairedColumns / gemm_.n : depth_ * kPanel;
    column.ahead_step =
        (lines * int64_t{sizeof(float)} * kPattern.period + tiles * depth_ - 1) / (tiles * depth_);
    for (int64_t first = 0; first < gemm_.n; first += kPairedColumns) {
      const int64_t width = HWY_MIN(kPairedColumns, gemm_.n - first);
      column.b = b_ + first / kPanel * column.panel_stride;
      column.excess = excess + first;
      column.bias = is_first && gemm_.bias != nullptr ? gemm_.bias + first : nullptr;
      column.addend = addend != nullptr ? addend + first : nullptr;
      column.c = gemm_.c + first;
      column.ahead = fetches_rows ? gemm_.a + gemm_.m * gemm_.a_stride + first / kPairedColumns * lines
                     : first + width < gemm_.n ? column.b + width / kPanel * column.panel_stride
                                               : next_b_;
      bool pairs = are_scaled;
      for (int64_t i = 0; i < width; i += kPanel) pairs = pairs && !std::isnan(excess[first + i]);
      if (!pairs) {
        multiply_paired_panels<Steps::plain>(column, width);
      } else if (HWY_TARGET == HWY_AVX3 && gemm_.pairing.from_registers) {
        multiply_paired_panels<Steps::pairs_from_registers>(column, width);
      } else {
        multiply_paired_panels<Steps::pairs>(column, width);
      }
    }
  }

  const Gemm& gemm_;
  DepthSlice slice_;
  int64_t depth_;
  const float *b_, *next_b_;
  List& list_;
  float* packed_;
};

HWY_NOINLINE inline void multiply_in_pairs(const Gemm& gemm, const DepthSlice& slice, const float* next_b) {
  PairedSlice(gemm, slice, next_b).run();
}

inline constexpr int64_t kPairedTileColumns = kPairedColumns, kPairedTileRows = kPairedRows;

#else

inline void multiply_in_pairs(const Gemm& /*gemm*/, const DepthSlice& /*slice*/, const float* /*next_b*/) {}

inline constexpr int64_t kPairedTileColumns = 0, kPairedTileRows = 0;

#endif

}  // namespace planish::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
