// A product that skips the zeros of its left-hand side, which after a ReLU are half of it or more.
//
// It takes one row at a time, and so loads a weight for every multiply-add. That keeps pace only from the
// nearest cache, so the weights are taken in blocks that fit there. Each sum has the dense kernel's terms in
// the dense kernel's order, and finite weights times zero add nothing: the results are the same. Its shapes
// are AVX2's; no other instruction set has one.
#if defined(PLANISH_SPARSE_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef PLANISH_SPARSE_INL
#undef PLANISH_SPARSE_INL
#else
#define PLANISH_SPARSE_INL
#endif

#include "backends/cpu/kernels/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace planish::cpu::HWY_NAMESPACE {

#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3

/// The part of a product that comes from some of its taps, or from some of one tap's depth.
class SparseSlice {
 public:
  SparseSlice(const Gemm& gemm, int64_t tap, int64_t taps, int64_t offset, int64_t depth)
      : gemm_(gemm),
        first_tap_(tap),
        offset_(offset),
        depth_(depth),
        blocks_per_tap_((depth + kBlock - 1) / kBlock),
        blocks_(taps * blocks_per_tap_),
        b_(gemm.b + (tap * gemm.depth + offset) * kPanel),
        panel_stride_(gemm.taps * gemm.depth * kPanel),
        is_first_(tap == 0 && offset == 0),
        is_last_(tap + taps == gemm.taps && offset + depth == gemm.depth),
        scratch_(*reinterpret_cast<Scratch*>(gemm.sparse_scratch)) {}

  /// Judges by a few rows.
  bool is_worthwhile() const {
    if (gemm_.n % kPanel != 0 || gemm_.n < 3 * kPanel || depth_ % kLanes != 0 || depth_ < kBlock / 2 ||
        blocks_ > kMostBlocks || gemm_.m < kLeastSparseRows) {
      return false;
    }
    int64_t nonzeros = 0, values = 0;
    for (int64_t sample = 0; sample < kSamples; ++sample) {
      const int64_t block = sample % blocks_;
      nonzeros += __builtin_popcountll(
          nonzeros_of(values_of(gemm_.m * (2 * sample + 1) / (2 * kSamples), block), length_of(block)));
      values += length_of(block);
    }
    return nonzeros * 100 < values * kDensestPercent;
  }

