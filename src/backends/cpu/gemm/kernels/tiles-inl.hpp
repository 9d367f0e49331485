// The register tiles of the fp32 GEMM.
#if defined(PLANISH_TILES_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef PLANISH_TILES_INL
#undef PLANISH_TILES_INL
#else
#define PLANISH_TILES_INL
#endif

#include <bit>
#include <utility>

#include "backends/cpu/simd/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace planish::cpu::HWY_NAMESPACE {

// Six rows of these vectors, and one row of `b`, fit the registers: 16 in AVX2, 32 in AVX-512 and NEON.
inline constexpr int kVectors = HWY_TARGET == HWY_AVX2 ? 2 : 4;
// Two multiply-adds a cycle, each four cycles long, need eight sums under way; so a tile of few rows is
// wider.
inline constexpr int kMaxVectors = 8;

// Channels come in eights, and some cores multiply half of an AVX-512 vector in half the time.
#if HWY_TARGET == HWY_AVX3
using Narrowest = hn::Half<Floats>;
HWY_INLINE hn::Vec<Narrowest> narrowed(Vec values) {
  return hn::LowerHalf(Narrowest(), values);
}
#else
using Narrowest = Floats;
HWY_INLINE Vec narrowed(Vec values) {
  return values;
}
#endif
inline constexpr int64_t kMinColumns = hn::MaxLanes(Narrowest());

constexpr int vectors_for(int64_t rows) {
  return rows == 1 ? kMaxVectors : rows <= 3 ? 4 : kVectors;
}

/// One register tile's share of a GEMM.
struct Tile {
  const float* const* indirection;
  int64_t tap_stride;
  int64_t taps;
  int64_t offset;
  int64_t depth;
  const float* b;
  int64_t panel_stride;
  /// If more than one tile's, tiles of whole panels are done side by side until these are covered.
  int64_t columns;

  /// Added to every row at the end, since sums that started from it would round at its size. May be null.
  const float* bias;
  /// Added after that; laid out as `c`, or null.
  const float* addend;
  float* c;
  int64_t c_stride;
  /// Where a later tile will write, or null.
  const float* next_c;
  Clamp clamp;

  bool has_low;
  bool has_high;
  /// Memory to fetch meanwhile: this many bytes for every two steps.
  const char* ahead;
  int64_t ahead_step;
};

/// The sums of some neighbouring columns of a tile: `kWidth` vectors of type `Tag`, from column `kFirst` on.
template <class Tag, int kRows, int kWidth, int kFirst>
class TileSums {
 public:
  using V = hn::Vec<Tag>;

  HWY_INLINE TileSums() {
    for_each([](V& sum, int) HWY_ATTR { sum = hn::Zero(Tag()); });
  }

  HWY_INLINE void load_weights(const float* b, int64_t panel_stride) {
    PLANISH_UNROLL for (int v = 0; v < kWidth; ++v) weights_[v] =
        hn::LoadU(Tag(), b + column_of(v) / kPanel * panel_stride + column_of(v) % kPanel);
  }

  HWY_INLINE void add_product(int row, V a) {
    PLANISH_UNROLL for (int v = 0; v < kWidth; ++v) sums_[row][v] = hn::MulAdd(a, weights_[v], sums_[row][v]);
  }

  HWY_INLINE void finish(const Tile& tile, int64_t first) {
    if (tile.bias != nullptr)
      for_each([bias = tile.bias + first](V& sum, int column)
                   HWY_ATTR { sum += hn::LoadU(Tag(), bias + column); });
    if (tile.addend != nullptr) {
      for_each_at(tile.addend + first, tile.c_stride,
                  [](V& sum, const float* addend) HWY_ATTR { sum += hn::LoadU(Tag(), addend); });
    }
    // These compete with the multiply-adds for the same units, so they are skipped where there is no bound.
    if (tile.has_low)
      for_each([low = hn::Set(Tag(), tile.clamp.low)](V& sum, int) HWY_ATTR { sum = at_least(sum, low); });
    if (tile.has_high)
      for_each([high = hn::Set(Tag(), tile.clamp.high)](V& sum, int) HWY_ATTR { sum = at_most(sum, high); });
    for_each_at(tile.c + first, tile.c_stride, [](V& sum, float* c) HWY_ATTR { hn::StoreU(sum, Tag(), c); });
  }

 private:
  static constexpr int column_of(int vector) { return kFirst + vector * kLanes; }

  template <class Visit>
  HWY_INLINE void for_each(Visit visit) {
    PLANISH_UNROLL for (int r = 0; r < kRows; ++r) {
      PLANISH_UNROLL for (int v = 0; v < kWidth; ++v) visit(sums_[r][v], column_of(v));
    }
  }

  template <class T, class Visit>
  HWY_INLINE void for_each_at(T* row, int64_t stride, Visit visit) {
    PLANISH_UNROLL for (int r = 0; r < kRows && kWidth > 0; ++r, row = opaque(row + stride)) {
      PLANISH_UNROLL for (int v = 0; v < kWidth; ++v) visit(sums_[r][v], row + column_of(v));
    }
  }

