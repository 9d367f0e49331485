#include "ops/families.hpp"

namespace planish {

OpList built_in_operators() {
  const std::initializer_list<OpList (*)()> families{
      along_axis_operators,
      arithmetic_operators,
      cast_operators,
      constant_operators,
      convolution_operators,
      deferred_operators,
      deformable_operators,
      determinant_operators,
      einsum_operators,
      logic_operators,
      matmul_operators,
      normalization_operators,
      pooling_operators,
      random_operators,
      recurrent_operators,
      reduction_operators,
      training_operators,
      unary_operators,
      unfolding_operators,
      // contrib/
      block_quantised_operators,
      channels_last_operators,
      dynamically_quantised_operators,
      experimental_operators,
      expert_operators,
      fused_contrib_operators,
      linear_algebra_operators,
      precursor_operators,
      quantised_contrib_operators,
      small_float_operators,
      // control/
      branch_operators,
      loop_operators,
      optional_operators,
      scan_operators,
      sequence_operators,
      // ml/
      feature_operators,
      forest_operators,
      linear_model_operators,
      lookup_operators,
      map_operators,
      support_vector_operators,
      tree_operators,
      // movement/
      gather_operators,
      grid_operators,
      layout_operators,
      pad_operators,
      pattern_operators,
      resize_operators,
      scatter_operators,
      selection_operators,
      size_operators,
      slice_operators,
      view_operators,
      // quantised/
      gguf_operators,
      packing_operators,
      quantisation_operators,
      quantised_product_operators,
      // signal/
      time_warping_operators,
      transform_operators,
      window_operators,
      // text/
      hash_operators,
      ngram_operators,
      regex_operators,
      string_operators,
      tokenizer_operators,
      // transformer/
      attend_operators,
      attention_operators,
      cache_operators,
      causal_convolution_operators,
      fused_norm_operators,
      gated_layer_operators,
      group_query_attention_operators,
      linear_attention_operators,
      multi_head_attention_operators,
      packed_attention_operators,
      position_bias_operators,
      rotary_operators,
      rotate_operators,
      sparse_attention_operators,
      // vision/
      crop_and_resize_operators,
      image_operators,
      region_operators,
      suppression_operators,
  };
  OpList all;
  for (const auto family : families) {
    const OpList operators = family();
    all.insert(all.end(), operators.begin(), operators.end());
  }
  return all;
}

}  // namespace planish
