#pragma once

#include "backends/cuda/gpu.hpp"
#include "backends/cuda/steps/recipe.hpp"
#include "runtime/accelerator.hpp"

namespace planish::cuda {

std::shared_ptr<Accelerator> accelerator_on(Gpu& gpu);

/// A queue that can be told which way to do a node.
class RecipeQueue : public DeviceQueue {
 public:
  /// `choice` is as in `Stream::prepare`. Has no `run` if a library turns the recipe down.
  virtual DeviceCall prepare(const Recipe& recipe, size_t choice) = 0;
};

/// On a new stream. It shares no weights.
std::unique_ptr<RecipeQueue> queue_without_engine(Gpu& gpu);

}  // namespace planish::cuda