  V sums_[kRows][HWY_MAX(kWidth, 1)];
  V weights_[HWY_MAX(kWidth, 1)];
};

template <int kRows, int kColumns>
HWY_INLINE void multiply_tile(const Tile& tile, int64_t column) {
  constexpr int kPanels = (kColumns + kPanel - 1) / kPanel;
  constexpr int kWhole = kColumns / kLanes;
  TileSums<Floats, kRows, kWhole, 0> sums;
  TileSums<Narrowest, kRows, kColumns % kLanes / kMinColumns, kWhole * kLanes> rest;
  if (tile.next_c != nullptr) {
    const float* next = tile.next_c + column;
    PLANISH_UNROLL for (int r = 0; r < kRows; ++r, next = opaque(next + tile.c_stride)) {
      PLANISH_UNROLL for (int p = 0; p < kPanels; ++p) prefetch_for_write(next + p * kPanel);
    }
  }
  const float* b = tile.b + static_cast<uint64_t>(column) / kPanel * tile.panel_stride;
  const char* ahead = tile.ahead;
  const int64_t panel_stride = tile.panel_stride;
  const int64_t ahead_step = tile.ahead_step;
  const int64_t depth = tile.depth;
  const float* const* indirection = tile.indirection;
  for (int64_t taps = tile.taps; taps > 0; --taps, indirection += tile.tap_stride) {
    const float* rows[kRows];
    PLANISH_UNROLL for (int r = 0; r < kRows; ++r) rows[r] = indirection[r] + tile.offset + depth;
    const auto add_outer_product = [&](int64_t k, const float* weights) PLANISH_INLINE {
      sums.load_weights(weights, panel_stride);
      rest.load_weights(weights, panel_stride);
      PLANISH_UNROLL for (int r = 0; r < kRows; ++r) {
        const Vec a = splat(rows[r][k]);
        sums.add_product(r, a);
        rest.add_product(r, narrowed(a));
      }
    };
    int64_t k = -depth;
    if (depth % 2 != 0) {
      add_outer_product(k++, b);
      b += kPanel;
    }
    for (; k < 0; k = opaque(k + 2), b = opaque(b + 2 * kPanel), ahead = opaque(ahead + ahead_step)) {
      PLANISH_UNROLL for (int p = 0; p < kPanels; ++p) prefetch_to_l2(ahead + p * panel_stride * 4);
      add_outer_product(k, b);
      add_outer_product(k + 1, b + kPanel);
    }
  }
  sums.finish(tile, column);
  rest.finish(tile, column);
}

template <int kRows, int kColumns>
void multiply_tiles(const Tile& tile) {
  int64_t column = 0;
  do {
    multiply_tile<kRows, kColumns>(tile, column);
  } while ((column += kColumns) < tile.columns);
}

using TileKernel = void (*)(const Tile&);

/// The widest tile that is no wider than this, which is a multiple of `kMinColumns`.
constexpr int64_t fitting_width(int64_t columns) {
  if (HWY_TARGET == HWY_AVX3 && columns <= kVectors * kLanes) return columns;
  return static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(columns)));
}

template <int kRows, int... kIndex>
constexpr auto tiles_of(std::integer_sequence<int, kIndex...> /*widths*/) {
  return std::array<TileKernel, sizeof...(kIndex)>{
      multiply_tiles<kRows,
                     fitting_width(HWY_MIN((kIndex + 1) * kMinColumns, vectors_for(kRows) * kLanes))>...};
}

/// By rows, and by columns in units of `kMinColumns`; both from one.
inline constexpr std::make_integer_sequence<int, kMaxVectors * kLanes / kMinColumns> kWidths;
inline constexpr std::array kTiles{tiles_of<1>(kWidths), tiles_of<2>(kWidths), tiles_of<3>(kWidths),
                                   tiles_of<4>(kWidths), tiles_of<5>(kWidths), tiles_of<6>(kWidths)};

/// Runs a tile whose last vector overhangs the matrix, by way of a copy.
HWY_NOINLINE inline void multiply_ragged(TileKernel kernel, Tile tile, int64_t rows, int64_t columns) {
  constexpr int64_t kStride = kMaxVectors * kLanes;
  HWY_ALIGN float sums[kTileRows * kStride];
  for (int64_t r = 0; r < rows && tile.addend != nullptr; ++r) {
    for_each_vector(columns, [&](int64_t i, auto io) HWY_ATTR {
      store(io.load(tile.addend + r * tile.c_stride + i), sums + r * kStride + i);
    });
  }
  if (tile.addend != nullptr) tile.addend = sums;
  float* const c = tile.c;
  const int64_t c_stride = tile.c_stride;
  tile.c = sums;
  tile.c_stride = kStride;
  kernel(tile);
  for (int64_t r = 0; r < rows; ++r) {
    for_each_vector(columns, [&](int64_t i, auto io)
                                 HWY_ATTR { io.store(load(sums + r * kStride + i), c + r * c_stride + i); });
  }
}

}  // namespace planish::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
