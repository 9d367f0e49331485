// The GEMM of int8, and of int16. A processor with an int8 dot product (VNNI, NEON's SDOT) multiplies four
// values to a lane. `vpmaddubsw` saturates at 16 bits, so other x86 processors either widen both sides to
// int16 first, or take clipped weights.
#include <utility>

#include "backends/cpu/gemm/kernels/neon.hpp"
#include "backends/cpu/simd/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/gemm/kernels/int8.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/int8/kernels/dots-inl.hpp"
#include "backends/cpu/int8/kernels/quantizer-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace planish::cpu::HWY_NAMESPACE {
namespace {

constexpr int kVectors = HWY_TARGET == HWY_AVX2 ? 2 : 4;
constexpr int64_t kTileColumns = kVectors * kLanes;
constexpr int64_t kTilePanels = (kTileColumns + kPanel - 1) / kPanel;
// Groups of a slice: 16 KiB of one panel, or 32 KiB of four.
constexpr int64_t kSliceGroups = kTilePanels == 1 ? 256 : 128;

/// Weights to fetch meanwhile: `step` values of each panel for every two groups.
struct Ahead {
  const int32_t* next;
  int64_t panel_stride;
  int64_t step;
};

/// Takes the sums of one tile after another, down some columns, from registers to 8-bit results.
class Requantiser {
 public:
  HWY_INLINE Requantiser(const Sums& block, int64_t column)
      : quantizer_(block.quant_params, block.clamp),
        offsets_(block.offsets + column),
        scales_(block.scales + column),
        bias_(block.bias + column),
        out_(static_cast<uint8_t*>(block.out) + column),
        stride_(block.out_stride) {}

  template <int kRows, int kWidth>
  HWY_INLINE void write(const IntVec (&sums)[kRows][kWidth]) {
    Vec values[kRows][kWidth];
    PLANISH_UNROLL for (int v = 0; v < kWidth; ++v) {
      const IntVec offsets = load(offsets_ + v * kLanes);
      const Vec scales = load(scales_ + v * kLanes), bias = load(bias_ + v * kLanes);
      PLANISH_UNROLL for (int r = 0; r < kRows; ++r) values[r][v] =
          fma(hn::ConvertTo(Floats(), sums[r][v] + offsets), scales, bias);
    }
    const Quantizer quantizer = quantizer_;
    const int64_t stride = stride_;
    uint8_t* const out = std::exchange(out_, out_ + kRows * stride);
    PLANISH_UNROLL for (int r = 0; r < kRows; ++r) quantizer.write(values[r], out + r * stride);
  }

