// A GEMM that skips the zeros of its left-hand side, which after a ReLU are half of it or more.  It takes one
// row at a time, and so loads a weight for every multiply-add. That keeps pace only from the first-level
// cache, so the weights are taken in blocks that fit there. Each sum has the dense kernel's terms in the
// dense kernel's order, and finite weights times zero add nothing: the results are the same. Only x86 has
// one.
#if defined(PLANISH_SPARSE_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef PLANISH_SPARSE_INL
#undef PLANISH_SPARSE_INL
#else
#define PLANISH_SPARSE_INL
#endif

#include "backends/cpu/gemm/kernels/fp32.hpp"
#include "backends/cpu/simd/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace planish::cpu::HWY_NAMESPACE {

/// Some rows of a GEMM, by their numbers; or without a list, the first.
struct RowList {
  HWY_INLINE int64_t operator[](int64_t i) const { return numbers != nullptr ? numbers[i] : i; }

  const int32_t* numbers;
  int64_t count;
};

#ifdef PLANISH_X86

HWY_INLINE int popcount(uint64_t bits) {
  return static_cast<int>(hwy::PopCount(bits));
}

inline constexpr bool kCanSkipZeros = true;

class SparseSlice {
 public:
  SparseSlice(const Gemm& gemm, const DepthSlice& slice, RowList list)
      : gemm_(gemm),
        list_(list),
        first_tap_(slice.tap),
        offset_(slice.offset),
        depth_(slice.depth),
        blocks_per_tap_((slice.depth + kBlock - 1) / kBlock),
        blocks_(slice.taps * blocks_per_tap_),
        b_(gemm.b + slice.start(gemm) * kPanel),
        panel_stride_(gemm.taps * gemm.depth * kPanel),
        is_first_(slice.index == 0),
        is_last_(slice.is_last(gemm)),
        scratch_(*reinterpret_cast<Scratch*>(gemm.sparse_scratch)) {}

  /// Judges by a few rows.
  bool is_worthwhile() const {
    if (gemm_.n % kPanel != 0 || gemm_.n < 3 * kPanel || depth_ % kLanes != 0 || depth_ < kBlock / 2 ||
        blocks_ > kMaxBlocks || list_.count < kMinSparseRows) {
      return false;
    }
    int64_t nonzeros = 0, values = 0;
    for (int64_t sample = 0; sample < kSamples; ++sample) {
      const int64_t block = sample % blocks_;
      nonzeros += popcount(nonzeros_of(
          values_of(list_[list_.count * (2 * sample + 1) / (2 * kSamples)], block), length_of(block)));
      values += length_of(block);
    }
    return nonzeros * 100 < values * kDensestPercent;
  }

  void run() {
    const int64_t groups = (list_.count + kMaxRows - 1) / kMaxRows;
    for (int64_t group = 0; group < groups; ++group) {
      first_row_ = list_.count * group / groups;
      rows_ = list_.count * (group + 1) / groups - first_row_;
      for (int64_t row = 0; row < rows_; ++row)
        scratch_.positions[row] = list_[first_row_ + row] * gemm_.c_stride;
      for (int64_t block = 0; block < blocks_; ++block) {
        const int64_t length = length_of(block);
        const float* const* indirection =
            gemm_.indirection != nullptr ? gemm_.indirection + tap_of(block) * gemm_.m : nullptr;
        const int64_t start = start_of(block);
        for (int64_t row = 0; row < rows_; ++row) {
          const int64_t number = list_[first_row_ + row];
          const float* const values =
              (indirection != nullptr ? indirection[number] : gemm_.a + number * gemm_.a_stride) + start;
          scratch_.pieces[block][row] = {values, nonzeros_of(values, length)};
        }
        for (int64_t row = rows_; row < rows_ + kRowsAtOnce; ++row) scratch_.pieces[block][row] = {b_, 0};
      }
      for (int64_t column = 0; column < gemm_.n;) {
        // Four panels are the eight sums that keep the multipliers busy; a remainder joins the last four.
        const int64_t left = (gemm_.n - column) / kPanel;
        const int64_t panels = left <= kMaxPanels ? left : 4;
        constexpr std::array kKernels{&SparseSlice::run_columns<3>, &SparseSlice::run_columns<4>,
                                      &SparseSlice::run_columns<5>, &SparseSlice::run_columns<6>};
        (this->*kKernels[panels - 3])(column);
        column += panels * kPanel;
      }
    }
  }

