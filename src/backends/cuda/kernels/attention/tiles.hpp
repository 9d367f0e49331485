// The shared memory of tiled attention, and its two matrix products: on tensor cores for 16-bit floats, and
// by fused multiply-adds for float32.
//
// A warp has 16 queries, and two neighbouring lanes share each. Of every 8 keys the first lane has the first
// 4 scores, and of every 16 columns of the result it has the first 8.
#pragma once

#include <mma.h>

#include "backends/cuda/kernels/teams.hpp"

namespace planish::cuda {

/// The side of what a tensor core multiplies.
inline constexpr int32_t kFragment = 16;
inline constexpr int32_t kTileWarps = 4;
inline constexpr int32_t kTileQueries = kTileWarps * kFragment;

/// Rows that are 32 bytes longer than they need be start in different banks. PTX allows wmma no less.
template <class Element, int kRows, int kColumns>
struct alignas(32) Tile {
  static constexpr int32_t kPitch = kColumns + 32 / sizeof(Element);

  template <int kCount>
  PLANISH_DEVICE Pack<Element, kCount>& pack(int32_t row, int32_t column) {
    return pack_at<Element, kCount>(at, row * kPitch + column);
  }

  Element at[kRows][kPitch];
};

template <class Type, int kHeadDepth>
struct AttentionTiles {
  using Element = Type;
  static constexpr int32_t kDepth = kHeadDepth;
  /// Some GPUs allow a block only 99 KiB.
  static constexpr int32_t kKeys = sizeof(Element) * kDepth > 256 ? 32 : 64;
  /// A lane's scores or weights.
  using Scores = Pack<float, kLanes>[kKeys / 2 / kLanes];

  /// Holds the scores, then the weights, and at the end the results.
  union OfWarp {
    Tile<float, kFragment, kKeys> floats;
    struct {
      Tile<Element, kFragment, kKeys> weights;
      Tile<float, kFragment, kFragment> decays;
    } factors;
  };

  Tile<Element, kTileQueries, kDepth> queries;
  Tile<Element, kKeys, kDepth> keys, values;
  OfWarp of_warps[kTileWarps];
};

/// A thread's share of the tiles.
struct TileLane {
  PLANISH_DEVICE int32_t first_key(int part) const { return (2 * part + half) * kLanes; }
  PLANISH_DEVICE int32_t first_column(int fragment) const { return fragment * kFragment + half * kVector; }

  int32_t warp = threadIdx.x / kWarp, row = threadIdx.x % kWarp / 2, half = threadIdx.x % 2;
};

namespace wmma = nvcuda::wmma;

template <class Tiles>
class TensorCoreProducts {
 public:
  /// The tile of queries must be full.
  PLANISH_DEVICE explicit TensorCoreProducts(Tiles& tiles) : tiles_(tiles), own_(tiles.of_warps[lane_.warp]) {
    PLANISH_UNROLL
    for (int i = 0; i < kAcross; ++i) {
      load_from(queries_[i], tiles.queries, lane_.warp, i);
      wmma::fill_fragment(sums_[i], 0.0F);
    }
  }

  PLANISH_DEVICE void score(typename Tiles::Scores& scores) {
    PLANISH_UNROLL
    for (int j = 0; j < kDown; ++j) {
      Sums sums;
      wmma::fill_fragment(sums, 0.0F);
      PLANISH_UNROLL
      for (int i = 0; i < kAcross; ++i) {
        Right<wmma::col_major> keys;
        load_from(keys, tiles_.keys, j, i);
        wmma::mma_sync(sums, queries_[i], keys, sums);
      }
      wmma::store_matrix_sync(&own_.floats.at[0][j * kFragment], sums, own_.floats.kPitch,
                              wmma::mem_row_major);
    }
    __syncwarp();
    PLANISH_UNROLL
    for (int j = 0; j < 2 * kDown; ++j)
      scores[j] = own_.floats.template pack<kLanes>(lane_.row, lane_.first_key(j));
    __syncwarp();
  }

