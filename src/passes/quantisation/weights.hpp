#pragma once

#include "graph/graph.hpp"
#include "passes/quantisation/ranges.hpp"

namespace planish::qdq {

/// The constants of a Conv or a MatMul as integers, with a scale for each output channel.
struct IntegerLayer {
  struct Input {
    float scale;
    /// Of each channel. Those past the end count as 0.
    std::span<const double> means;
  };

  /// The bias may be no tensor. `limit` is the largest weight.
  IntegerLayer(const Node& node, const Tensor& float_weights, const Tensor& float_bias, const Input& input,
               int limit);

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
