#pragma once

#include "backends/cuda/steps/recipe.hpp"

namespace planish::cuda {

/// A program as the GPU runs it: each instruction reads operands, and at most the result of the one before.
struct Chain {
  /// What a Map or a standard operator does, if the GPU can do that. Of the inputs, only types and constants
  /// count.
  static std::optional<Chain> of(const InferContext& ctx);
  /// Whether a program has the form of a chain, and is short enough for the kernel.
  static bool fits(const Program& program);

  /// `operands` are the facts of the program's. Those that it does not read may be null.
  Work over(std::span<const Fact* const> operands, const Fact& result) const;

  Program program;
  /// Whether it computes in int64 rather than float32.
  bool is_integral = false;
};

/// Whether the GPU has this function of floats.
bool has_function(Function function);

Recipes describe_chain(const BindRequest& request);

}  // namespace planish::cuda
