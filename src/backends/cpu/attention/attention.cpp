// Attention a few queries at a time, so that their scores never leave the cache.
#include <cmath>

#include "backends/cpu/gemm/epilogue.hpp"
#include "backends/cpu/matrices.hpp"
#include "backends/cpu/padding/live_tokens.hpp"
#include "backends/cpu/reduction/kernels/rows.hpp"
#include "backends/cpu/steps.hpp"
#include "base/os/os.hpp"
#include "ops/math/matmul.hpp"
#include "passes/analysis/queries.hpp"
#include "runtime/state/kv_cache.hpp"

namespace planish::cpu {
namespace {

// Up to this many queries, packing the keys and values would cost more than it saves.
constexpr int64_t kMaxUnpackedQueries = 3;

/// Copying a head's past just before it is used reads it from memory once instead of twice. A preallocated
/// one is usually in place already.
struct CacheAppend {
  CacheAppend() = default;
  CacheAppend(const BindRequest& request, InputRef past, InputRef recent, size_t output)
      : past_input(past), new_input(recent), index(output) {
    const Shape past_shape = request.input_shape(past), shape = request.output_shape(index);
    const bool is_preallocated = std::ranges::count(request.preallocated, request.node.outputs[index],
                                                    &PreallocatedCache::present) > 0;
    const auto matrix_size = [](const Shape& stack) {
      return product(stack, stack.size() - 2, stack.size());
    };
    room = is_preallocated ? preallocated_shape(shape) : shape;
    heads = product(shape, 0, shape.size() - 2);
    past_floats = matrix_size(past_shape);
    new_floats = matrix_size(shape) - past_floats;
    past_stride = is_preallocated ? matrix_size(preallocated_shape(past_shape)) : past_floats;
    stride = matrix_size(room);
  }

  void copy(const Frame& frame, int64_t head) const {
    const float* const past = frame.input(past_input, head * past_stride);
    float* const out = frame.output(index) + head * stride;
    if (past != out) std::copy_n(past, past_floats, out);
    std::copy_n(frame.input(new_input, head * new_floats), new_floats, out + past_floats);
  }

  InputRef past_input, new_input;
  /// Of the joined tensor among the outputs.
  size_t index = 0;
  /// The shape that the output's memory is laid out for.
  Shape room;
  int64_t heads = 0, past_floats = 0, new_floats = 0, past_stride = 0, stride = 0;
};

struct Attention {
  Attention(const BindRequest& request, const AttentionParams& params)
      : inputs{params.queries.values, params.keys.values, params.values.values},
        mask_input(params.mask),
        scale(params.scale),
        zeroes_nan(params.zeroes_nan),
        group(params.group),
        has_past(params.past_keys) {
    const Ints undo = inverse_permutation(params.result_permutation);
    Shape batch = permuted(request.output_shape(), undo);
    batch.resize(batch.size() - 2);
    q = Matrices(request.input_shape(inputs[0]), params.queries.permutation, batch, params.queries.part);
    Shape key_batch = batch;
    if (group > 1) key_batch.back() /= group;
    if (has_past)
      appends = {CacheAppend(request, params.past_keys, inputs[1], 1),
                 CacheAppend(request, params.past_values, inputs[2], 2)};
    const auto operand_matrices = [&](size_t i, const StridedInput& input) {
      return has_past ? Matrices(request.output_shape(i), input.permutation, key_batch, appends[i - 1].room)
                      : Matrices(request.input_shape(inputs[i]), input.permutation, key_batch, input.part);
    };
    k = operand_matrices(1, params.keys);
    v = operand_matrices(2, params.values);
    if (mask_input) mask = Matrices(request.input_shape(mask_input), {}, batch);
    out = Matrices(request.output_shape(), undo, batch);
    heads = element_count(batch);
    keys = v.rows;
    const int64_t sequences = batch.empty() ? 1 : batch[0];
    heads_each = product(batch, std::min<size_t>(batch.size(), 1), batch.size());
    live_queries = LiveSpans(request, params.live_queries, sequences, out.rows);
    live_keys = LiveSpans(request, params.live_keys, sequences, keys);
    // The mask can broadcast one key, or be broadcast over many.
    is_regular = k.columns == keys && (!mask_input || mask.columns == keys);
    packs = out.rows > kMaxUnpackedQueries || k.row_stride != 1;

    keys_fit = keys * k.rows * kFloatBytes <= os::level2_cache_bytes();

    const size_t threads = threads_for(machine::cycles_at(0.25, flops()), request.threads);
    queries = Parts(
        out.rows, threads == 1 ? 1 : ceil_div(2 * static_cast<int64_t>(threads), std::max<int64_t>(heads, 1)),
        kTileRows);
    owns_cache = queries.count() == 1 && group == 1 && appends[0].heads == heads && appends[1].heads == heads;
    score_stride = round_up(keys, kPanel);
    block_rows = std::clamp<int64_t>(os::level2_cache_bytes() / 4 / kFloatBytes /
                                         std::max<int64_t>(score_stride, 1) / kTileRows,
                                     2, 8) *
                 kTileRows;
    size_t bytes = 0;
    scores = ScratchArray<float>(bytes, block_rows * score_stride);
    sums = ScratchArray<float>(bytes, block_rows);
    packed_keys = ScratchArray<float>(bytes, packs ? k.rows * score_stride : 0);
    packed_values = ScratchArray<float>(bytes, packs ? keys * round_up(v.columns, kPanel) : 0);
    parallel_for = ParallelFor(request, threads, bytes);
  }

