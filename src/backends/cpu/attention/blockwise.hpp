// What attention by tiles and decoding share: which keys a query sees, and the work on single queries.
#pragma once

#include "backends/cpu/attention/key_rows.hpp"
#include "backends/cpu/attention/methods.hpp"

namespace planish::cpu {

/// Calls `visit` with each part of the range that lies within one block of keys.
template <class Visit>
void for_each_key_block(Range keys, Visit visit) {
  for (int64_t first = keys.first, end = 0; first < keys.end(); first = end) {
    end = std::min(keys.end(), round_up(first + 1, kKeyBlock));
    visit(Range{first, end - first});
  }
}

inline Range overlap(Range a, Range b) {
  const int64_t first = std::max(a.first, b.first);
  return {first, std::max<int64_t>(std::min(a.end(), b.end()) - first, 0)};
}

class BlockwiseAttention : public AttentionLayout {
 protected:
  BlockwiseAttention(const BindRequest& request, const AttentionLayout& layout);

  /// Neighbouring heads that share their keys and values, and the keys that each query sees.
  struct Heads {
    int64_t first, count;
    int64_t key_start, value_start;
  };

  Heads heads_at(int64_t first, int64_t count) const {
    return {first, count, key_rows.start_of(first / params.group), value_rows.start_of(first / params.group)};
  }

  Range visible_keys(const Frame& frame, int64_t head, int64_t query) const;
  const float* query_at(const Frame& frame, int64_t head, int64_t query) const {
    return frame.input(params.queries.values, q.offset(head) + query * q.row_stride);
  }
  /// Null without a mask. With `is_hidden` it is in `hidden_mask`.
  const float* mask_at(const Frame& frame, int64_t head, int64_t query, int64_t key,
                       bool is_hidden = false) const {
    return frame.input(is_hidden ? params.hidden_mask : params.mask,
                       mask.offset(head) + query * mask.row_stride + key * mask.column_stride);
  }
  /// The weight of a head's sink, from this peak.
  float sink_weight(const Frame& frame, int64_t head, float peak) const;

  int64_t softmax_floats() const { return kSoftmaxHeader + out.columns; }
  void start_softmaxes(float* softmaxes, int64_t count) const;
  /// Adds one block of keys to the running softmax of this query in each of the heads. `scaled` has those
  /// queries. Keys that are `is_hidden` get the hidden bias in place of the mask.
  void absorb(const Frame& frame, const Heads& heads, int64_t query, const float* scaled, Range block,
              float* softmaxes, std::byte* scratch, bool is_hidden = false) const;
  /// Whether hidden keys may count, because the mask has hidden all the others as well.
  bool needs_hidden_keys(float peak) const { return params.hidden_bias && peak <= *params.hidden_bias / 2; }
  /// Stores a query's result, once its softmax has all the keys that it sees.
  void finish(const Frame& frame, int64_t head, int64_t query, float* softmax, std::byte* scratch) const;
  /// All of the above, for one query of one head.
  void attend_alone(const Frame& frame, int64_t head, int64_t query, std::byte* scratch) const;

  const BlockwiseKernels* kernels = &blockwise_kernels();
  /// Of each task. The methods add their own.
  size_t scratch_bytes = 0;
  KeyRows key_rows, value_rows;
  /// How many heads a `Heads` can have.
  int64_t alike_heads;

 private:
  const float* scaled_query(const Frame& frame, int64_t head, int64_t query, std::byte* scratch) const;

  Matrices first_keys_, end_keys_, sinks_;
  ScratchArray<float> scores_, query_, softmax_;
};

}  // namespace planish::cpu
