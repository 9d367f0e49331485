#include "ops/families.hpp"

namespace planish {

OpList built_in_operators() {
  // clang-format off
  const std::initializer_list<OpList (*)()> families{
      constant_operators,
      unary_operators,
      arithmetic_operators,
      logic_operators,
      cast_operators,
      matmul_operators,
      convolution_operators,
      pooling_operators,
      reduction_operators,
      along_axis_operators,
      normalization_operators,
      einsum_operators,
      deformable_operators,
      unfolding_operators,
      training_operators,
      quantisation_operators,
      quantised_product_operators,
      packing_operators,
      gguf_operators,
      fused_contrib_operators,
      quantised_contrib_operators,
      block_quantised_operators,
      branch_operators,
      loop_operators,
      scan_operators,
      sequence_operators,
      optional_operators,
      scatter_operators,
      pattern_operators,
      selection_operators,
      resize_operators,
      grid_operators,
      size_operators,
      view_operators,
      layout_operators,
      slice_operators,
      pad_operators,
      gather_operators,
      recurrent_operators,
      image_operators,
      ngram_operators,
      regex_operators,
      string_operators,
      region_operators,
      suppression_operators,
      window_operators,
      transform_operators,
      random_operators,
      linear_attention_operators,
      fused_norm_operators,
      cache_operators, group_query_attention_operators,
      multi_head_attention_operators,
      rotary_operators,
      attention_operators,
      support_vector_operators,
      linear_model_operators,
      feature_operators,
      map_operators,
      lookup_operators,
      forest_operators,
      tree_operators,
  };
  // clang-format on
  OpList all;
  for (const auto family : families) {
    const OpList operators = family();
    all.insert(all.end(), operators.begin(), operators.end());
  }
  return all;
}

}  // namespace planish