  double flops() const {
    return 2.0 * static_cast<double>(heads * out.rows) * static_cast<double>(keys * (k.rows + v.columns));
  }

  const float* operand(const Frame& frame, size_t i) const {
    return has_past ? frame.output(i) : frame.input(inputs[i]);
  }

  /// One head's operands, from its first live key on.
  struct Head {
    const float *queries, *keys, *values, *mask;
    float* result;
    int64_t key_count;
  };

  Head head_at(const Frame& frame, int64_t index) const {
    const auto [first, count] = live_keys.of(frame, index / heads_each);
    return {frame.input(inputs[0], q.offset(index)),
            operand(frame, 1) + k.offset(index / group) + first * k.column_stride,
            operand(frame, 2) + v.offset(index / group) + first * v.row_stride,
            frame.input(mask_input, mask.offset(index) + first * mask.column_stride),
            frame.output() + out.offset(index),
            count};
  }

  /// Turns one row of scores into weights, and returns their sum.
  float weigh(float* row, const float* mask_row, int64_t count) const {
    float factor = scale;
    if (!is_regular) {
      for (int64_t key = count; key-- > 0;)
        row[key] = row[k.columns == 1 ? 0 : key] * scale + mask_row[key * mask.column_stride];
      factor = 1;
      mask_row = nullptr;
    }
    const float sum = row_kernels().exponentiate(row, factor, mask_row, row, count);
    if (count > 0 && !(zeroes_nan && std::isnan(sum))) return sum;
    std::fill_n(row, count, 0.0F);
    return 1;
  }

  void attend(const Head& head, Range rows, std::byte* scratch) const {
    const GemmKernels& kernels = gemm_kernels();
    const float* const query = head.queries + rows.first * q.row_stride;
    float* const result = head.result + rows.first * out.row_stride;
    float* const weights = scores.in(scratch);
    const int64_t stored_keys = std::min(head.key_count, k.columns);
    if (packs) {
      kernels.multiply({.m = rows.count,
                        .n = round_up(stored_keys, kPanel / 2),
                        .depth = k.rows,
                        .a = query,
                        .a_stride = q.row_stride,
                        .b = packed_keys.in(scratch),
                        .c = weights,
                        .c_stride = score_stride,
                        .b_is_cached = keys_fit});
    }
    for (int64_t row = 0; row < rows.count; ++row) {
      float* const line = weights + row * score_stride;
      for (int64_t i = 0; i < v.columns; i += kPanel) prefetch_for_write(result + row * out.row_stride + i);
      if (!packs)
        kernels.dot_rows(query + row * q.row_stride, head.keys, k.column_stride, stored_keys, k.rows, line);
      sums.in(scratch)[row] = weigh(
          line, mask_input ? head.mask + (rows.first + row) * mask.row_stride : nullptr, head.key_count);
      if (!packs)
        kernels.sum_rows(line, head.values, v.row_stride, head.key_count, v.columns,
                         result + row * out.row_stride);
    }
    if (packs) {
      kernels.multiply({.m = rows.count,
                        .n = v.columns,
                        .depth = head.key_count,
                        .a = weights,
                        .a_stride = score_stride,
                        .b = packed_values.in(scratch),
                        .c = result,
                        .c_stride = std::max(out.row_stride, v.columns),
                        .b_is_cached = keys_fit});
    }
    for (int64_t row = 0; row < rows.count; ++row) {
      float* const line = result + row * out.row_stride;
      row_kernels().scale(line, 1 / sums.in(scratch)[row], line, v.columns);
    }
  }

  void run(const Frame& frame) const {
    for (const CacheAppend& append : appends) {
      if (!owns_cache)
        parallel_for.run(frame, append.heads,
                         [&](int64_t head, std::byte* /*scratch*/) { append.copy(frame, head); });
    }
    if (out.rows * out.columns == 0 && !owns_cache) return;
    parallel_for.run(frame, heads * queries.count(), [&](int64_t task, std::byte* scratch) {
      const FlushDenormals flush;
      const int64_t index = task / queries.count();
      for (const CacheAppend& append : appends) {
        if (owns_cache) append.copy(frame, index);
      }
      const Head head = head_at(frame, index);
      if (packs) {
        gemm_kernels().pack(head.keys, k.rows, std::min(head.key_count, k.columns), k.row_stride,
                            k.column_stride, packed_keys.in(scratch));
        gemm_kernels().pack(head.values, head.key_count, v.columns, v.row_stride, v.column_stride,
                            packed_values.in(scratch));
      }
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

  /// Queries, keys and values.
  std::array<InputRef, 3> inputs;
  InputRef mask_input;
  float scale;
  bool zeroes_nan;
  int64_t group;
  bool has_past;
  /// Whether each task is the only one to read its keys and values.
  bool owns_cache;
  std::array<CacheAppend, 2> appends;
  bool is_regular;
  bool packs;
  /// Whether a head's packed keys, and then its values, stay in the second-level cache.
  bool keys_fit;
  Matrices q, k, v, mask, out;
  LiveSpans live_queries, live_keys;
  /// Of the whole batch, and of each sequence.
  int64_t heads, heads_each;
  int64_t keys, score_stride, block_rows;
  Parts queries;
  ScratchArray<float> scores, sums, packed_keys, packed_values;
  ParallelFor parallel_for;
};

Call bind_attention(const BindRequest& request) {
  Attention attention(request, ops::kAttention.params(request.node));
  const double flops = attention.flops();
  return call_of(std::move(attention), "attention", flops);
}

}  // namespace

StepKinds attention_steps() {
  return {{ops::kAttention, bind_attention, infer_attention, 3}};
}

}  // namespace planish::cpu
