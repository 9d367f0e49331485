// Part of ONNX Runtime's graph as a network, which owns copies of its weights.
#pragma once

#include "graph.hpp"
#include "planish/network.hpp"

namespace planish::provider {

enum class Weights : uint8_t {
  included,
  /// All but the smallest become inputs: enough to tell whether it can be built, and nothing large is copied.
  left_out,
};

/// Throws if ONNX Runtime cannot show something in it, such as an attribute that is a type.
Network to_network(const OrtGraph* graph, const Part& part, Weights weights);

}  // namespace planish::provider