 private:
  Quantizer quantizer_;
  const int32_t* offsets_;
  const float *scales_, *bias_;
  uint8_t* out_;
  int64_t stride_;
};

template <Dot kDot, int kRows, int kWidth>
HWY_INLINE void multiply_tile(const IntegerGemm& tile, Ahead& ahead, Requantiser* requantiser) {
  IntVec sums[kRows][kWidth];
  const std::byte* rows[kRows];
  PLANISH_UNROLL for (int r = 0; r < kRows; ++r) {
    rows[r] = tile.a + r * tile.a_stride;
    PLANISH_UNROLL for (IntVec& sum : sums[r]) sum = hn::Zero(Int32s());
  }
  const int32_t* b = tile.b;
  const auto add_group = [&](int64_t group) PLANISH_INLINE {
    IntVec columns[kWidth];
    PLANISH_UNROLL for (int v = 0; v < kWidth; ++v) {
      columns[v] = load(b + v * kLanes / kPanel * tile.panel_stride + v * kLanes % kPanel);
#if HWY_TARGET == HWY_AVX3 && PLANISH_GNU_EXTENSIONS
      // Or GCC loads it anew for each row of a low tile.
      asm("" : "+v"(columns[v].raw));
#endif
    }
    PLANISH_UNROLL for (int r = 0; r < kRows; ++r) {
      int32_t values;
      hwy::CopyBytes<kGroupBytes>(rows[r] + group * kGroupBytes, &values);
      const IntVec a = hn::Set(Int32s(), values);
#if HWY_TARGET == HWY_AVX2 && PLANISH_GNU_EXTENSIONS
      if constexpr (kDot == dot_clipped_int8) {
        dot_clipped_row(sums[r], a, columns[0], b + kLanes);
        continue;
      } else if constexpr (kDot == dot_int8 || kDot == dot_int16_fused) {
        dot_fused_row<kDot == dot_int8>(sums[r], rows[r] + group * kGroupBytes, columns);
        continue;
      }
#elif HWY_TARGET == HWY_NEON
      if constexpr (kDot == dot_int8) {
        PLANISH_UNROLL for (int v = 0; v < kWidth; ++v) dot_int8_by_element(sums[r][v], values, columns[v]);
        continue;
      }
#endif
      PLANISH_UNROLL for (int v = 0; v < kWidth; ++v) kDot(sums[r][v], a, columns[v]);
    }
    b += kPanel;
  };
  if (tile.groups % 2 != 0) add_group(0);
  for (int64_t group = tile.groups % 2; group < tile.groups; group += 2, ahead.next += ahead.step) {
    PLANISH_UNROLL for (int p = 0; p < kTilePanels; ++p) prefetch_to_l2(ahead.next + p * ahead.panel_stride);
    add_group(group);
    add_group(group + 1);
  }
  const auto for_each_sum = [&](auto visit) PLANISH_INLINE {
    int32_t* c = tile.c;
    PLANISH_UNROLL for (int r = 0; r < kRows; ++r, c += tile.c_stride) {
      PLANISH_UNROLL for (int v = 0; v < kWidth; ++v) visit(sums[r][v], c + v * kLanes);
    }
  };
  if (tile.adds) for_each_sum([](IntVec& sum, const int32_t* c) HWY_ATTR { sum += load(c); });
  if constexpr (kDot == dot_int8) {
    if (requantiser != nullptr) return requantiser->write(sums);
  }
  for_each_sum([](IntVec& sum, int32_t* c) HWY_ATTR { store(sum, c); });
}

/// Runs `count` tiles, one below the other, and moves the slice on past them.
template <Dot kDot, int kRows, int kWidth>
void multiply_tiles(IntegerGemm& slice, int64_t count, Ahead& ahead, Requantiser* requantiser) {
  IntegerGemm tile = slice;
  Ahead coming = ahead;
  for (; count > 0; --count, tile.a += kRows * tile.a_stride, tile.c += kRows * tile.c_stride) {
    multiply_tile<kDot, kRows, kWidth>(tile, coming, requantiser);
  }
  slice.a = tile.a;
  slice.c = tile.c;
  ahead = coming;
}

using TileKernels = std::array<void (*)(IntegerGemm&, int64_t, Ahead&, Requantiser*), kTileRows>;

template <Dot kDot, int kWidth>
constexpr TileKernels kTiles{multiply_tiles<kDot, 1, kWidth>, multiply_tiles<kDot, 2, kWidth>,
                             multiply_tiles<kDot, 3, kWidth>, multiply_tiles<kDot, 4, kWidth>,
                             multiply_tiles<kDot, 5, kWidth>, multiply_tiles<kDot, 6, kWidth>};

/// Widens the panels of one tile from groups of four int8 to twice as many groups of two int16.
HWY_INLINE void widen(IntegerGemm& slice, int32_t* words) {
#if HWY_TARGET != HWY_SCALAR
  // Each byte goes to both halves of its word, and the shift then extends its sign.
  HWY_ALIGN constexpr uint8_t kFirstPairs[16] = {0, 0, 1, 1, 4, 4, 5, 5, 8, 8, 9, 9, 12, 12, 13, 13};
  const auto first = hn::LoadDup128(Bytes(), kFirstPairs);
  const auto pairs = [](IntVec groups, auto indices) HWY_ATTR {
    const auto doubled = hn::TableLookupBytes(hn::BitCast(Bytes(), groups), indices);
    return hn::BitCast(Int32s(), hn::ShiftRight<8>(hn::BitCast(hn::ScalableTag<int16_t>(), doubled)));
  };
  for (int64_t panel = 0; panel * kPanel < slice.n; ++panel) {
    const int32_t* from = slice.b + panel * slice.panel_stride;
    int32_t* to = words + panel * kSliceGroups * kPanel;
    for (int64_t group = slice.groups; group > 0; --group, from += kPanel, to += 2 * kPanel) {
      PLANISH_UNROLL for (int64_t i = 0; i < kPanel; i += kLanes) {
        const IntVec groups = load(from + i);
        store(pairs(groups, first), to + i);
        store(pairs(groups, first + hn::Set(Bytes(), 2)), to + kPanel + i);
      }
    }
  }
#endif
  slice.b = words;
  slice.panel_stride = kSliceGroups * kPanel;
  slice.groups *= 2;
}

/// Each slice of `b` stays in the first-level cache while it runs down all the rows.
template <Dot kDot, bool kWidens>
void multiply(const IntegerGemm& gemm) {
  constexpr int64_t kGrowth = kWidens ? 2 : 1;
  constexpr int64_t kMaxGroups = kSliceGroups / kGrowth;
  // Only where a tile is several panels wide can fewer columns than that be left.
  constexpr int kPanelVectors = kVectors / kTilePanels;
  static constexpr std::array kByPanels{
      kTiles<kDot, kPanelVectors>, kTiles<kDot, HWY_MIN(2 * kPanelVectors, kVectors)>,
      kTiles<kDot, HWY_MIN(3 * kPanelVectors, kVectors)>, kTiles<kDot, kVectors>};
  HWY_ALIGN int32_t words[kWidens ? kTilePanels * kSliceGroups * kPanel : 1];
  // Tiles of nearly equal height leave none too low to keep the multipliers busy.
  const int64_t count = (gemm.m + kTileRows - 1) / kTileRows;
  const int64_t low_height = gemm.m / count, tall_tiles = gemm.m % count;
  Ahead ahead{nullptr, gemm.panel_stride, (2 * kPanel / kGrowth + count - 1) / count};
  for (int64_t column = 0; column < gemm.n;) {
    const int64_t width = HWY_MIN(kTileColumns, gemm.n - column);
    const TileKernels& tiles = kByPanels[(width - 1) / kPanel];
    const int32_t* const panel = gemm.b + column / kPanel * gemm.panel_stride + column % kPanel;
    for (int64_t done = 0; done < gemm.groups; done += kMaxGroups) {
      IntegerGemm slice = gemm;
      slice.n = width;
      slice.groups = HWY_MIN(kMaxGroups, gemm.groups - done);
      slice.a += done * kGrowth * kGroupBytes;
      slice.b = panel + done * kPanel;
      slice.c += column;
      slice.adds = gemm.adds || done > 0;
      ahead.next = done + slice.groups < gemm.groups ? slice.b + slice.groups * kPanel
                                                     : panel + kTilePanels * gemm.panel_stride;
      if (kWidens) widen(slice, words);
      const auto run_tiles = [&](Requantiser* requantiser) PLANISH_INLINE {
        if (tall_tiles > 0) tiles[low_height](slice, tall_tiles, ahead, requantiser);
        tiles[low_height - 1](slice, count - tall_tiles, ahead, requantiser);
      };
      if (gemm.requantised != nullptr && done + kMaxGroups >= gemm.groups) {
        Requantiser requantiser(*gemm.requantised, column);
        run_tiles(&requantiser);
      } else {
        run_tiles(nullptr);
      }
    }
    column += width;
  }
}

template <int kCount>
void multiply_outlier_rows(const Outliers& job, int64_t first_row) {
  for (int64_t column = 0; column < job.columns; ++column) {
    IntVec sums[kCount];
    PLANISH_UNROLL for (IntVec& sum : sums) sum = hn::Zero(Int32s());
    const int32_t* const end = job.list + job.starts[column + 1];
    for (const int32_t* entry = job.list + job.starts[column]; entry < end; entry += 2) {
      const int32_t* const groups = job.transposed_rows + entry[0] * job.stride + first_row;
      const IntVec weights = hn::Set(Int32s(), entry[1]);
      PLANISH_UNROLL for (int v = 0; v < kCount; ++v)
          dot_clipped_int8(sums[v], load(groups + v * kLanes), weights);
    }
    int32_t* const out = job.out + column * job.stride + first_row;
    PLANISH_UNROLL for (int v = 0; v < kCount; ++v) store(sums[v], out + v * kLanes);
  }
}

void multiply_outliers(const Outliers& job) {
  constexpr std::array kKernels{multiply_outlier_rows<2>, multiply_outlier_rows<4>, multiply_outlier_rows<7>,
                                multiply_outlier_rows<10>};
  constexpr std::array<int64_t, 4> kRows{2 * kLanes, 4 * kLanes, 7 * kLanes, 10 * kLanes};
  for (int64_t row = 0; row < job.rows;) {
    size_t size = 0;
    while (size + 1 < kRows.size() && row + kRows[size] < job.rows) ++size;
    kKernels[size](job, row);
    row += kRows[size];
  }
}

template <class T>
void gather(const Gather& given) {
  const Gather job = given;
  const hn::ScalableTag<T> tag;
  constexpr int64_t kStep = hn::MaxLanes(hn::ScalableTag<T>());
  const auto flip = static_cast<uint8_t>(job.flip ^ (sizeof(T) == 1 ? kByteOffset : 0));
  const auto reach = static_cast<uintptr_t>((job.depth + kStep - 1) / kStep * kStep);
  for (int64_t row = 0; row < job.rows; ++row) {
    T* out = reinterpret_cast<T*>(job.out + row * job.out_stride);
    for (int64_t tap = 0; tap < job.taps; ++tap, out += job.depth) {
      const uint8_t* const from = job.indirection[tap * job.rows + row];
      // Whole vectors spill into the place of the next tap, which is written afterwards.
      if (HWY_LIKELY(reinterpret_cast<uintptr_t>(job.end) - reinterpret_cast<uintptr_t>(from) >= reach)) {
        for (int64_t i = 0; i < job.depth; i += kStep)
          hn::StoreU(load_bytes(tag, from + i, flip), tag, out + i);
      } else {
        for (int64_t i = 0; i < job.depth; ++i) out[i] = static_cast<T>(from[i] ^ flip);
      }
    }
  }
}

IntegerGemmKernels make_table() {
  if (has_dot_products()) {
    constexpr Int8Gemm kDirect{gather<uint8_t>, multiply<dot_int8, false>, 1, kByteOffset, true};
    return {kDirect,
            kDirect,
            multiply_outliers,
            multiply<dot_int16_fused, false>,
            {gather<uint8_t>, neon_kernels().multiply_int8, 1, kByteOffset}};
  }
  return {{gather<int16_t>, multiply<dot_int16, true>, 2, 0},
          {gather<uint8_t>, multiply<dot_clipped_int8, false>, 1, kByteOffset},
          multiply_outliers,
          multiply<dot_int16, false>};
}

}  // namespace
}  // namespace planish::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace planish::cpu {
PLANISH_EXPORT_KERNELS(IntegerGemmKernels, integer_gemm_kernels)
}
#endif
