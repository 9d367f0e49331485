#pragma once

#include "backends/cuda/steps/recipe.hpp"

namespace planish::cuda {

/// Elementwise instructions, of which each may take the result of the one before. Arguments name a node's
/// inputs.
struct Chain {
  /// What a Map or a standard operator does, if the GPU can do that. Of the inputs only types and constants
  /// count.
  static std::optional<Chain> of(const InferContext& ctx);

  /// Those of a Map.
  Attributes attributes(DType result) const;
  /// On these inputs, which may be null where no instruction names them.
  Map over(std::span<const Fact* const> inputs, const Fact& result) const;

  std::vector<Instruction> instructions;
  bool is_integral = false;
};

Operation activation_of(const Attributes& attrs);
Attribute activation_attribute(const Operation& operation);

void infer_map(InferContext& ctx);
Recipes describe_chain(const BindRequest& request);

}  // namespace planish::cuda
