#include "backends/cpu/attention/kernels/blockwise.hpp"

#include "backends/cpu/simd/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/attention/kernels/blockwise.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/math-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace planish::cpu::HWY_NAMESPACE {
namespace {

// Three vectors of queries by this many keys fill the registers: 16 in AVX2, and 32 in AVX-512 and NEON.
constexpr int kTileVectors = 3;
constexpr int kTileKeys = HWY_TARGET == HWY_AVX2 ? 4 : 8;
constexpr int kKeysAtOnce = 4;
constexpr int64_t kLineBytes = 64;

template <int kFloats>
HWY_INLINE void fetch_for(Lookahead& ahead) {
  PLANISH_UNROLL for (int64_t i = 0; i < kFloats / 2 * 4; i += kLineBytes) {
    prefetch_to_l2(ahead.keys + i);
    prefetch_to_l2(ahead.values + i);
  }
  ahead.keys += kFloats / 2 * ahead.element_bytes;
  ahead.values += kFloats / 2 * ahead.element_bytes;
}

/// What weights count from. While no score is finite, any number will do but the peak itself.
HWY_INLINE Vec origin_of(Vec peak) {
  return hn::IfThenZeroElse(peak == splat(-kInfinity), peak);
}

HWY_INLINE Vec weight_from(Vec origin, Vec score) {
  return exp2_of_negative((score - origin) * splat(kLog2OfE));
}

/// Calls `visit(first, rows)` for up to three rows at a time, with `rows` as a type.
template <class Visit>
HWY_INLINE void for_each_few(int64_t count, Visit visit) {
  int64_t first = 0;
  for (; count - first == 3 || count - first > 4; first += 3) visit(first, std::integral_constant<int, 3>());
  for (; count - first >= 2; first += 2) visit(first, std::integral_constant<int, 2>());
  if (first < count) visit(first, std::integral_constant<int, 1>());
}

/// out[i] is the sum of the lanes of sums[i].
HWY_INLINE void store_lane_sums(const Vec (&sums)[kKeysAtOnce], float* out) {
#if HWY_TARGET == HWY_SCALAR
  for (const Vec sum : sums) *out++ = hn::GetLane(sum);
#else
  const auto folded = [](Vec a, Vec b) PLANISH_INLINE {
    return hn::InterleaveLower(Floats(), a, b) + hn::InterleaveUpper(Floats(), a, b);
  };
  // Each four lanes then hold one part of each sum.
  HWY_ALIGN float parts[kLanes];
  store(folded(folded(sums[0], sums[2]), folded(sums[1], sums[3])), parts);
  const hn::FixedTag<float, 4> quad;
  auto total = hn::Load(quad, parts);
  PLANISH_UNROLL for (int64_t i = 4; i < kLanes; i += 4) total += hn::Load(quad, parts + i);
  hn::StoreU(total, quad, out);
#endif
}

template <int kRows>
HWY_NOINLINE void score_few(const float* queries, const KeyBlock& given, Lookahead ahead, float* scores) {
  const KeyBlock block = given;
  for (int64_t first = 0; first < block.count; first += kKeysAtOnce) {
    // The last key stands in for those past the end, whose scores nobody reads.
    const float* keys[kKeysAtOnce];
    PLANISH_UNROLL for (int k = 0; k < kKeysAtOnce; ++k) keys[k] =
        block.rows + HWY_MIN(first + k, block.count - 1) * block.stride;
    Vec sums[kRows][kKeysAtOnce];
    PLANISH_UNROLL for (int i = 0; i < kRows * kKeysAtOnce; ++i) sums[i / kKeysAtOnce][i % kKeysAtOnce] =
        splat(0);
    for_each_vector(block.size, [&](int64_t i, auto io) PLANISH_INLINE {
      fetch_for<kKeysAtOnce * kLanes>(ahead);
      Vec features[kRows];
      PLANISH_UNROLL for (int r = 0; r < kRows; ++r) features[r] = io.load(queries + r * block.size + i);
      PLANISH_UNROLL for (int k = 0; k < kKeysAtOnce; ++k) {
        const Vec key = io.load(keys[k] + i);
        PLANISH_UNROLL for (int r = 0; r < kRows; ++r) sums[r][k] = fma(features[r], key, sums[r][k]);
      }
    });
    PLANISH_UNROLL for (int r = 0; r < kRows; ++r) store_lane_sums(sums[r], scores + r * kKeyBlock + first);
  }
}

void score_rows(const float* queries, int64_t count, const KeyBlock& keys, Lookahead ahead, float* scores) {
  for_each_few(count, [&](int64_t first, auto rows) HWY_ATTR {
    score_few<rows.value>(queries + first * keys.size, keys, ahead, scores + first * kKeyBlock);
  });
}

/// Turns scores into weights, and returns the factor for the earlier ones.
HWY_INLINE Vec weigh_row(float* scores, int64_t count, float* softmax) {
  Vec peak = splat(softmax[kPeak]), sum = splat(0);
  for_each_vector(count, [&](int64_t i, auto io)
                             PLANISH_INLINE { peak = hn::Max(peak, io.load(scores + i, -kInfinity)); });
  peak = splat(max_lane(peak));
  const Vec origin = origin_of(peak), fading = weight_from(origin, splat(softmax[kPeak]));
  for_each_vector(count, [&](int64_t i, auto io) PLANISH_INLINE {
    const Vec weight = weight_from(origin, io.load(scores + i, -kInfinity));
    io.store(weight, scores + i);
    sum += weight;
  });
  softmax[kPeak] = hn::GetLane(peak);
  softmax[kWeightSum] = softmax[kWeightSum] * hn::GetLane(fading) + sum_lanes(sum);
  return fading;
}

template <int kRows>
HWY_NOINLINE void absorb_few(float* weights, const KeyBlock& given, Lookahead ahead, float* softmaxes) {
  constexpr int kWidest = kRows == 1 ? 8 : 4;
  const KeyBlock values = given;
  const int64_t softmax_floats = kSoftmaxHeader + values.size;
  float fadings[kRows];
  for (int r = 0; r < kRows; ++r)
    fadings[r] =
        hn::GetLane(weigh_row(weights + r * kKeyBlock, values.count, softmaxes + r * softmax_floats));
  int64_t done = 0;
  const auto add = [&](auto vectors, auto io) PLANISH_INLINE {
    constexpr int kVectors = vectors.value;
    Vec sums[kRows][kVectors];
    PLANISH_UNROLL for (int i = 0; i < kRows * kVectors; ++i) sums[i / kVectors][i % kVectors] = splat(0);
    const float* row = values.rows + done;
    for (int64_t key = 0; key < values.count; ++key, row += values.stride) {
      fetch_for<kVectors * kLanes>(ahead);
      Vec factors[kRows];
      PLANISH_UNROLL for (int r = 0; r < kRows; ++r) factors[r] = splat(weights[r * kKeyBlock + key]);
      PLANISH_UNROLL for (int v = 0; v < kVectors; ++v) {
        const Vec value = io.load(row + v * kLanes);
        PLANISH_UNROLL for (int r = 0; r < kRows; ++r) sums[r][v] = fma(factors[r], value, sums[r][v]);
      }
    }
    PLANISH_UNROLL for (int i = 0; i < kRows * kVectors; ++i) {
      float* const result =
          softmaxes + i / kVectors * softmax_floats + kSoftmaxHeader + done + i % kVectors * kLanes;
      io.store(fma(io.load(result), fadings[i / kVectors], sums[i / kVectors][i % kVectors]), result);
    }
    done += kVectors * kLanes;
  };
  while (done + kWidest * kLanes <= values.size) add(std::integral_constant<int, kWidest>(), Whole());
  while (done + 2 * kLanes <= values.size) add(std::integral_constant<int, 2>(), Whole());
  while (done < values.size) add(std::integral_constant<int, 1>(), Part{HWY_MIN(kLanes, values.size - done)});
}

void absorb_rows(float* scores, int64_t count, const KeyBlock& values, Lookahead ahead, float* softmaxes) {
  for_each_few(count, [&](int64_t first, auto rows) HWY_ATTR {
    absorb_few<rows.value>(scores + first * kKeyBlock, values, ahead,
                           softmaxes + first * (kSoftmaxHeader + values.size));
  });
}

void merge(float* softmax, const float* other, int64_t size) {
  const Vec peak = hn::Max(splat(softmax[kPeak]), splat(other[kPeak])), origin = origin_of(peak);
  const Vec own = weight_from(origin, splat(softmax[kPeak])),
            theirs = weight_from(origin, splat(other[kPeak]));
  softmax[kPeak] = hn::GetLane(peak);
  for_each_vector(1 + size, [&](int64_t i, auto io) HWY_ATTR {
    io.store(fma(io.load(other + kWeightSum + i), theirs, io.load(softmax + kWeightSum + i) * own),
             softmax + kWeightSum + i);
  });
}

/// out[row] = out[row] * fading + the sum over steps of a[row, step] * b[step]; without `fading`, the sum
/// alone.
struct TileProduct {
  const float* a;
  int64_t row_stride, step_stride, steps;
  const float *b, *fading;
  float* out;
};

template <int kRows, int kVectors>
HWY_NOINLINE void multiply_rows(const TileProduct& product, int64_t first) {
  constexpr int64_t kWidth = kVectors * kLanes;
  Vec sums[kRows][kVectors];
  PLANISH_UNROLL for (int i = 0; i < kRows * kVectors; ++i) sums[i / kVectors][i % kVectors] = splat(0);
  const int64_t row_stride = product.row_stride, step_stride = product.step_stride;
  const float *a = product.a + first * row_stride, *const end = product.b + product.steps * kWidth;
  _Pragma("GCC unroll 2") for (const float* b = product.b; b < end; b += kWidth, a += step_stride) {
    Vec lanes[kVectors];
    PLANISH_UNROLL for (int v = 0; v < kVectors; ++v) lanes[v] = load(b + v * kLanes);
    PLANISH_UNROLL for (int r = 0; r < kRows; ++r) {
      const Vec factor = splat(a[r * row_stride]);
      PLANISH_UNROLL for (int v = 0; v < kVectors; ++v) sums[r][v] = fma(factor, lanes[v], sums[r][v]);
    }
  }
  float* const out = product.out + first * kWidth;
  const float* const fading = product.fading;
  PLANISH_UNROLL for (int i = 0; i < kRows * kVectors; ++i) {
    const Vec sum = sums[i / kVectors][i % kVectors];
    store(fading != nullptr ? fma(load(out + i * kLanes), load(fading + i % kVectors * kLanes), sum) : sum,
          out + i * kLanes);
  }
}

template <int kVectors>
HWY_INLINE void multiply_all(const TileProduct& product, int64_t rows) {
  int64_t row = 0;
  for (; row + kTileKeys <= rows; row += kTileKeys) multiply_rows<kTileKeys, kVectors>(product, row);
  for (; row < rows; ++row) multiply_rows<1, kVectors>(product, row);
}

void multiply_tile(const QueryTile& tile, const TileProduct& product, int64_t rows) {
  if (tile.width == kLanes) return multiply_all<1>(product, rows);
  if (tile.width == 2 * kLanes) return multiply_all<2>(product, rows);
  multiply_all<kTileVectors>(product, rows);
}

void score_tile(const QueryTile& tile, const KeyBlock& keys) {
  multiply_tile(tile, {keys.rows, keys.stride, 1, keys.size, tile.queries, nullptr, tile.scores}, keys.count);
}

void absorb_tile(const QueryTile& tile, const float* bias, const KeyBlock& values) {
  const int64_t width = tile.width, count = values.count;
  HWY_ALIGN float fadings[kTileVectors * kLanes];
  for (int64_t lane = 0; lane < width; lane += kLanes) {
    float *const scores = tile.scores + lane, *const softmax = tile.softmax + lane;
    const Vec old_peak = load(softmax + kPeak * width);
    Vec peak = old_peak, sum = splat(0);
    for (int64_t key = 0; key < count; ++key) {
      Vec score = load(scores + key * width);
      if (bias != nullptr) store(score += splat(bias[key]), scores + key * width);
      peak = hn::Max(peak, score);
    }
    const Vec origin = origin_of(peak), fading = weight_from(origin, old_peak);
    for (int64_t key = 0; key < count; ++key) {
      const Vec weight = weight_from(origin, load(scores + key * width));
      store(weight, scores + key * width);
      sum += weight;
    }
    store(peak, softmax + kPeak * width);
    store(fma(load(softmax + kWeightSum * width), fading, sum), softmax + kWeightSum * width);
    store(fading, fadings + lane);
  }
  multiply_tile(
      tile,
      {values.rows, 1, values.stride, count, tile.scores, fadings, tile.softmax + kSoftmaxHeader * width},
      values.size);
}

void finish_tile(const QueryTile& tile, int64_t size) {
  for (int64_t lane = 0; lane < tile.width; lane += kLanes) {
    float* const sum = tile.softmax + kWeightSum * tile.width + lane;
    const Vec factor = splat(1) / load(sum);
    Vec spoilt = splat(0);
    for (int64_t feature = 0; feature < size; ++feature) {
      float* const result = sum + (feature + 1) * tile.width;
      store(load(result) * factor, result);
      spoilt = fma(load(result), 0, spoilt);
    }
    store(load(sum) + spoilt, sum);
  }
}

void soften(float* scores, int64_t count, float cap) {
  for_each_vector(count, [&](int64_t i, auto io) HWY_ATTR {
    io.store(tanh(io.load(scores + i) * splat(1 / cap)) * splat(cap), scores + i);
  });
}

void widen_int8(const std::byte* rows, int64_t row_bytes, int64_t count, int64_t size, float* out) {
  for (int64_t row = 0; row < count; ++row, rows += row_bytes, out += size) {
    const float scale = *reinterpret_cast<const float*>(rows);
    const auto* const codes = reinterpret_cast<const int8_t*>(rows + sizeof scale);
    int64_t i = 0;
    for (; i + kLanes <= size; i += kLanes) {
      const auto whole =
          hn::PromoteTo(hn::RebindToSigned<Floats>(), hn::LoadU(hn::Rebind<int8_t, Floats>(), codes + i));
      store(hn::ConvertTo(Floats(), whole) * splat(scale), out + i);
    }
    for (; i < size; ++i) out[i] = static_cast<float>(codes[i]) * scale;
  }
}

BlockwiseKernels make_table() {
  return {score_rows,  absorb_rows, merge,      score_tile, absorb_tile,
          finish_tile, soften,      widen_int8, kLanes,     kTileVectors * kLanes};
}

}  // namespace
}  // namespace planish::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace planish::cpu {
PLANISH_EXPORT_KERNELS(BlockwiseKernels, blockwise_kernels)
}
#endif
