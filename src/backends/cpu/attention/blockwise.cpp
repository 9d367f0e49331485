#include "backends/cpu/attention/blockwise.hpp"

#include <cmath>

#include "backends/cpu/reduction/kernels/rows.hpp"

namespace planish::cpu {

BlockwiseAttention::BlockwiseAttention(const BindRequest& request, const AttentionLayout& layout)
    : AttentionLayout(layout),
      key_rows(request, params.keys, key_stack, true, scratch_bytes),
      value_rows(request, params.values, key_stack, false, scratch_bytes),
      alike_heads(params.group) {
  for (auto [input, matrices] :
       {std::pair(params.first_keys, &first_keys_), std::pair(params.end_keys, &end_keys_)}) {
    if (!input) continue;
    *matrices = Matrices(request.input_shape(input), {}, stack);
    if (alike_heads > 1 && heads > 0 && matrices->offset(1) != 0) alike_heads = 1;
  }
  if (params.sinks) sinks_ = Matrices(request.input_shape(params.sinks), {}, stack);
  scores_ = {scratch_bytes, alike_heads * kKeyBlock};
  query_ = {scratch_bytes, q.columns};
  softmax_ = {scratch_bytes, softmax_floats()};
}

Range BlockwiseAttention::visible_keys(const Frame& frame, int64_t head, int64_t query) const {
  const auto bound = [&](InputRef input, const Matrices& bounds, int64_t fallback) {
    if (!input) return fallback;
    const int64_t given = *frame.input<int64_t>(input, bounds.offset(head) + query * bounds.row_stride);
    // A mask of one column stands for all keys.
    return std::clamp<int64_t>(params.hidden_bias && mask.columns == 1 && given > 0 ? keys : given, 0, keys);
  };
  const int64_t first = bound(params.first_keys, first_keys_, 0);
  return overlap({first, bound(params.end_keys, end_keys_, keys) - first},
                 live_keys.of(frame, head / heads_each));
}

float BlockwiseAttention::sink_weight(const Frame& frame, int64_t head, float peak) const {
  return params.sinks ? std::exp(*frame.input(params.sinks, sinks_.offset(head)) - peak) : 0;
}

void BlockwiseAttention::start_softmaxes(float* softmaxes, int64_t count) const {
  std::fill_n(softmaxes, count * softmax_floats(), 0.0F);
  for (int64_t i = 0; i < count; ++i) softmaxes[i * softmax_floats() + kPeak] = -kInfinity;
}

void BlockwiseAttention::absorb(const Frame& frame, const Heads& some, int64_t query, const float* scaled,
                                Range block, float* softmaxes, std::byte* scratch, bool is_hidden) const {
  count_work(some.count * block.count * (q.columns + out.columns) / kPanel);
  float* const scores = scores_.in(scratch);
  const auto ahead = [&](int64_t row) {
    const int64_t token = round_up(block.first + 1, kKeyBlock) + row;
    return Lookahead{key_rows.stored_row(frame, some.key_start, token),
                     value_rows.stored_row(frame, some.value_start, token),
                     std::min(key_rows.streamed_bytes(), value_rows.streamed_bytes())};
  };
  kernels->score_rows(scaled, some.count, key_rows.block(frame, some.key_start, block, scratch), ahead(0),
                      scores);
  for (int64_t i = 0; i < some.count; ++i) {
    float* const row = scores + i * kKeyBlock;
    if (params.softcap > 0) kernels->soften(row, block.count, params.softcap);
    if (!params.mask) continue;
    const bool is_constant = is_hidden && !params.hidden_mask;
    const float* const bias =
        is_constant ? &*params.hidden_bias : mask_at(frame, some.first + i, query, block.first, is_hidden);
    const int64_t step = is_constant ? 0 : mask.column_stride;
    for (int64_t key = 0; key < block.count; ++key) row[key] += bias[key * step];
  }
  kernels->absorb_rows(scores, some.count, value_rows.block(frame, some.value_start, block, scratch),
                       ahead(kKeyBlock / 2), softmaxes);
}

const float* BlockwiseAttention::scaled_query(const Frame& frame, int64_t head, int64_t query,
                                              std::byte* scratch) const {
  row_kernels().scale(query_at(frame, head, query), params.scale, query_.in(scratch), q.columns);
  return query_.in(scratch);
}

void BlockwiseAttention::finish(const Frame& frame, int64_t head, int64_t query, float* softmax,
                                std::byte* scratch) const {
  if (needs_hidden_keys(softmax[kPeak]) && std::isfinite(*params.hidden_bias)) {
    const float* const scaled = scaled_query(frame, head, query, scratch);
    const Range seen = visible_keys(frame, head, query);
    for (const Range hidden : {Range{0, seen.first}, Range{seen.end(), keys - seen.end()}}) {
      for_each_key_block(hidden, [&](Range block) {
        absorb(frame, heads_at(head, 1), query, scaled, block, softmax, scratch, true);
      });
    }
  }
  float* const result = frame.output() + out.offset(head) + query * out.row_stride;
  const float sum = softmax[kWeightSum];
  const bool gives_zeros = (params.zeroes_nan && !(sum > 0)) || (params.zeroes_blind_rows && sum == 0) ||
                           live_keys.of(frame, head / heads_each).count == 0;
  if (gives_zeros) {
    std::fill_n(result, out.columns, 0.0F);
  } else {
    const float factor = sum == 0 ? NAN : 1 / (sum + sink_weight(frame, head, softmax[kPeak]));
    row_kernels().scale(softmax + kSoftmaxHeader, factor, result, out.columns);
  }
}

void BlockwiseAttention::attend_alone(const Frame& frame, int64_t head, int64_t query,
                                      std::byte* scratch) const {
  float* const softmax = softmax_.in(scratch);
  start_softmaxes(softmax, 1);
  const float* const scaled = scaled_query(frame, head, query, scratch);
  for_each_key_block(visible_keys(frame, head, query), [&](Range block) {
    absorb(frame, heads_at(head, 1), query, scaled, block, softmax, scratch);
  });
  finish(frame, head, query, softmax, scratch);
}

}  // namespace planish::cpu
