// The graphs that a scheme gives. They are for writing out or for normalising: their new values have no
// facts.
#pragma once

#include <unordered_map>

#include "passes/quantisation/scheme.hpp"

namespace planish::qdq {

/// The first with a scale for each channel.
inline constexpr int64_t kOpset = 13;

struct Rounding {
  /// From `Scheme::grids`.
  std::vector<Grid> grids{};
  /// Of each channel of the input of each layer.
  std::unordered_map<const Node*, std::vector<double>> input_means{};
  /// The largest weight.
  int weight_limit = 0;
};

/// The float graph, whose outputs are the observed values, and then the first input of each unit.
Graph observing_graph(const Scheme& scheme);

/// With QuantizeLinear and DequantizeLinear around each unit.
Graph quantised_graph(const Scheme& scheme, const Rounding& rounding);

/// The float graph, with an output for each of these units: what quantising it alone adds to its result.
Graph noise_graph(const Scheme& scheme, const Rounding& rounding, std::span<const Unit> units);

/// The float graph, with one more input for each of these units, which is added to its result.
Graph disturbed_graph(const Scheme& scheme, std::span<const Unit> units);

}  // namespace planish::qdq
