// Phi-3-small's block-sparse attention, as GroupQueryAttention with a mask. Blocks that are masked are still
// computed.
#include <cmath>

#include "ops/contrib/microsoft.hpp"
#include "ops/families.hpp"

namespace planish {
namespace {

/// From compressed sparse rows to [layouts, blocks, blocks], with 0 where a block is attended to and minus
/// infinity elsewhere.
Term dense_layouts(Term row_starts, Term columns, Term like) {
  require(row_starts.rank() == 2 && columns.rank() == 2, "the block indices must be matrices");
  const Term one = like.ints({1}), layouts = row_starts.size(0), blocks = row_starts.size(1) - one;
  // An entry's row is the number of rows that end at or before it.
  const Term ends = row_starts.slice(1, one, row_starts.size(1)).unsqueeze({1});
  const Term rows = (ends <= count_up(columns.size(1)).unsqueeze({1}))
                        .cast(DType::int64)
                        .op("ReduceSum", {like.ints({2})}, {{"keepdims", 0}});
  // Entries past the last row are padding, and go to a spare cell.
  const Term cells = blocks * blocks, places = where(rows < blocks, rows * blocks + columns, cells);
  const Term blocked = like.scalar(-HUGE_VAL).op("Expand", {concat({layouts, cells + one})});
  return blocked
      .op("ScatterElements", {places, like.scalar(0).op("Expand", {places.op("Shape")})}, {{"axis", 1}})
      .slice(1, like.ints({0}), cells)
      .op("Reshape", {concat({layouts, blocks, blocks})});
}

Ids expand_sparse_attention(Builder& builder, const Node& node) {
  const auto [q, k, v, past_key, past_value, row_starts, columns, total, key_counts, cos, sin] =
      input_terms<11>(builder, node);
  const int64_t block = node.attrs.get_int("sparse_block_size");
  require(block > 0, "sparse_block_size must be positive, but is {}", block);
  const Term layouts = dense_layouts(row_starts.cast(DType::int64), columns.cast(DType::int64), q);
  const auto block_of = [&](Term positions) {
    return (positions / q.ints({block})).op("Min", {layouts.size(1) - q.ints({1})});
  };
  const Term lengths = key_counts.cast(DType::int64);
  const Term query_positions =
      (lengths - lengths.op("Min", {q.size(1)})).unsqueeze({1}) + count_up(q.size(1));
  // The heads take the layouts in turn.
  const Term layout_of_head =
      count_up(q.ints({node.attrs.get_int("num_heads")})).op("Mod", {layouts.size(0)});
  const Term bias = layouts.op("Gather", {layout_of_head})
                        .op("Gather", {block_of(query_positions)}, {{"axis", 1}})
                        .transpose({1, 0, 2, 3})
                        .op("Gather", {block_of(count_up(past_key.size(2)))}, {{"axis", 3}});
  return builder.op("com.microsoft::GroupQueryAttention",
                    ids_of({q, k, v, past_key, past_value, key_counts - key_counts.scalar(1), total, cos, sin,
                            Term(), bias}),
                    without(node.attrs, {"sparse_block_size"}), 3);
}

}  // namespace

OpList sparse_attention_operators() {
  return {microsoft_composite("SparseAttention", {9, 11}, expand_sparse_attention,
                              "do_rotary kv_num_heads num_heads rotary_interleaved scale sparse_block_size",
                              {1, 3})};
}

}  // namespace planish
