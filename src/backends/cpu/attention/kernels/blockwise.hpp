// Attention a block of keys at a time. Each query keeps a running softmax: the peak of its scores so far, the
// sum of their exponentials from that peak, and the sum of the values with those weights.
#pragma once

#include "backends/cpu/simd/layout.hpp"

namespace planish::cpu {

/// The keys and the values of such a block fit the first-level cache together, at the usual size of a head.
inline constexpr int64_t kKeyBlock = 64;

/// Up to `kKeyBlock` keys or values, each a row of `size` floats.
struct KeyBlock {
  const float* rows;
  int64_t count;
  int64_t size;
  int64_t stride;
};

/// Later keys and values, as they are stored, to fetch while a kernel works. A core reads two streams at once
/// half as fast again as one, so the kernel for a block's keys fetches the first half of both of the next
/// blocks, and that for its values the second half.
struct Lookahead {
  const std::byte *keys, *values;
  /// To go on in each, for every two floats of the block at hand.
  int64_t element_bytes;
};

/// One query's running softmax is this many floats, followed by its weighted values.
inline constexpr int64_t kPeak = 0, kWeightSum = 1, kSoftmaxHeader = 2;

/// Queries side by side, one in each vector lane. Keys and values are then only broadcast, so they are read
/// as they lie, with no packing. Each array has rows of `width` floats.
struct QueryTile {
  int64_t width;
  /// A row for each feature, already scaled.
  float* queries;
  /// A row for each key of a block.
  float* scores;
  /// Rows as in one query's running softmax.
  float* softmax;
};

struct BlockwiseKernels {
  /// For a few queries that are dense rows. `scores` has a row of `kKeyBlock` for each.
  void (*score_rows)(const float* queries, int64_t count, const KeyBlock& keys, Lookahead, float* scores);
  void (*absorb_rows)(float* scores, int64_t count, const KeyBlock& values, Lookahead, float* softmaxes);
  /// Adds the keys of `other` to `softmax`.
  void (*merge)(float* softmax, const float* other, int64_t size);

  void (*score_tile)(const QueryTile&, const KeyBlock& keys);
  /// `bias` has a value for each key, or is null.
  void (*absorb_tile)(const QueryTile&, const float* bias, const KeyBlock& values);
  /// Divides the values by the sums, and makes the sum NaN where a result is not finite.
  void (*finish_tile)(const QueryTile&, int64_t size);

  /// cap * tanh(score / cap).
  void (*soften)(float* scores, int64_t count, float cap);
  /// Rows of a scale and `size` codes.
  void (*widen_int8)(const std::byte* rows, int64_t row_bytes, int64_t count, int64_t size, float* out);
  /// A tile's width is a multiple of the first, up to the second.
  int64_t lanes, max_width;
};

const BlockwiseKernels& blockwise_kernels();

}  // namespace planish::cpu
