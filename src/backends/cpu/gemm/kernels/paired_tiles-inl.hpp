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

#ifdef PLANISH_X86

// Beside its sums, a pair needs two rows of weights, two values and two temporaries in registers.
inline constexpr int kPairedRows = HWY_TARGET == HWY_AVX2 ? 4 : 6;
inline constexpr int64_t kPairedColumns = (HWY_TARGET == HWY_AVX2 ? 1 : 3) * kPanel;

struct PairedRow {
  /// In `c`.
  int64_t position;
  /// Undoes the scaling of the row.
  float scale;
  float excess;
};

/// The tiles of some packed rows, one below the other.
struct PairedColumn {
  /// [tiles, depth / kPairedUnit, kPairedRows, kPairedUnit].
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
  /// Memory to fetch meanwhile: this many bytes for every `kPairedUnit` steps.
  const float* ahead = nullptr;
  int64_t ahead_step = 0;
};

template <bool kPairs, int kPanels>
class PairedTile {
 public:
  HWY_INLINE PairedTile() {
    PLANISH_UNROLL for (int r = 0; r < kPairedRows; ++r) {
      PLANISH_UNROLL for (int v = 0; v < kWidth; ++v) sums_[r][v] = splat(0);
    }
  }

  /// Moves `a` on to the next tile, and `ahead` past what it has fetched.
  HWY_INLINE void accumulate(const PairedColumn& column, const float*& a, const char*& ahead) {
#if HWY_TARGET == HWY_AVX2
    if constexpr (kPairs) return accumulate_in_assembly(column, a, ahead);
#endif
    const int64_t panel_stride = column.panel_stride, ahead_step = column.ahead_step;
    const float *b = column.b, *const end = b + column.depth * kPanel;
    do {
      PLANISH_UNROLL for (int p = 0; p < kPanels; ++p) __builtin_prefetch(ahead + p * panel_stride * 4, 0, 2);
      add_half<false>(a, b, panel_stride);
      add_half<true>(a + kPairedUnit / 2, b + kPairedUnit / 2 * kPanel, panel_stride);
      a = opaque(a + kPairedRows * kPairedUnit), b = opaque(b + kPairedUnit * kPanel), ahead += ahead_step;
    } while (b < end);
  }

  HWY_INLINE void finish(const PairedColumn& column, const PairedRow* rows, int64_t count) {
    const bool has_low = column.clamp.low != -kInfinity, has_high = column.clamp.high != kInfinity;
    const float *const bias = column.bias, *const addend = column.addend, *const excess = column.excess;
    float* const c = column.c;
    PLANISH_UNROLL for (int r = 0; r < kPairedRows; ++r) {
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
  static constexpr int kWidth = kPanels * kPanel / kLanes;

  static HWY_INLINE void load_weights(const float* b, int64_t panel_stride, Vec (&weights)[kWidth]) {
    PLANISH_UNROLL for (int v = 0; v < kWidth; ++v) weights[v] =
        load(b + v * kLanes / kPanel * panel_stride + v * kLanes % kPanel);
  }

  HWY_INLINE void add_step(const float* a, const float* b, int64_t panel_stride) {
    Vec weights[kWidth];
    load_weights(b, panel_stride, weights);
    PLANISH_UNROLL for (int r = 0; r < kPairedRows; ++r) {
      const Vec value = splat(a[r * kPairedUnit]);
      PLANISH_UNROLL for (int v = 0; v < kWidth; ++v) sums_[r][v] = fma(value, weights[v], sums_[r][v]);
    }
  }

  template <bool kSubtracts>
  HWY_INLINE void add_half(const float* a, const float* b, int64_t panel_stride) {
    if constexpr (kPairs) {
      Vec b0[kWidth], b1[kWidth];
      load_weights(b, panel_stride, b0);
      load_weights(b + kPanel, panel_stride, b1);
      PLANISH_UNROLL for (int r = 0; r < kPairedRows; ++r) {
        const Vec a0 = splat(a[r * kPairedUnit]), a1 = splat(a[r * kPairedUnit + 1]);
        PLANISH_UNROLL for (int v = 0; v < kWidth; ++v) sums_[r][v] =
            fma(kSubtracts ? a0 - b1[v] : a0 + b1[v], kSubtracts ? b0[v] - a1 : b0[v] + a1, sums_[r][v]);
      }
    }
    PLANISH_UNROLL for (int k = kPairs ? 2 : 0; k < kPairedUnit / 2; ++k)
        add_step(a + k, b + k * kPanel, panel_stride);
  }

#if HWY_TARGET == HWY_AVX2
  /// The same loop. All 16 registers are in use, and the copies that GCC makes between them cost a tenth.
  HWY_INLINE void accumulate_in_assembly(const PairedColumn& column, const float*& a, const char*& ahead) {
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

  Vec sums_[kPairedRows][kWidth];
};

template <bool kPairs, int kPanels>
void multiply_paired_column(const PairedColumn& column) {
  const float* a = column.a;
  const char* ahead = reinterpret_cast<const char*>(column.ahead);
  const int64_t count = column.count;
  for (int64_t first = 0; first < count; first += kPairedRows) {
    PLANISH_UNROLL for (int r = 0; r < kPairedRows; ++r) {
      const int64_t position = column.rows[HWY_MIN(first + r, count - 1)].position;
      PLANISH_UNROLL for (int p = 0; p < kPanels; ++p) {
        prefetch_for_write(column.c + position + p * kPanel);
        if (column.addend != nullptr) __builtin_prefetch(column.addend + position + p * kPanel);
      }
    }
    PairedTile<kPairs, kPanels> tile;
    tile.accumulate(column, a, ahead);
    tile.finish(column, column.rows + first, count - first);
  }
}

/// By whether they pair, and by panels from one.
inline constexpr void (*kPairedKernels[2][kPairedColumns / kPanel])(const PairedColumn&) = {
#if HWY_TARGET == HWY_AVX2
    {multiply_paired_column<false, 1>}, {multiply_paired_column<true, 1>}
#else
    {multiply_paired_column<false, 1>, multiply_paired_column<false, 2>, multiply_paired_column<false, 3>},
    {multiply_paired_column<true, 1>, multiply_paired_column<true, 2>, multiply_paired_column<true, 3>}
#endif
};

#endif

}  // namespace planish::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