  /// sums = sums * decay + weights * values.
  PLANISH_DEVICE void accumulate(const typename Tiles::Scores& weights, float decay) {
    auto& [weight_tile, decay_tile] = own_.factors;
    PLANISH_UNROLL
    for (int j = 0; j < 2 * kDown; ++j)
      weight_tile.template pack<kLanes>(lane_.row, lane_.first_key(j)) = cast_lanes<Element>(weights[j]);
    // Which rows a thread holds of a fragment is unspecified, so their decays reach it as a fragment too.
    for (float& factor : decay_tile.template pack<kVector>(lane_.row, lane_.first_column(0)).lanes)
      factor = decay;
    __syncwarp();
    Sums decays;
    wmma::load_matrix_sync(decays, &decay_tile.at[0][0], decay_tile.kPitch, wmma::mem_row_major);
    PLANISH_UNROLL
    for (Sums& sums : sums_) {
      for (int i = 0; i < Sums::num_elements; ++i) sums.x[i] *= decays.x[i];
    }
    PLANISH_UNROLL
    for (int j = 0; j < kDown; ++j) {
      Left left;
      load_from(left, weight_tile, 0, j);
      PLANISH_UNROLL
      for (int i = 0; i < kAcross; ++i) {
        Right<wmma::row_major> values;
        load_from(values, tiles_.values, j, i);
        wmma::mma_sync(sums_[i], left, values, sums_[i]);
      }
    }
  }

  PLANISH_DEVICE Vector sums(int fragment) {
    __syncwarp();
    wmma::store_matrix_sync(&own_.floats.at[0][0], sums_[fragment], own_.floats.kPitch, wmma::mem_row_major);
    __syncwarp();
    return own_.floats.template pack<kVector>(lane_.row, lane_.first_column(0));
  }

 private:
  using Element = typename Tiles::Element;
  using Left = wmma::fragment<wmma::matrix_a, kFragment, kFragment, kFragment, Element, wmma::row_major>;
  template <class Order>
  using Right = wmma::fragment<wmma::matrix_b, kFragment, kFragment, kFragment, Element, Order>;
  using Sums = wmma::fragment<wmma::accumulator, kFragment, kFragment, kFragment, float>;
  /// Fragments along the depth, and along the keys.
  static constexpr int kAcross = Tiles::kDepth / kFragment, kDown = Tiles::kKeys / kFragment;

  template <class Fragment, class Source>
  PLANISH_DEVICE static void load_from(Fragment& fragment, const Source& tile, int down, int across) {
    wmma::load_matrix_sync(fragment, &tile.at[down * kFragment][across * kFragment], Source::kPitch);
  }

  const TileLane lane_;
  Tiles& tiles_;
  typename Tiles::OfWarp& own_;
  Left queries_[kAcross];
  Sums sums_[kAcross];
};

template <class Tiles>
class FloatProducts {
 public:
  PLANISH_DEVICE explicit FloatProducts(Tiles& tiles) : tiles_(tiles) {}

  PLANISH_DEVICE void score(typename Tiles::Scores& scores) {
    for (auto& part : scores) part = {};
    for (int32_t column = 0; column < Tiles::kDepth; column += kLanes) {
      const auto query = tiles_.queries.template pack<kLanes>(lane_.warp * kFragment + lane_.row, column);
      PLANISH_UNROLL
      for (int j = 0; j < Tiles::kKeys / 2; ++j) {
        const auto key = tiles_.keys.template pack<kLanes>(lane_.first_key(j / kLanes) + j % kLanes, column);
        float& score = scores[j / kLanes].lanes[j % kLanes];
        for (int i = 0; i < kLanes; ++i) score += query.lanes[i] * key.lanes[i];
      }
    }
  }

  PLANISH_DEVICE void accumulate(const typename Tiles::Scores& weights, float decay) {
    auto& weight_tile = tiles_.of_warps[lane_.warp].floats;
    PLANISH_UNROLL
    for (int j = 0; j < Tiles::kKeys / 2 / kLanes; ++j)
      weight_tile.template pack<kLanes>(lane_.row, lane_.first_key(j)) = weights[j];
    __syncwarp();
    PLANISH_UNROLL
    for (Vector& sums : sums_) {
      for (float& sum : sums.lanes) sum *= decay;
    }
    for (int32_t key = 0; key < Tiles::kKeys; ++key) {
      const float weight = weight_tile.at[lane_.row][key];
      PLANISH_UNROLL
      for (int j = 0; j < kAcross; ++j) {
        const Vector values = tiles_.values.template pack<kVector>(key, lane_.first_column(j));
        for (int i = 0; i < kVector; ++i) sums_[j].lanes[i] += weight * values.lanes[i];
      }
    }
  }

  PLANISH_DEVICE Vector sums(int fragment) const { return sums_[fragment]; }

 private:
  static constexpr int kAcross = Tiles::kDepth / kFragment;

  const TileLane lane_;
  Tiles& tiles_;
  Vector sums_[kAcross]{};
};

}  // namespace planish::cuda