 private:
  /// One bit of a word for each value.
  static constexpr int64_t kBlock = 64;
  static constexpr int64_t kMaxBlocks = 9, kMaxPanels = 6, kMaxRows = 128, kSamples = 8;
  /// The two kernels tie at about 75% on a core that is otherwise idle, and at 45% beside a busy hyperthread.
  static constexpr int64_t kDensestPercent = 55;

  /// Eight sums under way keep two multipliers busy, and four panels are only four of AVX-512's vectors.
  static constexpr int kRowsAtOnce = kLanes == kPanel ? 2 : 1;
  HWY_ALIGN static constexpr float kNothing[kMaxPanels * kPanel] = {};

  struct Piece {
    const float* values;
    uint64_t nonzeros;
  };

  struct Scratch {
    /// The sums so far, between blocks.
    float carried[kMaxRows * kMaxPanels * kPanel];
    /// Of each row, in `c`.
    int64_t positions[kMaxRows];
    /// With room for looking ahead.
    Piece pieces[kMaxBlocks][kMaxRows + kRowsAtOnce];
  };
  static_assert(sizeof(Scratch) <= kSparseScratchBytes);

  HWY_INLINE int64_t tap_of(int64_t block) const { return first_tap_ + block / blocks_per_tap_; }
  HWY_INLINE int64_t start_of(int64_t block) const { return offset_ + block % blocks_per_tap_ * kBlock; }
  HWY_INLINE int64_t length_of(int64_t block) const {
    return HWY_MIN(kBlock, offset_ + depth_ - start_of(block));
  }
  HWY_INLINE const float* values_of(int64_t row, int64_t block) const {
    return (gemm_.indirection != nullptr ? gemm_.indirection[tap_of(block) * gemm_.m + row]
                                         : gemm_.a + row * gemm_.a_stride) +
           start_of(block);
  }

  /// NaN counts as one.
  static HWY_INLINE uint64_t nonzeros_of(const float* values, int64_t length) {
    uint64_t bits = 0;
    for (int64_t i = length - kLanes; i >= 0; i -= kLanes) {
#if HWY_TARGET == HWY_AVX2
      const auto differs = _mm256_movemask_ps(_mm256_cmp_ps(load(values + i).raw, splat(0).raw, _CMP_NEQ_UQ));
#else
      const auto differs = _mm512_cmp_ps_mask(load(values + i).raw, splat(0).raw, _CMP_NEQ_UQ);
#endif
      bits = bits << kLanes | static_cast<uint64_t>(differs);
    }
    return bits;
  }

  /// One block of the depth, for some of the columns.
  template <int kPanels>
  struct Pass {
    const float* panels[kPanels];
    const Piece* pieces;
    /// Whether the sums start from what is carried, as they do after the first block.
    bool resumes;
    float* carried;
    /// Null until the last block.
    float* c;
    const float* bias;
    const float* addend;
    const int64_t* positions;
    Clamp clamp;
    /// From a row's values to those that take its place in the next group, which are fetched meanwhile; or 0.
    int64_t next_group;
  };

