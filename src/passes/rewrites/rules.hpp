// Every pass is a `Rule`: see ops/builder.hpp. passes.cpp names them and puts them in order.
#pragma once

#include <functional>

#include "passes/analysis/queries.hpp"

namespace planish {

/// A rule that may remember what it has seen, for the length of one sweep.
using SweepRule = std::function<Ids(Builder&, const Node&)>;

Ids multiply_as_integers(Builder& builder, const Node& node);
Ids keep_block_weights(Builder& builder, const Node& node);

Ids remove_no_op(Builder& builder, const Node& node);
SweepRule duplicate_merger();
SweepRule size_redirector();
SweepRule unread_row_remover(const Graph& graph);

Ids fix_reshape_target(Builder& builder, const Node& node);
Ids merge_views(Builder& builder, const Node& node);
Ids merge_slices(Builder& builder, const Node& node);
Ids unflatten_matmul(Builder& builder, const Node& node);

Ids merge_transposes(Builder& builder, const Node& node);
Ids cancel_transposes(Builder& builder, const Node& node);
Ids transpose_as_view(Builder& builder, const Node& node);

Ids reduce_strength(Builder& builder, const Node& node);
Ids split_batch_norm(Builder& builder, const Node& node);
Ids fold_affine(Builder& builder, const Node& node);
Ids merge_linear_layers(Builder& builder, const Node& node);
Ids fold_padding(Builder& builder, const Node& node);

Ids recognise_gelu(Builder& builder, const Node& node);
Ids recognise_gated(Builder& builder, const Node& node);
Ids recognise_leaky_relu(Builder& builder, const Node& node);

Ids recognise_norm(Builder& builder, const Node& node);
Ids recognise_group_norm(Builder& builder, const Node& node);
Ids recognise_softmax(Builder& builder, const Node& node);
Ids recognise_global_pool(Builder& builder, const Node& node);

Ids drop_whole_scatter(Builder& builder, const Node& node);
Ids merge_attention_masks(Builder& builder, const Node& node);
Ids unexpand_attention_mask(Builder& builder, const Node& node);
Ids recognise_rotary(Builder& builder, const Node& node);
Ids gather_attention_scale(Builder& builder, const Node& node);
Ids gather_one_hot_rows(Builder& builder, const Node& node);

Ids capture_unchanged_values(Builder& builder, const Node& node);
Ids hoist_invariants(Builder& builder, const Node& node);

}  // namespace planish
