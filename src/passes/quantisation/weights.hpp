#pragma once

#include "graph/graph.hpp"
#include "passes/quantisation/ranges.hpp"
#include "planish/precision.hpp"

namespace planish::qdq {

/// The constants of a Conv or a MatMul as integers, with a scale for each output channel.
struct IntegerLayer {
  struct Surroundings {
    /// Of the input.
    float scale;
    /// Means that it lacks count as 0.
    const LayerPlan& statistics;
    /// By which each channel of the input has been multiplied, and each of the result is to be. They may be
    /// empty.
    std::span<const float> gains, result_gains;
  };

  /// The bias may be no tensor. `limit` is the largest weight.
  IntegerLayer(const Node& node, const Tensor& float_weights, const Tensor& float_bias,
               const Surroundings& input, int limit);

  /// Of the output channels in the weights.
  size_t axis;
  Tensor weights;
  std::vector<float> scales;
  /// Rounded weights shift each channel's mean, and by the same amount at every pixel, so that no later
  /// pooling averages it away. This bias shifts it back.
  std::vector<float> bias;
  std::vector<int32_t> integer_bias;
  std::vector<float> bias_scales;
};

}  // namespace planish::qdq
