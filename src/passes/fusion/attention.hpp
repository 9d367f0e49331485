// Attention as one operator of a backend, which reads and writes through transpositions.
#pragma once

#include "ops/backend_op.hpp"

namespace planish {

/// An input that a kernel reads as if it had been transposed first.
struct StridedInput {
  InputRef values;
  /// Empty for none.
  Ints permutation{};
  /// If not negative, the input is the part of this index along the first axis, after the permutation.
  int64_t part = -1;
  PLANISH_FIELDS(values, permutation, part)
};

/// Softmax(queries * keys * scale + mask) * values.
struct AttentionParams {
  StridedInput queries, keys, values;
  InputRef mask{};
  float scale = 1;
  /// Exporters follow Softmax with a Where that turns the NaN of a wholly masked row into 0.
  bool zeroes_nan = false;
  Ints result_permutation{};
  /// How many neighbouring heads of the queries share one head of the keys and values.
  int64_t group = 1;
  /// Keys and values of earlier tokens, [..., tokens, size]. The new ones are appended to them before the
  /// permutations, and the joined tensors are outputs 1 and 2.
  InputRef past_keys{}, past_values{};
  /// bool, [batch, tokens], true for one span of each sequence. Other queries give no result, and other keys
  /// and values must not be read.
  InputRef live_queries{}, live_keys{};
  PLANISH_FIELDS(queries, keys, values, mask, scale, zeroes_nan, result_permutation, group, past_keys,
                 past_values, live_queries, live_keys)
};

void infer_attention(InferContext& ctx);

/// The parameters of the attention that ends in this node, if there is one.
std::optional<AttentionParams> match_attention(const Builder& builder, const Node& node);

/// Makes the input skip the Transpose that produces it, if there is one, and returns whether it did. With
/// `needs_dense_rows` the Transpose must leave the last axis in place.
bool read_through_transpose(const Builder& builder, StridedInput& input, bool needs_dense_rows);

/// For a backend's rule: takes the transpositions around an attention into it. `needs_dense_rows` applies to
/// all but the keys.
Ids absorb_transposes(Builder& builder, const Node& node, BackendOp<AttentionParams> op,
                      bool needs_dense_rows);

}  // namespace planish
