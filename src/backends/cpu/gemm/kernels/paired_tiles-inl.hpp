// The register tiles of the paired GEMM: see paired-inl.hpp.
#if defined(PLANISH_PAIRED_TILES_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef PLANISH_PAIRED_TILES_INL
#undef PLANISH_PAIRED_TILES_INL
#else
#define PLANISH_PAIRED_TILES_INL
#endif

#include "backends/cpu/gemm/kernels/fp32.hpp"
#include "backends/cpu/simd/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace planish::cpu::HWY_NAMESPACE {

#if defined(PLANISH_X86) && PLANISH_GNU_EXTENSIONS

#if HWY_TARGET == HWY_AVX2
inline constexpr PairPattern kPattern = kAvx2Pairs;
// Beside its sums, a pair needs two rows of weights, two values and two temporaries in registers.
inline constexpr int kPairedRows = 4;
inline constexpr int64_t kPairedColumns = kPanel;
/// A tile is packed as [depth / kPairedUnit, kPairedRows, kPairedUnit].
inline constexpr int64_t kPackedRowStride = kPairedUnit, kPackedStepStride = kPairedRows;
#else
inline constexpr PairPattern kPattern = kAvx512Pairs;
inline constexpr int kPairedRows = 8;
inline constexpr int64_t kPairedColumns = 2 * kPanel;
inline constexpr int64_t kPackedRowStride = kPairedRowFloats, kPackedStepStride = 1;
#endif

/// From one tile's packed rows to the next's.
constexpr int64_t packed_tile_floats(int64_t depth) {
  return kPairedRows * HWY_MAX(kPackedRowStride, depth);
}

struct PairedRow {
  /// In `c`.
  int64_t position;
  /// Undoes the scaling of the row.
  float scale;
  float excess;
};

/// The tiles of some packed rows, one below the other.
struct PairedColumn {
  const float* a;
  const PairedRow* rows;
  int64_t count;
  int64_t depth;
  int64_t panel_stride;
  Clamp clamp;
  const float* b = nullptr;
  const float* excess = nullptr;
  /// These two may be null.
  const float* bias = nullptr;
  const float* addend = nullptr;
  float* c = nullptr;
  /// Memory to fetch meanwhile: this many bytes for every period of the pattern.
  const float* ahead = nullptr;
  int64_t ahead_step = 0;
};

enum class Steps : uint8_t { plain, pairs, pairs_from_registers };

template <Steps kSteps, int kRows, int kPanels>
class PairedTile {
 public:
  HWY_INLINE PairedTile() {
    PLANISH_UNROLL for (int r = 0; r < kRows; ++r) {
      PLANISH_UNROLL for (int v = 0; v < kWidth; ++v) sums_[r][v] = splat(0);
    }
  }

  /// Moves `ahead` past what it has fetched.
  HWY_INLINE void accumulate(const PairedColumn& column, const float* a, const char*& ahead) {
    const int64_t panel_stride = column.panel_stride, ahead_step = column.ahead_step;
    const float *b = column.b, *const end = b + column.depth * kPanel;
    const auto fetch = [&]() PLANISH_INLINE {
      PLANISH_UNROLL for (int p = 0; p < kPanels; ++p) prefetch_to_l2(ahead + p * panel_stride * 4);
      ahead += ahead_step;
    };
#if HWY_TARGET == HWY_AVX2
    if constexpr (kPairs) return accumulate_in_assembly(column, a, ahead);
    do {
      fetch();
      PLANISH_UNROLL for (int k = 0; k < kPairedUnit; ++k) add_step(a + k, b + k * kPanel, panel_stride);
      a = opaque(a + kPairedRows * kPairedUnit), b = opaque(b + kPairedUnit * kPanel);
    } while (b < end);
#else
    const auto advance = [&]() PLANISH_INLINE {
      a = opaque(a + kPattern.period), b = opaque(b + kPattern.period * kPanel);
    };
    if constexpr (kSteps == Steps::pairs_from_registers) {
      for (; b + kPattern.period * kPanel <= end; advance()) {
        fetch();
        add_steps<1, 4>(a, b, panel_stride);
        add_steps<-1, 3>(a + 2, b + 2 * kPanel, panel_stride);
      }
      if (b == end) return;
    }
    for (;; advance()) {
      fetch();
      add_steps<kPairs ? 1 : 0>(a, b, panel_stride);
      if (b + 2 * kPanel == end) return;
      add_steps<kPairs ? -1 : 0>(a + 2, b + 2 * kPanel, panel_stride);
      if (b + 4 * kPanel == end || kSteps == Steps::pairs_from_registers) return;
      add_steps<0>(a + 4, b + 4 * kPanel, panel_stride);
      if (b + 6 * kPanel == end) return;
    }
#endif
  }

