// The graphs that a scheme gives. They are for writing out or for normalising: their new values have no
// facts.
#pragma once

#include <unordered_map>
#include <unordered_set>

#include "passes/quantisation/scheme.hpp"
#include "planish/precision.hpp"

namespace planish::qdq {

/// The first with a scale for each channel.
inline constexpr int64_t kOpset = 13;

/// What each channel of a tensor is multiplied by, and the grid that it is then rounded to.
struct Gains {
  std::vector<float> factors;
  Grid grid;
};

struct Rounding {
  /// From `Scheme::grids`.
  std::vector<Grid> grids{};
  /// The statistics of each layer's input.
  std::unordered_map<const Node*, LayerPlan> inputs{};
  /// The largest weight.
  int weight_limit = 0;
  /// From `equalise`, by depthwise layer.
  std::unordered_map<const Node*, Gains> gains{};
  /// The results whose Conv takes such gains into its weights. Otherwise, as after a SiLU, they need a Mul.
  std::unordered_map<ValueId, const Node*> gained_for{};
  /// The results that lead to such a Mul. To round them would already lose the small channels.
  std::unordered_set<ValueId> unrounded{};

  bool rounds_result(const Unit& unit) const {
    return unit.rounds_result && !unrounded.contains(unit.result);
  }
  /// These are null if there are none.
  const Gains* input_gains(const Unit& unit) const {
    return gains.contains(unit.node) ? &gains.at(unit.node) : nullptr;
  }
  const Gains* result_gains(const Unit& unit) const {
    return gained_for.contains(unit.result) ? &gains.at(gained_for.at(unit.result)) : nullptr;
  }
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
