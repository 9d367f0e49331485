// Attention as one operator of a backend, which reads and writes through transpositions.
#pragma once

#include "ops/backend_op.hpp"
#include "passes/analysis/precision_plan.hpp"

namespace planish {

/// `count` heads that lie side by side in a range of a tensor's last axis.
struct HeadColumns {
  int64_t first = 0, count = 0, depth = 0;
  PLANISH_FIELDS(first, count, depth)
};

/// An input that a kernel reads as if it had been transposed first.
struct StridedInput {
  InputRef values;
  /// Empty for none.
  Ints permutation{};
  /// If not negative, the input is the part of this index along the first axis, after the permutation.
  int64_t part = -1;
  /// Before the permutation, the last axis gives way to two: these heads, and their depth.
  std::optional<HeadColumns> heads{};
  PLANISH_FIELDS(values, permutation, part, heads)

  /// The shape that the kernel sees, from that of `values`.
  Dims shape_from(Dims stored) const;
};

/// Beside any ordinary score, one with this bias or less gets a weight of exactly zero.
inline constexpr float kHidingBias = -1e30F;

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
  /// int64, broadcast to [..., queries, 1]: each query sees only the keys from the first up to the end.
  InputRef first_keys{}, end_keys{};
  /// Set where those were found in a mask. They then count its columns, and it had this value outside them.
  std::optional<float> hidden_bias{};
  /// Where it had several values there, none of them larger: laid out as `mask`.
  InputRef hidden_mask{};
  /// As in `AttentionInputs`.
  InputRef sinks{};
  float softcap = 0;
  bool zeroes_blind_rows = false;
  /// bool, [batch, tokens], true for one span of each sequence. Other queries give no result, and other keys
  /// and values must not be read.
  InputRef live_queries{}, live_keys{};
  /// Of its two products. A kernel may be more exact.
  Precision precision = Precision::fp32;
  PLANISH_FIELDS(queries, keys, values, mask, scale, zeroes_nan, result_permutation, group, first_keys,
                 end_keys, hidden_bias, hidden_mask, sinks, softcap, zeroes_blind_rows, live_queries,
                 live_keys, precision)

  bool has_key_ranges() const { return first_keys || end_keys; }
  /// Of the products of queries and keys, from the shapes of their inputs.
  Dims product_shape(Dims stored_queries, Dims stored_keys) const;
  /// The shape of the keys or the values, with a head for each of the queries'.
  Dims shared_shape(const StridedInput& input, Dims stored) const;
};

void infer_attention(InferContext& ctx);
/// The same for a kernel that takes keys and values of another type than the queries.
void infer_mixed_attention(InferContext& ctx);

/// The parameters of the attention that ends in this node, if there is one.
std::optional<AttentionParams> match_attention(const Builder& builder, const Node& node);

/// Those of a `kAttend`, if its heads are known.
std::optional<AttentionParams> match_attend(const Builder& builder, const Node& node);

/// For a backend's rule: replaces a mask of queries by keys with a range of keys for each query.
Ids find_key_ranges(Builder& builder, const Node& node, BackendOp<AttentionParams> op);

/// Makes the input skip the Transpose that produces it, if there is one, and returns whether it did. With
/// `needs_dense_rows` the Transpose must leave the last axis in place.
bool read_through_transpose(const Builder& builder, StridedInput& input, bool needs_dense_rows);

/// For a backend's rule: takes the transpositions around an attention into it. `needs_dense_rows` applies to
/// all but the keys.
Ids absorb_transposes(Builder& builder, const Node& node, BackendOp<AttentionParams> op,
                      bool needs_dense_rows);

/// Whether a view of the first shape as the second only cuts its last axis into heads of a fixed size.
bool splits_into_heads(const Dims& rows, const Dims& heads);

/// Makes the input skip a view into heads of a Slice or Split of the last axis, and returns whether it did.
bool read_head_columns(const Builder& builder, StridedInput& input);

/// For a backend's rule: lets attention read each key and value head several times, in place of an Expand.
Ids share_heads(Builder& builder, const Node& node, BackendOp<AttentionParams> op);

/// For a backend's rule: lets attention read equal parts of one tensor, in place of a Gather or a Split.
Ids read_packed_heads(Builder& builder, const Node& node, BackendOp<AttentionParams> op);

}  // namespace planish
