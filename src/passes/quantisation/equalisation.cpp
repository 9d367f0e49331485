#include "passes/quantisation/equalisation.hpp"

#include <algorithm>

#include "graph/operator.hpp"

namespace planish::qdq {
namespace {

// Room for a channel to grow beyond what the samples reached.
constexpr double kHeadroom = 1.5;
constexpr double kMaxGain = 64;
// A Mul takes a pass in floats, so half of the channels must gain this much by it.
constexpr float kMinGainForMul = 2;

Gains equalised(const Grid& grid, const LayerPlan& input) {
  Range range{-grid.scale * static_cast<float>(grid.zero_point),
              grid.scale * static_cast<float>(255 - grid.zero_point)};
  const double reach = std::max(-range.low, range.high);
  std::vector<float> gains;
  for (size_t i = 0; i < input.highs.size(); ++i) {
    const double low = kHeadroom * input.lows[i], high = kHeadroom * input.highs[i],
                 peak = std::max(-low, high);
    // A channel that the samples never woke may be of any size.
    const double gain = peak > 0 ? std::clamp(reach / peak, 1.0, kMaxGain) : 1;
    gains.push_back(static_cast<float>(gain));
    if (gain > 1) range.include(std::array{static_cast<float>(gain * low), static_cast<float>(gain * high)});
  }
  return {std::move(gains), Grid::covering(range)};
}

/// With a gain of 1 or more, the grid clamps no later than a Relu or a Clip from zero does.
bool takes_gains(const Unit& maker) {
  return maker.node->is("Conv") && (maker.activation == nullptr || maker.bounds.low == 0);
}

/// For each value, the result of a Conv from which elementwise nodes lead to it; or `kNoValue`.
Ids convolution_sources(const Scheme& scheme) {
  Ids sources(scheme.graph().values.size(), kNoValue);
  for (const Unit& unit : scheme.units()) {
    if (unit.node->is("Conv")) sources[unit.result] = unit.result;
  }
  for (const Node& node : scheme.graph().nodes) {
    if (!node.def->has(trait::elementwise) || node.output() == kNoValue) continue;
    for (const ValueId id : node.inputs) {
      if (id != kNoValue && sources[node.output()] == kNoValue) sources[node.output()] = sources[id];
    }
  }
  return sources;
}

}  // namespace

void equalise(const Scheme& scheme, Rounding& rounding) {
  const Ids sources = convolution_sources(scheme);
  std::unordered_map<ValueId, const Unit*> makers;
  for (const Unit& unit : scheme.units()) {
    makers[unit.result] = &unit;
    const ValueId id = unit.data.front();
    if (!unit.node->is("Conv") || !scheme.graph().fact(id).shape) continue;
    const LayerPlan& input = rounding.inputs.at(unit.node);
    const int64_t groups = unit.node->attrs.get_int("group", 1);
    if (groups == 1 || scheme.graph().fact(unit.node->input(1)).constant.dim(1) != 1 ||
        std::ssize(input.lows) != groups || std::ssize(input.highs) != groups)
      continue;
    Gains gains = equalised(rounding.grids[id], input);
    if (const auto maker = makers.find(id); maker != makers.end()) {
      if (!takes_gains(*maker->second) || !scheme.has_sole_reader(id)) continue;
      rounding.gained_for[id] = unit.node;
    } else {
      if (2 * std::ranges::count_if(gains.factors, [](float gain) { return gain >= kMinGainForMul; }) <
          groups)
        continue;
      if (sources[id] != kNoValue) rounding.unrounded.insert(sources[id]);
    }
    rounding.gains[unit.node] = std::move(gains);
  }
}

}  // namespace planish::qdq
