// The matrix product of 8-bit and of 16-bit integers.
//
// A processor with a byte dot product (VNNI, NEON's SDOT) multiplies four bytes to a lane. Others widen both
// sides to 16 bits first, since x86's older byte multiplication saturates at 16 bits.
#include "backends/cpu/kernels/targets.hpp"
#include "base/processor.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/kernels/integer_gemm.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/kernels/integer-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace planish::cpu::HWY_NAMESPACE {
namespace {

constexpr int kVectors = HWY_TARGET == HWY_AVX2 ? 2 : 4;
constexpr int64_t kTileColumns = kVectors * kLanes;
constexpr int64_t kTilePanels = (kTileColumns + kPanel - 1) / kPanel;
// Groups of a slice: 16 KiB of one panel, or 32 KiB of four.
constexpr int64_t kSliceGroups = kTilePanels == 1 ? 256 : 128;

// Each of these adds to every lane of `sum` the dot product of that lane's groups in `a` and `b`. They are
// written in assembly, so that one target serves processors with and without the newer instructions.
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
#if HWY_TARGET == HWY_AVX2
#define PLANISH_VNNI(name) asm("%{vex%} " name " %2, %1, %0" : "+x"(sum.raw) : "x"(a.raw), "x"(b.raw))
constexpr Extension kDotProducts = Extension::avx_vnni;
#else
#define PLANISH_VNNI(name) asm(name " %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw))
constexpr Extension kDotProducts = Extension::avx512_vnni;
#endif
constexpr int32_t kByteOffset = 0;

HWY_INLINE void dot_bytes(IntVec& sum, IntVec a, IntVec b) {
  PLANISH_VNNI("vpdpbusd");
}
HWY_INLINE void dot_words_fused(IntVec& sum, IntVec a, IntVec b) {
  PLANISH_VNNI("vpdpwssd");
}
HWY_INLINE void dot_words(IntVec& sum, IntVec a, IntVec b) {
  IntVec products;
  asm("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0"
      : "+v"(sum.raw), "=&v"(products.raw)
      : "v"(a.raw), "v"(b.raw));
}
#undef PLANISH_VNNI
bool has_dot_products() {
  return has_extension(kDotProducts);
}

#elif HWY_TARGET == HWY_NEON
// SDOT takes both sides signed.
constexpr int32_t kByteOffset = 128;

HWY_INLINE void dot_bytes(IntVec& sum, IntVec a, IntVec b) {
  asm(".arch armv8.2-a+crypto+dotprod\n\tsdot %0.4s, %1.16b, %2.16b"
      : "+w"(sum.raw)
      : "w"(a.raw), "w"(b.raw));
}
HWY_INLINE void dot_words(IntVec& sum, IntVec a, IntVec b) {
  const int16x8_t x = vreinterpretq_s16_s32(a.raw), y = vreinterpretq_s16_s32(b.raw);
  sum += IntVec(vpaddq_s32(vmull_s16(vget_low_s16(x), vget_low_s16(y)), vmull_high_s16(x, y)));
}
constexpr auto dot_words_fused = dot_words;
bool has_dot_products() {
  return has_extension(Extension::neon_dot);
}

#else
constexpr int32_t kByteOffset = 0;

template <int kFirstBit, int kBits>
HWY_INLINE IntVec signed_field(IntVec x) {
  return hn::ShiftRight<32 - kBits>(hn::ShiftLeft<32 - kBits - kFirstBit>(x));
}
template <int kFirstBit>
HWY_INLINE IntVec byte_product(IntVec a, IntVec b) {
  return hn::And(hn::ShiftRight<kFirstBit>(a), hn::Set(Int32s(), 0xFF)) * signed_field<kFirstBit, 8>(b);
}
HWY_INLINE void dot_bytes(IntVec& sum, IntVec a, IntVec b) {
  sum += byte_product<0>(a, b) + byte_product<8>(a, b) + byte_product<16>(a, b) + byte_product<24>(a, b);
}
HWY_INLINE void dot_words(IntVec& sum, IntVec a, IntVec b) {
  sum += signed_field<0, 16>(a) * signed_field<0, 16>(b) + signed_field<16, 16>(a) * signed_field<16, 16>(b);
}
constexpr auto dot_words_fused = dot_words;
bool has_dot_products() {
  return true;
}
#endif

using Dot = void (*)(IntVec&, IntVec, IntVec);

/// `product` is one register tile's worth.
template <Dot kDot, int kRows, int kWidth>
void multiply_tile(const IntegerGemm& product, bool adds) {
  const IntegerGemm tile = product;
  IntVec sums[kRows][kWidth];
  const std::byte* rows[kRows];
  PLANISH_UNROLL for (int r = 0; r < kRows; ++r) {
    rows[r] = tile.a + r * tile.a_stride;
    PLANISH_UNROLL for (IntVec& sum : sums[r]) sum = hn::Zero(Int32s());
  }
  const int32_t* b = tile.b;
  _Pragma("GCC unroll 2") for (int64_t group = 0; group < tile.groups; ++group, b += kPanel) {
    IntVec columns[kWidth];
    PLANISH_UNROLL for (int v = 0; v < kWidth; ++v) {
      columns[v] = load(b + v * kLanes / kPanel * tile.panel_stride + v * kLanes % kPanel);
    }
    PLANISH_UNROLL for (int r = 0; r < kRows; ++r) {
      int32_t values;
      hwy::CopyBytes<kGroupBytes>(rows[r] + group * kGroupBytes, &values);
      const IntVec a = hn::Set(Int32s(), values);
      PLANISH_UNROLL for (int v = 0; v < kWidth; ++v) kDot(sums[r][v], a, columns[v]);
    }
  }
  PLANISH_UNROLL for (int r = 0; r < kRows; ++r) {
    PLANISH_UNROLL for (int v = 0; v < kWidth; ++v) {
      int32_t* const c = tile.c + r * tile.c_stride + v * kLanes;
      store(adds ? sums[r][v] + load(c) : sums[r][v], c);
    }
  }
}

using TileKernels = std::array<void (*)(const IntegerGemm&, bool), kTileRows>;

template <Dot kDot, int kWidth>
constexpr TileKernels kTiles{multiply_tile<kDot, 1, kWidth>, multiply_tile<kDot, 2, kWidth>,
                             multiply_tile<kDot, 3, kWidth>, multiply_tile<kDot, 4, kWidth>,
                             multiply_tile<kDot, 5, kWidth>, multiply_tile<kDot, 6, kWidth>};

/// From groups of four bytes to twice as many of two words, for the panels of one tile.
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

/// Runs one slice of `b`, which stays in the nearest cache, down all the rows. Meanwhile the tiles share out
/// the fetching of `lines` lines of each panel from `coming` on.
HWY_INLINE void multiply_slice(const TileKernels& tiles, IntegerGemm slice, bool adds, const int32_t* coming,
                               int64_t panel_stride, int64_t lines) {
  // Tiles of nearly equal height leave none too low to keep the multipliers busy.
  const int64_t count = (slice.m + kTileRows - 1) / kTileRows;
  const int64_t low_height = slice.m / count, tall_tiles = slice.m % count;
  const int64_t share = (lines + count - 1) / count * kPanel;
  for (int64_t index = 0; index < count; ++index, coming += share) {
    for (int64_t line = 0; line < share; line += kPanel) {
      PLANISH_UNROLL for (int p = 0; p < kTilePanels; ++p)
          __builtin_prefetch(coming + p * panel_stride + line, 0, 2);
    }
    const int64_t height = low_height + (index < tall_tiles ? 1 : 0);
    tiles[height - 1](slice, adds);
    slice.a += height * slice.a_stride;
    slice.c += height * slice.c_stride;
  }
}

template <Dot kDot, bool kWidens>
void multiply(const IntegerGemm& gemm) {
  constexpr int64_t kGrowth = kWidens ? 2 : 1;
  constexpr int64_t kMostGroups = kSliceGroups / kGrowth;
  HWY_ALIGN int32_t words[kWidens ? kTilePanels * kSliceGroups * kPanel : 1];
  for (int64_t column = 0; column < gemm.n;) {
    // Only where a tile is several panels wide can fewer columns than that be left.
    const bool is_whole = column + kTileColumns <= gemm.n;
    const TileKernels &tiles = is_whole ? kTiles<kDot, kVectors> : kTiles < kDot,
                      kTilePanels == 1 ? kVectors : 1 > ;
    const int64_t width = is_whole ? kTileColumns : kPanel;
    const int32_t* const panel = gemm.b + column / kPanel * gemm.panel_stride + column % kPanel;
    for (int64_t done = 0; done < gemm.groups; done += kMostGroups) {
      IntegerGemm slice = gemm;
      slice.n = width;
      slice.groups = HWY_MIN(kMostGroups, gemm.groups - done);
      slice.a += done * kGrowth * kGroupBytes;
      slice.b = panel + done * kPanel;
      slice.c += column;
      // Whatever comes after this product starts where its first panel ends, or else its last.
      const bool goes_on = done + slice.groups < gemm.groups || gemm.panel_stride == gemm.groups * kPanel;
      const int32_t* const coming = done + slice.groups < gemm.groups ? slice.b + slice.groups * kPanel
                                    : goes_on || column + width < gemm.n
                                        ? panel + kTilePanels * gemm.panel_stride
                                        : gemm.b + gemm.groups * kPanel;
      if (kWidens) widen(slice, words);
      multiply_slice(tiles, slice, done > 0, coming, gemm.panel_stride, HWY_MIN(kMostGroups, gemm.groups));
    }
    column += width;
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
      const uint8_t* const from = job.stretches[tap * job.rows + row];
      // Whole vectors spill into the next stretch's place, which is written after.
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
  if (has_dot_products())
    return {gather<uint8_t>, multiply<dot_bytes, false>, multiply<dot_words_fused, false>, 1, kByteOffset};
  return {gather<int16_t>, multiply<dot_words, true>, multiply<dot_words, false>, 2, 0};
}

}  // namespace
}  // namespace planish::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace planish::cpu {
PLANISH_EXPORT_KERNELS(IntegerGemmKernels, integer_gemm_kernels)
}
#endif
