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
constexpr int64_t kLineBytes = 64;

HWY_INLINE void prefetch_row(const KeyBlock& block, int64_t row) {
  for (int64_t i = 0; i < block.ahead_size; i += kLineBytes)
    __builtin_prefetch(block.ahead + row * block.ahead_stride + i, 0, 2);
}

/// What weights count from. While no score is finite, any number will do but the peak itself.
HWY_INLINE Vec origin_of(Vec peak) {
  return hn::IfThenZeroElse(peak == splat(-kInfinity), peak);
}

HWY_INLINE Vec weight_from(Vec origin, Vec score) {
  return exp2_of_negative((score - origin) * splat(kLog2OfE));
}

template <int kKeys>
HWY_INLINE void score_keys(const float* query, const float* keys, int64_t stride, int64_t size, float* out) {
  Vec sums[kKeys];
  PLANISH_UNROLL for (int k = 0; k < kKeys; ++k) sums[k] = splat(0);
  for_each_vector(size, [&](int64_t i, auto io) PLANISH_INLINE {
    const Vec features = io.load(query + i);
    PLANISH_UNROLL for (int k = 0; k < kKeys; ++k) sums[k] =
        fma(features, io.load(keys + k * stride + i), sums[k]);
  });
  PLANISH_UNROLL for (int k = 0; k < kKeys; ++k) out[k] = sum_lanes(sums[k]);
}

void score_rows(const float* queries, int64_t count, const KeyBlock& given, float* scores) {
  constexpr int kAtOnce = 4;
  const KeyBlock keys = given;
  for (int64_t key = 0; key < keys.count;) {
    const int64_t taken = key + kAtOnce <= keys.count ? kAtOnce : 1;
    for (int64_t i = 0; i < taken; ++i) prefetch_row(keys, key + i);
    for (int64_t row = 0; row < count; ++row) {
      const float *const query = queries + row * keys.size, *const first = keys.rows + key * keys.stride;
      float* const out = scores + row * kKeyBlock + key;
      taken == 1 ? score_keys<1>(query, first, keys.stride, keys.size, out)
                 : score_keys<kAtOnce>(query, first, keys.stride, keys.size, out);
    }
    key += taken;
  }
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

void absorb_rows(float* scores, int64_t count, const KeyBlock& given, float* softmaxes) {
  const KeyBlock values = given;
  for (int64_t row = 0; row < count; ++row) {
    float *const weights = scores + row * kKeyBlock, *const softmax =
                                                         softmaxes + row * (kSoftmaxHeader + values.size);
    float* const result = softmax + kSoftmaxHeader;
    const Vec fading = weigh_row(weights, values.count, softmax);
    // The queries take turns at prefetching, so that memory is kept busy throughout.
    int64_t ahead = row, done = 0;
    const auto add = [&](auto vectors, auto io) PLANISH_INLINE {
      Vec sums[vectors.value];
      PLANISH_UNROLL for (int v = 0; v < vectors.value; ++v) sums[v] = splat(0);
      for (int64_t key = 0; key < values.count; ++key) {
        if (key == ahead) prefetch_row(values, key), ahead += count;
        PLANISH_UNROLL for (int v = 0; v < vectors.value; ++v) sums[v] =
            fma(io.load(values.rows + key * values.stride + done + v * kLanes), weights[key], sums[v]);
      }
      PLANISH_UNROLL for (int v = 0; v < vectors.value; ++v, done += kLanes)
          io.store(fma(io.load(result + done), fading, sums[v]), result + done);
    };
    while (done + 8 * kLanes <= values.size) add(std::integral_constant<int, 8>(), Whole());
    if (done + 4 * kLanes <= values.size) add(std::integral_constant<int, 4>(), Whole());
    while (done + kLanes <= values.size) add(std::integral_constant<int, 1>(), Whole());
    if (done < values.size) add(std::integral_constant<int, 1>(), Part{values.size - done});
  }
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
HWY_INLINE void multiply_all(const TileProduct& product, int64_t rows, const KeyBlock& block) {
  const int64_t share = kTileKeys * block.count / HWY_MAX(rows, 1);
  int64_t row = 0;
  for (int64_t ahead = 0; row + kTileKeys <= rows; row += kTileKeys) {
    for (int64_t i = 0; i < share; ++i) prefetch_row(block, ahead++);
    multiply_rows<kTileKeys, kVectors>(product, row);
  }
  for (; row < rows; ++row) multiply_rows<1, kVectors>(product, row);
}

void multiply_tile(const QueryTile& tile, const TileProduct& product, int64_t rows, const KeyBlock& block) {
  if (tile.width == kLanes) return multiply_all<1>(product, rows, block);
  if (tile.width == 2 * kLanes) return multiply_all<2>(product, rows, block);
  multiply_all<kTileVectors>(product, rows, block);
}

void score_tile(const QueryTile& tile, const KeyBlock& keys) {
  multiply_tile(tile, {keys.rows, keys.stride, 1, keys.size, tile.queries, nullptr, tile.scores}, keys.count,
                keys);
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
      values.size, values);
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
