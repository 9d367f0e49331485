// Each family of operators is one source file, which defines one of these functions.
#pragma once

#include "ops/registry.hpp"

namespace planish {

OpList built_in_operators();

OpList along_axis_operators();
OpList arithmetic_operators();
OpList cast_operators();
OpList constant_operators();
OpList convolution_operators();
OpList deferred_operators();
OpList deformable_operators();
OpList determinant_operators();
OpList einsum_operators();
OpList logic_operators();
OpList matmul_operators();
OpList normalization_operators();
OpList pooling_operators();
OpList random_operators();
OpList recurrent_operators();
OpList reduction_operators();
OpList training_operators();
OpList unary_operators();
OpList unfolding_operators();

// contrib/
OpList block_quantised_operators();
OpList channels_last_operators();
OpList dynamically_quantised_operators();
OpList experimental_operators();
OpList expert_operators();
OpList fused_contrib_operators();
OpList linear_algebra_operators();
OpList precursor_operators();
OpList quantised_contrib_operators();
OpList small_float_operators();

// control/
OpList branch_operators();
OpList loop_operators();
OpList optional_operators();
OpList scan_operators();
OpList sequence_operators();

// ml/
OpList feature_operators();
OpList forest_operators();
OpList linear_model_operators();
OpList lookup_operators();
OpList map_operators();
OpList support_vector_operators();
OpList tree_operators();

// movement/
OpList gather_operators();
OpList grid_operators();
OpList layout_operators();
OpList pad_operators();
OpList pattern_operators();
OpList resize_operators();
OpList scatter_operators();
OpList selection_operators();
OpList size_operators();
OpList slice_operators();
OpList view_operators();

// quantised/
OpList gguf_operators();
OpList packing_operators();
OpList quantisation_operators();
OpList quantised_product_operators();

// signal/
OpList time_warping_operators();
OpList transform_operators();
OpList window_operators();

// text/
OpList hash_operators();
OpList ngram_operators();
OpList regex_operators();
OpList string_operators();
OpList tokenizer_operators();

// transformer/
OpList attend_operators();
OpList attention_operators();
OpList cache_operators();
OpList causal_convolution_operators();
OpList fused_norm_operators();
OpList gated_layer_operators();
OpList group_query_attention_operators();
OpList linear_attention_operators();
OpList multi_head_attention_operators();
OpList packed_attention_operators();
OpList position_bias_operators();
OpList rotary_operators();
OpList rotate_operators();
OpList sparse_attention_operators();

// vision/
OpList crop_and_resize_operators();
OpList image_operators();
OpList region_operators();
OpList suppression_operators();

}  // namespace planish
