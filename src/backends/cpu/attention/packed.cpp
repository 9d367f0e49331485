// Attention a few queries at a time, so that their scores never leave the cache.
#include <cmath>

#include "backends/cpu/attention/methods.hpp"
#include "backends/cpu/gemm/run_time_operand.hpp"
#include "backends/cpu/reduction/kernels/rows.hpp"
#include "base/os/os.hpp"

namespace planish::cpu {
namespace {

struct PackedAttention : AttentionLayout {
  PackedAttention(const BindRequest& request, const AttentionLayout& layout)
      : AttentionLayout(layout),
        k(request.input_shape(params.keys.values), params.keys.permutation, key_stack, params.keys.part),
        v(request.input_shape(params.values.values), params.values.permutation, key_stack,
          params.values.part),
        // The mask can broadcast one key, or be broadcast over many.
        is_regular(k.columns == keys && (!params.mask || mask.columns == keys)) {
    keys_fit = keys * k.rows * kFloatBytes <= os::level2_cache_bytes();

    const size_t threads = threads_for(machine::cycles_at(0.25, flops()), request.threads);
    queries = Parts(
        out.rows, threads == 1 ? 1 : ceil_div(2 * static_cast<int64_t>(threads), std::max<int64_t>(heads, 1)),
        kTileRows);
    score_stride = round_up(keys, kPanel);
    block_rows = std::clamp<int64_t>(os::level2_cache_bytes() / 4 / kFloatBytes /
                                         std::max<int64_t>(score_stride, 1) / kTileRows,
                                     2, 8) *
                 kTileRows;
    size_t bytes = 0;
    scores = ScratchArray<float>(bytes, block_rows * score_stride);
    sums = ScratchArray<float>(bytes, block_rows);
    packed_keys = RunTimeOperand(request, params.precision, block_rows, k.rows, score_stride, bytes);
    packed_values = RunTimeOperand(request, value_precision(), block_rows, keys, v.columns, bytes);
    parallel_for = ParallelFor(request, threads, bytes);
  }

  /// Eight bits would round most weights of a long row to zero. Integers share a scale over all the keys,
  /// which a masked one must not sway.
  Precision value_precision() const {
    if (!rounds_rows(params.precision)) return params.precision;
    return params.mask ? Precision::fp32 : Precision::int16;
  }

  /// One head's operands, from its first live key on.
  struct Head {
    const float *queries, *keys, *values, *mask;
    float* result;
    int64_t key_count;
  };

  Head head_at(const Frame& frame, int64_t index) const {
    const auto [first, count] = live_keys.of(frame, index / heads_each);
    return {frame.input(params.queries.values, q.offset(index)),
            frame.input(params.keys.values, k.offset(index / params.group) + first * k.column_stride),
            frame.input(params.values.values, v.offset(index / params.group) + first * v.row_stride),
            frame.input(params.mask, mask.offset(index) + first * mask.column_stride),
            frame.output() + out.offset(index),
            count};
  }

  /// Turns one row of scores into weights, and returns their sum.
  float weigh(float* row, const float* mask_row, int64_t count) const {
    float factor = params.scale;
    if (!is_regular) {
      for (int64_t key = count; key-- > 0;)
        row[key] = row[k.columns == 1 ? 0 : key] * params.scale + mask_row[key * mask.column_stride];
      factor = 1;
      mask_row = nullptr;
    }
    const float sum = row_kernels().exponentiate(row, factor, mask_row, row, count);
    if (count > 0 && !(params.zeroes_nan && std::isnan(sum))) return sum;
    std::fill_n(row, count, 0.0F);
    return 1;
  }

  void attend(const Head& head, Range rows, std::byte* scratch) const {
    const float* const query = head.queries + rows.first * q.row_stride;
    float* const result = head.result + rows.first * out.row_stride;
    float* const weights = scores.in(scratch);
    const int64_t stored_keys = std::min(head.key_count, k.columns);
    packed_keys.multiply({.m = rows.count,
                          .n = round_up(stored_keys, kPanel / 2),
                          .depth = k.rows,
                          .a = query,
                          .a_stride = q.row_stride,
                          .c = weights,
                          .c_stride = score_stride,
                          .b_is_cached = keys_fit},
                         scratch);
    for (int64_t row = 0; row < rows.count; ++row) {
      float* const line = weights + row * score_stride;
      for (int64_t i = 0; i < v.columns; i += kPanel) prefetch_for_write(result + row * out.row_stride + i);
      sums.in(scratch)[row] = weigh(
          line, params.mask ? head.mask + (rows.first + row) * mask.row_stride : nullptr, head.key_count);
    }
    packed_values.multiply({.m = rows.count,
                            .n = v.columns,
                            .depth = head.key_count,
                            .a = weights,
                            .a_stride = score_stride,
                            .c = result,
                            .c_stride = std::max(out.row_stride, v.columns),
                            .b_is_cached = keys_fit},
                           scratch);
    for (int64_t row = 0; row < rows.count; ++row) {
      float* const line = result + row * out.row_stride;
      row_kernels().scale(line, 1 / sums.in(scratch)[row], line, v.columns);
    }
  }

  void run(const Frame& frame) const {
    if (out.rows * out.columns == 0) return;
    parallel_for.run(frame, heads * queries.count(), [&](int64_t task, std::byte* scratch) {
      const FlushDenormals flush;
      const int64_t index = task / queries.count();
      const Head head = head_at(frame, index);
      packed_keys.pack(head.keys, k.rows, std::min(head.key_count, k.columns), k.row_stride, k.column_stride,
                       scratch);
      packed_values.pack(head.values, head.key_count, v.columns, v.row_stride, v.column_stride, scratch);
      const Range share = queries[task % queries.count()], live = live_queries.of(frame, index / heads_each);
      const int64_t first = std::max(share.first, live.first),
                    count = std::min(share.end(), live.end()) - first;
      if (count <= 0) return;
      const Parts blocks(count, ceil_div(count, block_rows));
      for (int64_t block = 0; block < blocks.count(); ++block) {
        count_work(blocks[block].count * keys * (k.rows + v.columns) / kPanel);
        attend(head, {first + blocks[block].first, blocks[block].count}, scratch);
      }
    });
  }

  Matrices k, v;
  bool is_regular;
  /// Whether a head's packed keys, and then its values, stay in the second-level cache.
  bool keys_fit;
  int64_t score_stride, block_rows;
  Parts queries;
  ScratchArray<float> scores, sums;
  RunTimeOperand packed_keys, packed_values;
  ParallelFor parallel_for;
};

}  // namespace

Call bind_packed_attention(const BindRequest& request, const AttentionLayout& layout) {
  const Precision precision = layout.params.precision;
  const std::string name =
      precision == Precision::fp32 ? "attention" : text("{} attention", to_string(precision));
  return call_of(PackedAttention(request, layout), name, layout.flops());
}

}  // namespace planish::cpu
