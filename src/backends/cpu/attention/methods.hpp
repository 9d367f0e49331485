// The ways to compute attention, and what they share.
#pragma once

#include "backends/cpu/matrices.hpp"
#include "backends/cpu/padding/live_tokens.hpp"
#include "backends/cpu/steps.hpp"

namespace planish::cpu {

/// Up to this many queries are a decoding step. Each then gets the bits that it would get alone.
inline constexpr int64_t kMaxDecodedQueries = 4;

/// An attention's operands as stacks of matrices, one for each head of the queries in each sequence.
struct AttentionLayout {
  AttentionLayout(const BindRequest& request, const AttentionParams& given);

  double flops() const {
    return 2.0 * static_cast<double>(heads * out.rows) *
           static_cast<double>(keys * (q.columns + out.columns));
  }

  AttentionParams params;
  /// The shapes of the stacks of the queries, and of the keys and values.
  Shape stack, key_stack;
  Matrices q, mask, out;
  LiveSpans live_queries, live_keys;
  /// Of the whole batch, and of each sequence.
  int64_t heads, heads_each;
  int64_t keys;
};

/// Packs each head's keys and values, and then scores a few queries at a time against all keys. It takes many
/// queries that see every key, in plain float32 tensors.
Call bind_packed_attention(const BindRequest& request, const AttentionLayout& layout);

/// These read keys and values where they lie, and only those that each query sees.
Call bind_tiled_attention(const BindRequest& request, const AttentionLayout& layout);
Call bind_decoding_attention(const BindRequest& request, const AttentionLayout& layout);

Call bind_append(const BindRequest& request);
Call bind_rotate(const BindRequest& request);

}  // namespace planish::cpu
