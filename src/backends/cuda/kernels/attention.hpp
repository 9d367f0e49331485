// Attention in tiles with a running softmax, so that the scores never reach the device's memory.
//
// A block of threads takes 32 queries through the keys, 64 at a time, in phases. `block.each(n, body)` shares
// n independent items among the threads and waits for them all; `block.multiply` is such a phase too, which a
// GPU gives to its tensor cores.
#pragma once

#include "backends/cuda/kernels/elements.hpp"

namespace planish::cuda {

inline constexpr int32_t kTileQueries = 32;
inline constexpr int32_t kTileKeys = 64;
/// The side of what a tensor core multiplies.
inline constexpr int32_t kFragment = 16;

/// A row-major matrix in the block's shared memory.
struct Tile {
  void* memory;
  int32_t pitch;
  DType dtype;

  PLANISH_ANYWHERE float at(int32_t row, int32_t column) const {
    return load(dtype, memory, row * pitch + column);
  }
  PLANISH_ANYWHERE void set(int32_t row, int32_t column, float value) const {
    store(dtype, memory, row * pitch + column, value);
  }
};

/// sums[kTileQueries, columns] += left[kTileQueries, depth] * right[depth, columns], in whole fragments.
struct TileProduct {
  Tile left, right, sums;
  int32_t depth, columns;
  bool is_right_transposed;
};

template <class Block>
PLANISH_ANYWHERE void multiply_plainly(const Block& block, const TileProduct& product) {
  block.each(kTileQueries * product.columns, [&](int32_t item) {
    const int32_t row = item / product.columns, column = item % product.columns;
    float sum = product.sums.at(row, column);
    for (int32_t i = 0; i < product.depth; ++i) {
      sum += product.left.at(row, i) *
             (product.is_right_transposed ? product.right.at(column, i) : product.right.at(i, column));
    }
    product.sums.set(row, column, sum);
  });
}

PLANISH_ANYWHERE int32_t whole_fragments(int32_t size) {
  return (size + kFragment - 1) / kFragment * kFragment;
}

/// How a block's shared memory is divided. Every tile starts on a multiple of 32 bytes, as tensor cores need.
struct AttentionTiles {
  PLANISH_ANYWHERE AttentionTiles(const Attention& attention, void* shared)
      : depth(whole_fragments(attention.matrices[Attention::kKeys].columns)),
        value_depth(whole_fragments(attention.matrices[Attention::kValues].columns)) {
    const auto take = [&](int32_t rows, int32_t columns, DType dtype) {
      const int32_t size = dtype == DType::float32 ? 4 : 2;
      // Rows that are 16 bytes longer than they need be start in different banks.
      const Tile tile{shared != nullptr ? static_cast<char*>(shared) + bytes : nullptr, columns + 16 / size,
                      dtype};
      bytes += rows * tile.pitch * size;
      return tile;
    };
    queries = take(kTileQueries, depth, attention.dtype);
    tokens = take(kTileKeys, larger(depth, value_depth), attention.dtype);
    scores = take(kTileQueries, kTileKeys, DType::float32);
    weights = take(kTileQueries, kTileKeys, attention.dtype);
    sums = take(kTileQueries, value_depth, DType::float32);
    state = take(kStateRows, kTileQueries, DType::float32);
  }

  /// The rows of `state`. For each query: the largest score so far, the sum of the weights relative to that,
  /// and the factor by which the last rise of that maximum rescales earlier weights.
  static constexpr int32_t kPeak = 0, kTotal = 1, kDecay = 2, kStateRows = 3;

  int32_t depth, value_depth;
  int32_t bytes = 0;
  /// `tokens` holds the keys, and then the values.
  Tile queries, tokens, scores, weights, sums, state;
};

PLANISH_ANYWHERE uint32_t query_tiles(const Attention& attention) {
  return (attention.matrices[Attention::kResult].rows + kTileQueries - 1) / kTileQueries;
}

PLANISH_ANYWHERE uint32_t block_count(const Attention& attention) {
  return attention.grid.count * query_tiles(attention);
}

template <class Block>
class AttentionBlock {
 public:
  PLANISH_ANYWHERE AttentionBlock(const Attention& attention, const Operands& operands, uint32_t index,
                                  const Block& block, void* shared)
      : attention_(attention),
        operands_(operands),
        block_(block),
        tiles_(attention, shared),
        head_(index / query_tiles(attention)),
        first_query_(index % query_tiles(attention) * kTileQueries) {}

  PLANISH_ANYWHERE void compute() const {
    block_.each(kTileQueries * tiles_.value_depth, [&](int32_t item) {
      tiles_.sums.set(item / tiles_.value_depth, item % tiles_.value_depth, 0);
    });
    block_.each(kTileQueries, [&](int32_t row) {
      tiles_.state.set(Tiles::kPeak, row, -INFINITY);
      tiles_.state.set(Tiles::kTotal, row, 0);
    });
    fill(tiles_.queries, Attention::kQueries, first_query_, kTileQueries);
    for (int32_t first_key = 0; first_key < key_count(); first_key += kTileKeys) {
      fill(tiles_.tokens, Attention::kKeys, first_key, kTileKeys);
      score(first_key);
      weigh();
      fill(tiles_.tokens, Attention::kValues, first_key, kTileKeys);
      block_.multiply({tiles_.weights, tiles_.tokens, tiles_.sums, kTileKeys, tiles_.value_depth, false});
    }
    write_result();
  }

