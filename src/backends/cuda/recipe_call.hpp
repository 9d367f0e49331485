// Turns a node's recipes into a call that uses the best one which the libraries will really run.
#pragma once

#include "backends/cuda/queue.hpp"
#include "backends/cuda/steps/recipe.hpp"

namespace planish::cuda {

/// A recipe with one choice of algorithm.
struct Attempt {
  size_t recipe = 0;
  AlgorithmChoice choice{};
};

/// Runs the first attempt that a library has an algorithm for. If the library refuses that at the launch, or
/// its activation proves to lose NaN or infinity, the next attempt takes over.
class RecipeCall {
 public:
  RecipeCall(Queue& queue, Recipes recipes, std::vector<Attempt> attempts, size_t max_scratch);

  /// Whether there is an attempt left.
  explicit operator bool() const { return !offers_.empty(); }
  size_t scratch_bytes() const { return tensor_bytes_ + max_workspace_; }
  /// Of the present attempt, with the library's algorithm.
  std::string kernel() const;
  /// Returns false if no attempt is left.
  bool run(const Frame& frame);

 private:
  const Recipe& recipe() const { return recipes_[attempts_[attempt_].recipe]; }
  /// From the present attempt on.
  void find_offers();
  void* address_of(const Operand& operand, const Frame& frame) const;
  bool launch(const Launch& launch, Offer& offer, const Frame& frame);

  Queue& queue_;
  Recipes recipes_;
  std::vector<Attempt> attempts_;
  size_t attempt_ = 0;
  /// One for each launch of the present attempt.
  std::vector<std::shared_ptr<Offer>> offers_;
  /// Of each recipe.
  std::vector<std::vector<std::shared_ptr<void>>> tables_;
  /// The scratch memory has the recipes' own tensors, and then the libraries' workspace.
  size_t tensor_bytes_ = 0, max_workspace_ = 0;
};

/// As `DeviceQueue::bind`.
DeviceCall bind_recipes(Queue& queue, const BindRequest& request, size_t max_scratch);

}  // namespace planish::cuda
