// Each family of operators is one source file, which defines one of these functions.
#pragma once

#include "ops/registry.hpp"

namespace planish {

OpList built_in_operators();

OpList constant_operators();
OpList unary_operators();
OpList arithmetic_operators();
OpList logic_operators();
OpList cast_operators();
OpList matmul_operators();
OpList convolution_operators();
OpList pooling_operators();
OpList reduction_operators();
OpList along_axis_operators();
OpList normalization_operators();
OpList einsum_operators();
OpList deformable_operators();
OpList unfolding_operators();
OpList training_operators();
OpList quantisation_operators();
OpList quantised_product_operators();
OpList packing_operators();
OpList gguf_operators();
OpList fused_contrib_operators();
OpList quantised_contrib_operators();
OpList block_quantised_operators();
OpList branch_operators();
OpList loop_operators();
OpList scan_operators();
OpList sequence_operators();
OpList optional_operators();
OpList scatter_operators();
OpList pattern_operators();
OpList selection_operators();
OpList resize_operators();
OpList grid_operators();
OpList size_operators();
OpList view_operators();
OpList layout_operators();
OpList slice_operators();
OpList pad_operators();
OpList gather_operators();
OpList recurrent_operators();
OpList image_operators();
OpList ngram_operators();
OpList regex_operators();
OpList string_operators();
OpList region_operators();
OpList suppression_operators();
OpList window_operators();
OpList transform_operators();
OpList random_operators();
OpList linear_attention_operators();
OpList fused_norm_operators();
OpList cache_operators();
OpList group_query_attention_operators();
OpList multi_head_attention_operators();
OpList rotary_operators();
OpList attention_operators();
OpList support_vector_operators();
OpList linear_model_operators();
OpList feature_operators();
OpList map_operators();
OpList lookup_operators();
OpList forest_operators();
OpList tree_operators();

}  // namespace planish
