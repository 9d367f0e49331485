// Attention in tiles with an online softmax, as in FlashAttention, so that the scores never reach the
// device's memory. A block of threads takes 64 queries through the keys, a tile at a time.
#pragma once

#include "backends/cuda/kernels/attention/head.hpp"
#include "backends/cuda/kernels/attention/tiles.hpp"

namespace planish::cuda {

inline constexpr uint32_t kTileThreads = kTileWarps * kWarp;

PLANISH_ANYWHERE uint32_t query_tiles(const Attention& attention) {
  return (attention.matrices[Attention::kResult].rows + kTileQueries - 1) / kTileQueries;
}

/// With zeros past the edges of the matrix.
template <class Element, int kRows, int kColumns>
PLANISH_DEVICE void fill_tile(Tile<Element, kRows, kColumns>& tile, const HeadMatrix& matrix,
                              int32_t first_row, DType element_type) {
  constexpr int32_t kVectors = kColumns / kVector, kRowsAtOnce = kTileThreads / kVectors;
  const int32_t row = threadIdx.x / kVectors, column = threadIdx.x % kVectors * kVector;
  if (matrix.layout.has_vectors && matrix.layout.dtype == element_type) {
    // All the loads are under way before the first store waits for one.
    Pack<Element, kVector> loaded[kRows / kRowsAtOnce];
    PLANISH_UNROLL
    for (int i = 0; i < kRows / kRowsAtOnce; ++i)
      loaded[i] = matrix.read_as_stored<Element>(first_row + row + i * kRowsAtOnce, column);
    PLANISH_UNROLL
    for (int i = 0; i < kRows / kRowsAtOnce; ++i)
      tile.template pack<kVector>(row + i * kRowsAtOnce, column) = loaded[i];
    return;
  }
  for (int32_t i = row; i < kRows; i += kRowsAtOnce)
    tile.template pack<kVector>(i, column) = cast_lanes<Element>(matrix.read<kVector>(first_row + i, column));
}

/// The softmax of one query's scores, as far as they have come.
class OnlineSoftmax {
 public:
  /// Turns more scores into weights. Returns the factor by which the earlier weights have shrunk.
  template <class Scores>
  PLANISH_DEVICE float weigh(Scores& scores) {
    const float before = peak_;
    PLANISH_UNROLL
    for (const auto& part : scores) {
      for (const float score : part.lanes) peak_ = larger(peak_, score);
    }
    peak_ = larger(peak_, __shfl_xor_sync(kEveryLane, peak_, 1));
    const float decay = softmax_weight(before, peak_);
    own_total_ *= decay;
    PLANISH_UNROLL
    for (auto& part : scores) {
      for (float& score : part.lanes) own_total_ += score = softmax_weight(score, peak_);
    }
    return decay;
  }

  PLANISH_DEVICE float total() const { return own_total_ + __shfl_xor_sync(kEveryLane, own_total_, 1); }

 private:
  float peak_ = -INFINITY;
  /// Of this lane's weights, relative to the peak.
  float own_total_ = 0;
};

/// All that the queries of one tile see. It is the same for every thread of the block.
PLANISH_DEVICE KeySpan keys_of_tile(const Head& head, int32_t first_query) {
  KeySpan all = head.visible_keys(first_query);
  const bool has_bounds = head.first_keys.layout.rows > 0 || head.end_keys.layout.rows > 0;
  const int32_t end = smaller(first_query + kTileQueries, head.result.layout.rows);
  for (int32_t query = first_query + 1; has_bounds && query < end; ++query) {
    const KeySpan own = head.visible_keys(query);
    all = {smaller(all.first, own.first), larger(all.end, own.end)};
  }
  return all;
}

template <class Tiles>
PLANISH_DEVICE void attend_in_tiles(const Attention& attention, const Operands& operands) {
  using Products = std::conditional_t<std::is_same_v<typename Tiles::Element, float>, FloatProducts<Tiles>,
                                      TensorCoreProducts<Tiles>>;
  Tiles& tiles = shared_memory_as<Tiles>();
  const Head head(attention, operands, blockIdx.x / query_tiles(attention));
  const DType dtype = head.result.layout.dtype;
  const TileLane lane;
  const int32_t first_query = blockIdx.x % query_tiles(attention) * kTileQueries;
  const int32_t query = first_query + lane.warp * kFragment + lane.row;
  const KeySpan visible = head.visible_keys(query), walked = keys_of_tile(head, first_query);
  // The mask is read in whole vectors.
  const int32_t start = walked.first / Tiles::kKeys * Tiles::kKeys;
  const auto fill_tokens = [&](int32_t first_key) {
    fill_tile(tiles.keys, head.keys, first_key, dtype);
    fill_tile(tiles.values, head.values, first_key, dtype);
    __syncthreads();
  };

  fill_tile(tiles.queries, head.queries, first_query, dtype);
  fill_tokens(start);
  Products products(tiles);
  OnlineSoftmax softmax;
  for (int32_t first_key = start; first_key < walked.end; first_key += Tiles::kKeys) {
    if (first_key > start) {
      __syncthreads();
      fill_tokens(first_key);
    }
    typename Tiles::Scores scores;
    products.score(scores);
    PLANISH_UNROLL
    for (int j = 0; j < Tiles::kKeys / 2 / kLanes; ++j) {
      const int32_t key = first_key + lane.first_key(j);
      const auto mask = head.mask.read<kLanes>(query, key);
      for (int i = 0; i < kLanes; ++i) {
        float& score = scores[j].lanes[i];
        score = visible.contains(key + i) ? score * attention.scale + mask.lanes[i] : -INFINITY;
      }
    }
    const float decay = softmax.weigh(scores);
    products.accumulate(scores, decay);
  }

  const float total = softmax.total();
  PLANISH_UNROLL
  for (int j = 0; j < Tiles::kDepth / kFragment; ++j) {
    Vector sums = products.sums(j);
    for (float& sum : sums.lanes) sum = weighted_mean(attention, sum, total);
    head.result.write(query, lane.first_column(j), sums);
  }
}

}  // namespace planish::cuda
