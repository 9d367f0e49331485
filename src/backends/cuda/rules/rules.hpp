// The rules of lowering. `lowering.cpp` gives their order.
#pragma once

#include "backends/cuda/steps/recipe.hpp"
#include "passes/fusion/channels_last.hpp"

namespace planish::cuda {

/// Of a type and a rank that the kernels take.
bool is_float_tensor(const Builder& builder, ValueId id);

Ids lower_matmul_or_gemm(Builder& builder, const Node& node);
Ids lower_convolution(Builder& builder, const Node& node, ChannelsLast& layout);
Ids lower_pool(Builder& builder, const Node& node, ChannelsLast& layout);
Ids pad_stem(Builder& builder, const Node& node);

Ids fuse_attention(Builder& builder, const Node& node);
Ids spell_unfused_attention(Builder& builder, const Node& node);
Ids fuse_cache_append(Builder& builder, const Node& node);
/// Makes one MatMul of those that turn the same rows into heads.
void merge_head_projections(Graph& graph);
/// Lets attention and Transposes read their heads from the result of that.
Ids read_heads_in_place(Builder& builder, const Node& node);

Ids spell_out_batch_norm(Builder& builder, const Node& node);
Ids lower_row_norm(Builder& builder, const Node& node);
/// Takes the Casts around a norm into it, and an Add before it that has no other reader.
Ids fuse_into_norm(Builder& builder, const Node& node);
/// The same for an Add that has later readers, whose sum the norm then writes too.
Ids fuse_shared_sum(Builder& builder, const Node& node);

/// Turns quantisation to 8 bits and back into elementwise chains, and MatMulInteger into our own.
Ids lower_quantised(Builder& builder, const Node& node);
Ids spell_out_dynamic_quantize(Builder& builder, const Node& node);
Ids fuse_integer_epilogue(Builder& builder, const Node& node);

/// Applies the precision plan to one graph whose MatMuls and convolutions are already the backend's own.
void apply_precision(Graph& graph, const PrecisionPlan& plan);

Ids fuse_epilogue(Builder& builder, const Node& node);
Ids fuse_chain(Builder& builder, const Node& node);
/// A chain widens whatever it loads, so it can skip a Cast that only does that.
Ids read_past_casts(Builder& builder, const Node& node);

/// What a Cast from a 16-bit float to float32 reads, if that makes the value; or else the value.
ValueId before_widening(const Builder& builder, ValueId id);
/// The bias as a vector, or `kNoValue` if it does not have one element for each column of `sums`.
ValueId bias_vector(Builder& builder, ValueId bias, ValueId sums);

}  // namespace planish::cuda