 private:
  using Tiles = AttentionTiles;

  PLANISH_ANYWHERE int32_t key_count() const { return attention_.matrices[Attention::kValues].rows; }

  /// With zeros past the edges of the matrix.
  PLANISH_ANYWHERE void fill(const Tile& tile, int input, int32_t first_row, int32_t rows) const {
    const Attention::Matrix& matrix = attention_.matrices[input];
    const int32_t start = attention_.grid.offset(input, head_);
    const int32_t packs = whole_fragments(matrix.columns) / kLanes;
    block_.each(rows * packs, [&](int32_t item) {
      const int32_t row = first_row + item / packs, column = item % packs * kLanes;
      Pack<float, kLanes> values{};
      if (row < matrix.rows && column < matrix.columns) {
        const int32_t offset = start + row * matrix.row_stride + column * matrix.column_stride;
        if (matrix.has_lanes) values = load_lanes<float, kLanes>(tile.dtype, operands_.inputs[input], offset);
        for (int i = 0; i < kLanes; ++i) {
          if (!matrix.has_lanes && column + i < matrix.columns)
            values.lanes[i] = load(tile.dtype, operands_.inputs[input], offset + i * matrix.column_stride);
        }
      }
      store_lanes(tile.dtype, tile.memory, item / packs * tile.pitch + column, values);
    });
  }

  PLANISH_ANYWHERE void score(int32_t first_key) const {
    const Tile& scores = tiles_.scores;
    block_.each(kTileQueries * kTileKeys,
                [&](int32_t item) { scores.set(item / kTileKeys, item % kTileKeys, 0); });
    block_.multiply({tiles_.queries, tiles_.tokens, scores, tiles_.depth, kTileKeys, true});
    const Attention::Matrix& mask = attention_.matrices[Attention::kMask];
    const int32_t mask_start = attention_.grid.offset(Attention::kMask, head_);
    block_.each(kTileQueries * kTileKeys, [&](int32_t item) {
      const int32_t row = item / kTileKeys, column = item % kTileKeys;
      const int32_t query = first_query_ + row, key = first_key + column;
      float value = key < key_count() ? scores.at(row, column) * attention_.scale : -INFINITY;
      if (query < mask.rows && key < mask.columns) {
        value += load(attention_.mask_type, operands_.inputs[Attention::kMask],
                      mask_start + query * mask.row_stride + key * mask.column_stride);
      }
      scores.set(row, column, value);
    });
  }

  /// exp(score - peak), but 0 for a masked key even if all keys so far are masked.
  PLANISH_ANYWHERE static float weight(float score, float peak) {
    return score == -INFINITY ? 0 : expf(score - peak);
  }

  PLANISH_ANYWHERE void weigh() const {
    const Tile& state = tiles_.state;
    block_.each(kTileQueries, [&](int32_t row) {
      const float before = state.at(Tiles::kPeak, row);
      float peak = before;
      for (int32_t key = 0; key < kTileKeys; ++key) peak = larger(peak, tiles_.scores.at(row, key));
      state.set(Tiles::kPeak, row, peak);
      state.set(Tiles::kDecay, row, weight(before, peak));
    });
    block_.each(kTileQueries * kTileKeys, [&](int32_t item) {
      const int32_t row = item / kTileKeys, key = item % kTileKeys;
      tiles_.weights.set(row, key, weight(tiles_.scores.at(row, key), state.at(Tiles::kPeak, row)));
    });
    block_.each(kTileQueries, [&](int32_t row) {
      float total = state.at(Tiles::kTotal, row) * state.at(Tiles::kDecay, row);
      for (int32_t key = 0; key < kTileKeys; ++key) total += tiles_.weights.at(row, key);
      state.set(Tiles::kTotal, row, total);
    });
    block_.each(kTileQueries * tiles_.value_depth, [&](int32_t item) {
      const int32_t row = item / tiles_.value_depth, column = item % tiles_.value_depth;
      tiles_.sums.set(row, column, tiles_.sums.at(row, column) * state.at(Tiles::kDecay, row));
    });
  }

  PLANISH_ANYWHERE void write_result() const {
    const Attention::Matrix& result = attention_.matrices[Attention::kResult];
    const int32_t start = attention_.grid.offset(Attention::kResult, head_);
    block_.each(smaller(kTileQueries, result.rows - first_query_) * result.columns, [&](int32_t item) {
      const int32_t row = item / result.columns, column = item % result.columns;
      const float total = tiles_.state.at(Tiles::kTotal, row);
      // A total that is 0 or NaN means that the softmax was all NaN.
      const bool is_zero = !(total > 0) && (attention_.zeroes_nan || key_count() == 0);
      store(attention_.dtype, operands_.output,
            start + (first_query_ + row) * result.row_stride + column * result.column_stride,
            is_zero ? 0 : tiles_.sums.at(row, column) / total);
    });
  }

  const Attention& attention_;
  const Operands& operands_;
  const Block& block_;
  const Tiles tiles_;
  uint32_t head_;
  int32_t first_query_;
};

}  // namespace planish::cuda