  HWY_INLINE void finish(const PairedColumn& column, const PairedRow* rows, int64_t count) {
    const bool has_low = column.clamp.low != -kInfinity, has_high = column.clamp.high != kInfinity;
    const float *const bias = column.bias, *const addend = column.addend, *const excess = column.excess;
    float* const c = column.c;
    PLANISH_UNROLL for (int r = 0; r < kRows; ++r) {
      if (r >= count) break;
      const PairedRow row = rows[r];
      Vec* const sums = sums_[r];
      const auto each = [&](auto change) PLANISH_INLINE {
        PLANISH_UNROLL for (int v = 0; v < kWidth; ++v) sums[v] = change(sums[v], v * kLanes);
      };
      if (kPairs)
        each([&](Vec sum, int i) PLANISH_INLINE { return sum - (splat(row.excess) + load(excess + i)); });
      each([&](Vec sum, int i)
               PLANISH_INLINE { return fma(sum, row.scale, bias != nullptr ? load(bias + i) : splat(0)); });
      if (addend != nullptr)
        each([&](Vec sum, int i) PLANISH_INLINE { return sum + load(addend + row.position + i); });
      if (has_low) each([&](Vec sum, int) PLANISH_INLINE { return at_least(sum, splat(column.clamp.low)); });
      if (has_high) each([&](Vec sum, int) PLANISH_INLINE { return at_most(sum, splat(column.clamp.high)); });
      PLANISH_UNROLL for (int v = 0; v < kWidth; ++v) store(sums[v], c + row.position + v * kLanes);
    }
  }

 private:
  static constexpr bool kPairs = kSteps != Steps::plain;
  static constexpr int kWidth = kPanels * kPanel / kLanes;

  static HWY_INLINE void load_weights(const float* b, int64_t panel_stride, Vec (&weights)[kWidth]) {
    PLANISH_UNROLL for (int v = 0; v < kWidth; ++v) weights[v] =
        load(b + v * kLanes / kPanel * panel_stride + v * kLanes % kPanel);
  }

#if HWY_TARGET == HWY_AVX3
  /// On Zen 4, each instruction must broadcast its value from memory by itself, or pairs are hardly faster
  /// than plain steps. Zen 5 does twice the arithmetic in a cycle, and has too few loads for that.
  static constexpr bool kReadsMemory = kSteps == Steps::pairs;

  /// The assembly, here and below, keeps GCC from copying the sums between registers.
  HWY_INLINE void add_step(const float* a, const float* b, int64_t panel_stride) {
    Vec weights[kWidth];
    load_weights(b, panel_stride, weights);
    PLANISH_UNROLL for (int r = 0; r < kRows; ++r, a += kPackedRowStride) {
      const Vec value = splat(*a);
      PLANISH_UNROLL for (int v = 0; v < kWidth; ++v) {
        if constexpr (kReadsMemory) {
          asm("vfmadd231ps %2%{1to16%}, %1, %0" : "+v"(sums_[r][v].raw) : "v"(weights[v].raw), "m"(*a));
        } else {
          asm("vfmadd231ps %2, %1, %0" : "+v"(sums_[r][v].raw) : "v"(weights[v].raw), "v"(value.raw));
        }
      }
      end_tile_row();
    }
  }

