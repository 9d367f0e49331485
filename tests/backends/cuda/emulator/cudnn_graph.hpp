#pragma once

#include <cudnn.h>

#include "backends/cuda/emulator/library.hpp"

namespace planish::emulator {

/// Any of cuDNN's descriptors. It has its own copies of those that it was given.
struct Descriptor : Attributes {
  const Descriptor& part(cudnnBackendAttributeName_t name) const { return parts.at(name).at(0); }

  cudnnBackendDescriptorType_t type{};
  std::map<int, std::vector<Descriptor>> parts{};
  bool is_final = false;
  /// Of an engine, and of the configuration and the plan that have it: its index in the settings.
  size_t engine = 0;
};

struct GraphRun {
  std::vector<Descriptor> operations;
  Algorithm algorithm;
  /// By the ids of their tensors.
  std::map<int64_t, void*> addresses{};
  /// The one tensor that is passed by value.
  float scale = 1;
};

void run_graph(const GraphRun& run);

}  // namespace planish::emulator