  void run() {
    const int64_t groups = (gemm_.m + kMostRows - 1) / kMostRows;
    for (int64_t group = 0; group < groups; ++group) {
      first_row_ = gemm_.m * group / groups;
      rows_ = gemm_.m * (group + 1) / groups - first_row_;
      for (int64_t block = 0; block < blocks_; ++block) {
        const int64_t length = length_of(block);
        const float* const* stretches =
            gemm_.stretches != nullptr ? gemm_.stretches + tap_of(block) * gemm_.m + first_row_ : nullptr;
        const int64_t start = start_of(block);
        for (int64_t row = 0; row < rows_; ++row) {
          const float* const values =
              (stretches != nullptr ? stretches[row] : gemm_.a + (first_row_ + row) * gemm_.a_stride) + start;
          scratch_.pieces[block][row] = {values, nonzeros_of(values, length)};
        }
      }
      for (int64_t column = 0; column < gemm_.n;) {
        // Four panels are the eight sums that keep the multipliers busy; a remainder joins the last four.
        const int64_t left = (gemm_.n - column) / kPanel;
        const int64_t panels = left <= kMostPanels ? left : 4;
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
  static constexpr int64_t kMostBlocks = 9, kMostPanels = 6, kMostRows = 128, kSamples = 8;
  /// The two kernels tie at about 75% on a core that is otherwise idle, and at 45% beside a busy hyperthread.
  static constexpr int64_t kDensestPercent = 55;

  struct Piece {
    const float* values;
    uint64_t nonzeros;
  };

  struct Scratch {
    /// The sums so far, between blocks.
    float carried[kMostRows * kMostPanels * kPanel];
    Piece pieces[kMostBlocks][kMostRows];
  };
  static_assert(sizeof(Scratch) <= kSparseScratchBytes);

  HWY_INLINE int64_t tap_of(int64_t block) const { return first_tap_ + block / blocks_per_tap_; }
  HWY_INLINE int64_t start_of(int64_t block) const { return offset_ + block % blocks_per_tap_ * kBlock; }
  HWY_INLINE int64_t length_of(int64_t block) const {
    return HWY_MIN(kBlock, offset_ + depth_ - start_of(block));
  }
  HWY_INLINE const float* values_of(int64_t row, int64_t block) const {
    return (gemm_.stretches != nullptr ? gemm_.stretches[tap_of(block) * gemm_.m + row]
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

  template <int kPanels>
  void run_columns(int64_t column) {
    constexpr int kWidth = kPanels * kPanel / kLanes;
    HWY_ALIGN static constexpr float kZeros[kMostPanels * kPanel] = {};
    const float* b = b_ + column / kPanel * panel_stride_;
    const int64_t panel_stride = panel_stride_, c_stride = gemm_.c_stride, rows = rows_;
    const int64_t share = (kBlock + rows - 1) / rows * kPanel;
    const float* const bias = is_first_ && gemm_.bias != nullptr ? gemm_.bias + column : kZeros;
    float* const c = gemm_.c + first_row_ * c_stride + column;
    const float* const addend = !is_first_                  ? c
                                : gemm_.residual != nullptr ? gemm_.residual + (c - gemm_.c)
                                                            : nullptr;
    const Clamp clamp = is_last_ ? gemm_.clamp : Clamp();
    for (int64_t block = 0; block < blocks_; ++block) {
      const bool starts = block == 0, ends = block + 1 == blocks_;
      const float* const next_b = b + length_of(block) * kPanel;
      const float* ahead = ends ? b_ + (column / kPanel + kPanels) * panel_stride : next_b;
      const float* const ahead_end = gemm_.b_is_cached ? ahead : ahead + kBlock * kPanel;
      const float* panels[kPanels];
      PLANISH_UNROLL for (int p = 0; p < kPanels; ++p) {
        panels[p] = b + p * panel_stride;
        // Or the compiler adds up each address anew in the loop.
        asm("" : "+r"(panels[p]));
      }
      for (int64_t row = 0; row < rows; ++row) {
        for (const float* const end = HWY_MIN(ahead + share, ahead_end); ahead < end; ahead += kPanel) {
          PLANISH_UNROLL for (int p = 0; p < kPanels; ++p) __builtin_prefetch(ahead + p * panel_stride, 0, 2);
        }
        float* const carried = scratch_.carried + row * kPanels * kPanel;
        const float* const from = starts ? bias : carried;
        Vec sums[kWidth];
        PLANISH_UNROLL for (int v = 0; v < kWidth; ++v) sums[v] = load(from + v * kLanes);
        if (ends) {
          PLANISH_UNROLL for (int p = 0; p < kPanels; ++p) claim_line(c + row * c_stride + p * kPanel);
        }
        const auto [values, nonzeros] = scratch_.pieces[block][row];
        if (row + 1 < rows) {
          PLANISH_UNROLL for (int i = 0; i < kBlock; i += kPanel)
              __builtin_prefetch(scratch_.pieces[block][row + 1].values + i);
        }
        for (uint64_t left = nonzeros; left != 0; left &= left - 1) {
          const uint64_t k = _tzcnt_u64(left);
          const Vec a = splat(values[k]);
          PLANISH_UNROLL for (int v = 0; v < kWidth; ++v) {
            sums[v] = fma(a, load(panels[v * kLanes / kPanel] + k * kPanel + v * kLanes % kPanel), sums[v]);
          }
        }
        if (ends) {
          PLANISH_UNROLL for (int v = 0; v < kWidth; ++v) {
            sums[v] += load((addend != nullptr ? addend + row * c_stride : kZeros) + v * kLanes);
            sums[v] = clamped(sums[v], splat(clamp.low), splat(clamp.high));
          }
        }
        float* const to = ends ? c + row * c_stride : carried;
        PLANISH_UNROLL for (int v = 0; v < kWidth; ++v) store(sums[v], to + v * kLanes);
      }
      b = next_b;
    }
  }

  const Gemm& gemm_;
  int64_t first_tap_, offset_, depth_, blocks_per_tap_, blocks_;
  const float* b_;
  int64_t panel_stride_;
  bool is_first_, is_last_;
  int64_t first_row_ = 0, rows_ = 0;
  Scratch& scratch_;
};

HWY_NOINLINE inline bool multiply_if_sparse(const Gemm& gemm, int64_t tap, int64_t taps, int64_t offset,
                                            int64_t depth) {
  SparseSlice slice(gemm, tap, taps, offset, depth);
  if (!slice.is_worthwhile()) return false;
  slice.run();
  return true;
}

#else

inline bool multiply_if_sparse(const Gemm& /*gemm*/, int64_t /*tap*/, int64_t /*taps*/, int64_t /*offset*/,
                               int64_t /*depth*/) {
  return false;
}

#endif

}  // namespace planish::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