  /// Two steps: a pair of this sign, or with 0 plain ones. If `kThird` is not 0, the plain step that far
  /// ahead is woven in, which keeps the multipliers busy while the adders are.
  template <int kSign, int kThird = 0>
  HWY_INLINE void add_steps(const float* a, const float* b, int64_t panel_stride) {
    if (kSign == 0) return add_step(a, b, panel_stride), add_step(a + 1, b + kPanel, panel_stride);
    Vec b0[kWidth], b1[kWidth], b2[kWidth];
    load_weights(b, panel_stride, b0);
    load_weights(b + kPanel, panel_stride, b1);
    load_weights(b + kThird * kPanel, panel_stride, b2);
    PLANISH_UNROLL for (int r = 0; r < kRows; ++r, a += kPackedRowStride) {
      const Vec a0 = splat(a[0]), a1 = splat(a[1]), a2 = splat(a[kThird]);
      PLANISH_UNROLL for (int v = 0; v < kWidth; ++v) {
        if constexpr (kThird != 0)
          asm("vfmadd231ps %2, %1, %0" : "+v"(sums_[r][v].raw) : "v"(b2[v].raw), "v"(a2.raw));
        __m512 left, right;
#define PLANISH_PAIR(combine, accumulate, broadcast, ...)                                                \
  asm(combine " %5" broadcast ", %4, %1; " combine " %6" broadcast ", %3, %2; " accumulate " %1, %2, %0" \
      : "+v"(sums_[r][v].raw), "=&v"(left), "=&v"(right)                                                 \
      : "v"(b0[v].raw), "v"(b1[v].raw), __VA_ARGS__)
        if constexpr (kReadsMemory && kSign > 0) {
          PLANISH_PAIR("vaddps", "vfmadd231ps", "%{1to16%}", "m"(a[0]), "m"(a[1]));
        } else if constexpr (kReadsMemory) {
          PLANISH_PAIR("vsubps", "vfnmadd231ps", "%{1to16%}", "m"(a[0]), "m"(a[1]));
        } else if constexpr (kSign > 0) {
          PLANISH_PAIR("vaddps", "vfmadd231ps", "", "v"(a0.raw), "v"(a1.raw));
        } else {
          PLANISH_PAIR("vsubps", "vfnmadd231ps", "", "v"(a0.raw), "v"(a1.raw));
        }
#undef PLANISH_PAIR
      }
      end_tile_row();
    }
  }
#else
  HWY_INLINE void add_step(const float* a, const float* b, int64_t panel_stride) {
    Vec weights[kWidth];
    load_weights(b, panel_stride, weights);
    PLANISH_UNROLL for (int r = 0; r < kRows; ++r) {
      const Vec value = splat(a[r * kPackedRowStride]);
      PLANISH_UNROLL for (int v = 0; v < kWidth; ++v) sums_[r][v] = fma(value, weights[v], sums_[r][v]);
    }
  }