  template <int kRows, int kPanels>
  static HWY_INLINE void run_rows(const Pass<kPanels>& pass, int64_t row) {
    constexpr int kWidth = kPanels * kPanel / kLanes;
    Vec sums[kRows][kWidth];
    Piece left[kRows];
    PLANISH_UNROLL for (int r = 0; r < kRows; ++r) {
      const float* const from = pass.resumes ? pass.carried + (row + r) * kPanels * kPanel : kNothing;
      PLANISH_UNROLL for (int v = 0; v < kWidth; ++v) sums[r][v] = load(from + v * kLanes);
      if (pass.c != nullptr) {
        PLANISH_UNROLL for (int p = 0; p < kPanels; ++p)
            prefetch_for_write(pass.c + pass.positions[row + r] + p * kPanel);
      }
      left[r] = pass.pieces[row + r];
      if (pass.next_group != 0) {
        PLANISH_UNROLL for (int i = 0; i < kBlock; i += kPanel)
            prefetch_to_l2(left[r].values + pass.next_group + i);
      }
      PLANISH_UNROLL for (int i = 0; i < kBlock; i += kPanel)
          prefetch(pass.pieces[row + kRows + r].values + i);
    }
    const auto add_term = [&](int r) PLANISH_INLINE {
      const uint64_t k = _tzcnt_u64(left[r].nonzeros);
      left[r].nonzeros &= left[r].nonzeros - 1;
      const Vec a = splat(left[r].values[k]);
      PLANISH_UNROLL for (int v = 0; v < kWidth; ++v) {
        const float* const weights = pass.panels[v * kLanes / kPanel] + k * kPanel + v * kLanes % kPanel;
        sums[r][v] = fma(a, load(weights), sums[r][v]);
      }
    };
    if constexpr (kRows == 2) {
      for (auto turns = HWY_MIN(popcount(left[0].nonzeros), popcount(left[1].nonzeros)); turns > 0; --turns) {
        add_term(0);
        add_term(1);
      }
    }
    PLANISH_UNROLL for (int r = 0; r < kRows; ++r) {
      while (left[r].nonzeros != 0) add_term(r);
    }
    PLANISH_UNROLL for (int r = 0; r < kRows; ++r) {
      const int64_t position = pass.positions[row + r];
      if (pass.c != nullptr) {
        const float* const addend = pass.addend != nullptr ? pass.addend + position : kNothing;
        PLANISH_UNROLL for (int v = 0; v < kWidth; ++v) {
          const Vec sum = sums[r][v] + load(pass.bias + v * kLanes) + load(addend + v * kLanes);
          sums[r][v] = clamped(sum, splat(pass.clamp.low), splat(pass.clamp.high));
        }
      }
      float* const to = pass.c != nullptr ? pass.c + position : pass.carried + (row + r) * kPanels * kPanel;
      PLANISH_UNROLL for (int v = 0; v < kWidth; ++v) store(sums[r][v], to + v * kLanes);
    }
  }

  template <int kPanels>
  void run_columns(int64_t column) {
    const float* b = b_ + column / kPanel * panel_stride_;
    const int64_t panel_stride = panel_stride_, rows = rows_;
    const int64_t share = (kBlock * kRowsAtOnce + rows - 1) / rows * kPanel;
    const float* const addend = is_first_ ? gemm_.residual : gemm_.c;
    Pass<kPanels> pass{.carried = scratch_.carried,
                       .bias = is_first_ && gemm_.bias != nullptr ? gemm_.bias + column : kNothing,
                       .addend = addend != nullptr ? addend + column : nullptr,
                       .positions = scratch_.positions,
                       .clamp = is_last_ ? gemm_.clamp : Clamp(),
                       .next_group = gemm_.b_is_cached && column == 0 ? rows * gemm_.a_stride : 0};
    for (int64_t block = 0; block < blocks_; ++block, pass.resumes = true) {
      const bool ends = block + 1 == blocks_;
      const float* const next_b = b + length_of(block) * kPanel;
      const float* ahead = ends ? b_ + (column / kPanel + kPanels) * panel_stride : next_b;
      const float* const ahead_end = gemm_.b_is_cached ? ahead : ahead + kBlock * kPanel;
      PLANISH_UNROLL for (int p = 0; p < kPanels; ++p) pass.panels[p] = opaque(b + p * panel_stride);
      pass.pieces = scratch_.pieces[block];
      if (ends) pass.c = gemm_.c + column;
      int64_t row = 0;
      for (; row + kRowsAtOnce <= rows; row += kRowsAtOnce) {
        for (const float* const end = HWY_MIN(ahead + share, ahead_end); ahead < end; ahead += kPanel) {
          PLANISH_UNROLL for (int p = 0; p < kPanels; ++p) prefetch_to_l2(ahead + p * panel_stride);
        }
        run_rows<kRowsAtOnce>(pass, row);
      }
      if (kRowsAtOnce > 1 && row < rows) run_rows<1>(pass, row);
      b = next_b;
    }
  }

  const Gemm& gemm_;
  RowList list_;
  int64_t first_tap_, offset_, depth_, blocks_per_tap_, blocks_;
  const float* b_;
  int64_t panel_stride_;
  bool is_first_, is_last_;
  int64_t first_row_ = 0, rows_ = 0;
  Scratch& scratch_;
};

HWY_NOINLINE inline bool multiply_if_sparse(const Gemm& gemm, const DepthSlice& part, RowList rows) {
  SparseSlice slice(gemm, part, rows);
  if (!slice.is_worthwhile()) return false;
  slice.run();
  return true;
}

#else

inline constexpr bool kCanSkipZeros = false;

inline bool multiply_if_sparse(const Gemm& /*gemm*/, const DepthSlice& /*part*/, RowList /*rows*/) {
  return false;
}

#endif

}  // namespace planish::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
