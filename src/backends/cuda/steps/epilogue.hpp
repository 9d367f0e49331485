// What MatMuls and convolutions share: their post-operations, done by a library or in a pass after it.
#pragma once

#include "backends/cuda/steps/recipe.hpp"

namespace planish::cuda {

/// In the order `kData` to `kResidual`.
std::vector<Operand> operands_of(const LayerParams& layer);

void set_layer_shape(InferContext& ctx, const LayerParams& layer, Dims shape);

/// Adds a launch for the post-operations that `done` lacks.
void finish_layer(Recipe& recipe, const BindRequest& request, const PostOps& post_ops,
                  const LibraryOptions& done = {}, Operand sums = Operand::output(),
                  const Fact* sums_fact = nullptr);

/// Makes the recipes in which a library does a layer's sums.
class LibraryRecipes {
 public:
  /// Each recipe begins as `start`, which makes any of the `inputs` that are not the node's.
  LibraryRecipes(const BindRequest& request, const LayerParams& layer, Recipe start,
                 std::vector<Operand> inputs);

  /// With all the post-operations, if there is an activation and this library has it.
  void add_activated(LibraryGemm call);
  void add_activated(LibraryConvolution call);
  /// With the bias and the residual, and then without them.
  void add_unactivated(const LibraryCall& call);

  Recipes recipes;

 private:
  void add(LibraryCall call, const LibraryOptions& options);

  const BindRequest& request_;
  const LayerParams& layer_;
  Recipe start_;
  std::vector<Operand> inputs_;
  /// All that the layer has.
  LibraryOptions options_;
};

}  // namespace planish::cuda
