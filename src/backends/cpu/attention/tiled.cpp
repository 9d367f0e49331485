// Attention for many queries, a tile of them at a time, over the blocks of keys that the tile sees.
#include <cmath>
#include <cstring>
#include <numeric>

#include "backends/cpu/attention/blockwise.hpp"
#include "backends/cpu/gemm/kernels/fp32.hpp"
#include "backends/cpu/reduction/kernels/rows.hpp"

namespace planish::cpu {
namespace {

class TiledAttention : public BlockwiseAttention {
 public:
  TiledAttention(const BindRequest& request, const AttentionLayout& layout)
      : BlockwiseAttention(request, layout),
        // With more heads a tile has fewer positions, whose ranges differ less.
        tile_heads_(std::gcd(alike_heads, ceil_div(kernels->max_width, 4))),
        tile_queries_(kernels->max_width / tile_heads_),
        tiles_(ceil_div(out.rows, tile_queries_)),
        mask_is_per_key_(params.mask && mask.row_stride == 0 && mask.column_stride == 1 &&
                         (tile_heads_ == 1 || heads == 0 || mask.offset(1) == 0)),
        queries_(scratch_bytes, kernels->max_width * q.columns),
        scores_(scratch_bytes, kernels->max_width * kKeyBlock),
        softmax_(scratch_bytes, kernels->max_width * softmax_floats()),
        visible_(scratch_bytes, tile_queries_) {
    parallel_for =
        ParallelFor(request, threads_for(machine::cycles_at(0.5, flops()), request.threads), scratch_bytes);
  }

  void run(const Frame& frame) const {
    if (out.columns == 0) return;
    parallel_for.run(frame, heads / tile_heads_ * tiles_, [&](int64_t task, std::byte* scratch) {
      const FlushDenormals flush;
      const Heads some = heads_at(task / tiles_ * tile_heads_, tile_heads_);
      const Range queries = overlap({task % tiles_ * tile_queries_, tile_queries_},
                                    live_queries.of(frame, some.first / heads_each));
      if (queries.count > 0) attend(frame, some, queries, scratch);
    });
  }

  ParallelFor parallel_for;

 private:
  /// The lanes of the tile hold the queries of each head in turn.
  void attend(const Frame& frame, const Heads& some, Range queries, std::byte* scratch) const {
    const QueryTile tile = start_tile(frame, some, queries, scratch);
    const std::span visible(visible_.in(scratch), queries.count);
    int64_t first = keys, end = 0;
    for (int64_t i = 0; i < queries.count; ++i) {
      visible[i] = visible_keys(frame, some.first, queries.first + i);
      if (visible[i].count > 0)
        first = std::min(first, visible[i].first), end = std::max(end, visible[i].end());
    }
    for_each_key_block({first, end - first}, [&](Range block) {
      count_work(tile.width * block.count * (q.columns + out.columns) / kPanel);
      kernels->score_tile(tile, key_rows.block(frame, some.key_start, block, scratch));
      if (params.softcap > 0) kernels->soften(tile.scores, block.count * tile.width, params.softcap);
      if (params.mask && !mask_is_per_key_) add_mask(frame, some, queries, block, tile);
      hide_keys(some, visible, block, tile);
      kernels->absorb_tile(tile, mask_is_per_key_ ? mask_at(frame, some.first, 0, block.first) : nullptr,
                           value_rows.block(frame, some.value_start, block, scratch));
    });
    store_results(frame, some, queries, tile, scratch);
  }

  QueryTile start_tile(const Frame& frame, const Heads& some, Range queries, std::byte* scratch) const {
    const int64_t width = round_up(some.count * queries.count, kernels->lanes);
    const QueryTile tile{width, queries_.in(scratch), scores_.in(scratch), softmax_.in(scratch)};
    if (width > some.count * queries.count) std::fill_n(tile.queries, width * q.columns, 0.0F);
    for (int64_t i = 0; i < some.count; ++i) {
      gemm_kernels().transpose(query_at(frame, some.first + i, queries.first), q.row_stride, queries.count,
                               q.columns, tile.queries + i * queries.count, width);
    }
    row_kernels().scale(tile.queries, params.scale, tile.queries, width * q.columns);
    std::memset(tile.softmax, 0, width * softmax_floats() * kFloatBytes);
    std::fill_n(tile.softmax + kPeak * width, width, -kInfinity);
    return tile;
  }

  void add_mask(const Frame& frame, const Heads& some, Range queries, Range block,
                const QueryTile& tile) const {
    for (int64_t lane = 0; lane < some.count * queries.count; ++lane) {
      const float* const bias = mask_at(frame, some.first + lane / queries.count,
                                        queries.first + lane % queries.count, block.first);
      for (int64_t key = 0; key < block.count; ++key)
        tile.scores[key * tile.width + lane] += bias[key * mask.column_stride];
    }
  }

  static void hide_keys(const Heads& some, std::span<const Range> visible, Range block,
                        const QueryTile& tile) {
    for (int64_t query = 0; query < std::ssize(visible); ++query) {
      const auto hide = [&](int64_t first, int64_t end) {
        for (int64_t key = std::max(first, block.first); key < std::min(end, block.end()); ++key) {
          for (int64_t i = 0; i < some.count; ++i)
            tile.scores[(key - block.first) * tile.width + i * std::ssize(visible) + query] = -kInfinity;
        }
      };
      hide(0, visible[query].first);
      hide(visible[query].end(), block.end());
    }
  }

  void store_results(const Frame& frame, const Heads& some, Range queries, const QueryTile& tile,
                     std::byte* scratch) const {
    const int64_t lanes = some.count * queries.count;
    float *const peaks = tile.softmax + kPeak * tile.width, *const sums =
                                                                tile.softmax + kWeightSum * tile.width;
    for (int64_t lane = 0; lane < lanes && params.sinks; ++lane)
      sums[lane] += sink_weight(frame, some.first + lane / queries.count, peaks[lane]);
    kernels->finish_tile(tile, out.columns);
    for (int64_t i = 0; i < some.count; ++i) {
      gemm_kernels().transpose(tile.softmax + kSoftmaxHeader * tile.width + i * queries.count, tile.width,
                               out.columns, queries.count,
                               frame.output() + out.offset(some.first + i) + queries.first * out.row_stride,
                               out.row_stride);
    }
    // A value that only a neighbour sees may have spoilt a result, since zero times infinity is NaN.
    for (int64_t lane = 0; lane < lanes; ++lane) {
      if (!std::isfinite(sums[lane]) || needs_hidden_keys(peaks[lane]))
        attend_alone(frame, some.first + lane / queries.count, queries.first + lane % queries.count, scratch);
    }
  }

  int64_t tile_heads_, tile_queries_, tiles_;
  bool mask_is_per_key_;
  ScratchArray<float> queries_, scores_, softmax_;
  ScratchArray<Range> visible_;
};

}  // namespace

Call bind_tiled_attention(const BindRequest& request, const AttentionLayout& layout) {
  return call_of(TiledAttention(request, layout), "attention, by tiles", layout.flops());
}

}  // namespace planish::cpu