  /// All 16 registers are in use, and the copies that GCC would make between them cost a tenth.
  HWY_INLINE void accumulate_in_assembly(const PairedColumn& column, const float* a, const char*& ahead) {
    const float* b = column.b;
    asm(R"(
      .macro pair_row op, k, r, low, high
        vbroadcastss 32*\r+4*\k(%[a]), %%ymm12
        vbroadcastss 32*\r+4*\k+4(%[a]), %%ymm13
        \op %%ymm10, %%ymm12, %%ymm14
        \op %%ymm13, %%ymm8, %%ymm15
        vfmadd231ps %%ymm14, %%ymm15, \low
        \op %%ymm11, %%ymm12, %%ymm12
        \op %%ymm13, %%ymm9, %%ymm13
        vfmadd231ps %%ymm12, %%ymm13, \high
      .endm
      .macro plain_row op, k, r, low, high
        vbroadcastss 32*\r+4*\k(%[a]), %%ymm12
        vfmadd231ps %%ymm12, %%ymm8, \low
        vfmadd231ps %%ymm12, %%ymm9, \high
      .endm
      .macro step row, op, k
        vmovups 64*\k(%[b]), %%ymm8
        vmovups 64*\k+32(%[b]), %%ymm9
        .ifnc \op, none
        vmovups 64*\k+64(%[b]), %%ymm10
        vmovups 64*\k+96(%[b]), %%ymm11
        .endif
        \row \op, \k, 0, %0, %1
        \row \op, \k, 1, %2, %3
        \row \op, \k, 2, %4, %5
        \row \op, \k, 3, %6, %7
      .endm
      .p2align 6
    1:
      step pair_row, vaddps, 0
      step plain_row, none, 2
      step plain_row, none, 3
      step pair_row, vsubps, 4
      step plain_row, none, 6
      step plain_row, none, 7
      prefetcht1 (%[ahead])
      add %[step], %[ahead]
      add $128, %[a]
      add $512, %[b]
      cmp %[end], %[b]
      jb 1b
      .purgem step
      .purgem plain_row
      .purgem pair_row
    )"
        : "+x"(sums_[0][0].raw), "+x"(sums_[0][1].raw), "+x"(sums_[1][0].raw), "+x"(sums_[1][1].raw),
          "+x"(sums_[2][0].raw), "+x"(sums_[2][1].raw), "+x"(sums_[3][0].raw),
          "+x"(sums_[3][1].raw), [a] "+&r"(a), [b] "+&r"(b), [ahead] "+&r"(ahead)
        : [end] "r"(b + column.depth * kPanel), [step] "r"(column.ahead_step)
        : "memory", "cc", "xmm8", "xmm9", "xmm10", "xmm11", "xmm12", "xmm13", "xmm14", "xmm15");
  }
#endif

  Vec sums_[kRows][kWidth];
};

template <Steps kSteps, int kRows, int kPanels>
HWY_INLINE void multiply_paired_tile(const PairedColumn& column, int64_t first, const char*& ahead) {
  const int64_t count = column.count;
  PLANISH_UNROLL for (int r = 0; r < kRows; ++r) {
    const int64_t position = column.rows[HWY_MIN(first + r, count - 1)].position;
    PLANISH_UNROLL for (int p = 0; p < kPanels; ++p) {
      prefetch_for_write(column.c + position + p * kPanel);
      if (column.addend != nullptr) prefetch(column.addend + position + p * kPanel);
    }
  }
  PairedTile<kSteps, kRows, kPanels> tile;
  tile.accumulate(column, column.a + first / kPairedRows * packed_tile_floats(column.depth), ahead);
  tile.finish(column, column.rows + first, count - first);
}

template <Steps kSteps, int kPanels>
void multiply_paired_column(const PairedColumn& column) {
  constexpr int kLowRows = 4;
  const char* ahead = reinterpret_cast<const char*>(column.ahead);
  for (int64_t first = 0; first < column.count; first += kPairedRows) {
    if (kPairedRows > kLowRows && column.count - first <= kLowRows) {
      multiply_paired_tile<kSteps, kLowRows, kPanels>(column, first, ahead);
    } else {
      multiply_paired_tile<kSteps, kPairedRows, kPanels>(column, first, ahead);
    }
  }
}

template <Steps kSteps>
HWY_INLINE void multiply_paired_panels(const PairedColumn& column, int64_t width) {
  if (width == kPanel) return multiply_paired_column<kSteps, 1>(column);
  multiply_paired_column<kSteps, kPairedColumns / kPanel>(column);
}

#endif

}  // namespace planish::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
