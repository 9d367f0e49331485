#include "backends/cpu/conv/layout_choice.hpp"

#include "passes/analysis/queries.hpp"

namespace planish::cpu {
namespace {

// With fewer outputs in a plane, most of a planar kernel's register tile is wasted.
constexpr int64_t kMinPlanarOutputs = 96;
// Cycles for each element.
constexpr double kTransposing = 0.7, kStaging = 0.4, kWriting = 0.3;

/// In a cycle, with channels last, for groups of this many inputs and outputs.
double channels_last_rate(int64_t groups, int64_t depth, int64_t columns) {
  constexpr double kPeak = machine::kFloatMultiplyAddsPerCycle;
  constexpr int64_t kUnit = kPanel / 2;
  if (depth == 1 && columns == 1) return kPeak * (groups >= kPanel ? 0.6 : groups >= kUnit ? 0.3 : 0.03);
  // These have a depthwise kernel too.
  if (groups > 1 && depth == columns && (columns == 4 || columns == 8)) return kPeak * 0.7;
  const double filled = static_cast<double>(columns) / static_cast<double>(round_up(columns, kUnit));
  return kPeak * filled * (columns <= kUnit ? 0.5 : 0.8) * (groups > 1 && depth < kUnit ? 0.3 : 1);
}

/// With one output channel, each multiply-add needs a load of its own.
double planar_rate(int64_t columns) {
  return machine::kFloatMultiplyAddsPerCycle * (columns == 1 ? 0.5 : 0.8);
}

}  // namespace

std::vector<bool> wanted_channels_last(const Graph& graph) {
  std::vector<bool> is_wanted(graph.values.size());
  const auto rank_of = [&](ValueId id) {
    return id != kNoValue && graph.fact(id).shape ? graph.fact(id).shape->size() : 0;
  };
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    const bool wants =
        is_any_of(*node, {"Conv", "ConvTranspose", "ConvInteger", "QLinearConv", "RoiAlign", "Transpose"});
    if (!wants && (node->output() == kNoValue || !is_wanted[node->output()])) continue;
    for (const ValueId id : node->inputs) {
      if (id != kNoValue && rank_of(id) == rank_of(node->output())) is_wanted[id] = true;
    }
  }
  return is_wanted;
}

bool prefers_planar(const Builder& builder, const Node& node, const Window& window, const Tensor* weights,
                    const Packing& packing) {
  const ValueId input = node.inputs[0], output = node.output();
  if (!builder.fact(output).shape || output >= packing.is_wanted_channels_last.size()) return false;
  const Dims& shape = builder.shape(output);
  const Shape typical = output < packing.typical_shapes.size() ? packing.typical_shapes[output] : Shape();
  const bool is_small = !typical.empty() && element_count(spatial_sizes(typical)) < kMinPlanarOutputs;
  // A size that is only a guess says little of a signal, which has few channels and any length.
  const bool has_few_channels = shape[1].is_constant() && shape[1].value() < kPanel / 2;
  if (is_small && (!has_few_channels || product(shape, 2, shape.size()).is_constant())) return false;
  const bool is_at_hand = packing.layout.is_at_hand(builder, input, shape.size());
  if (weights == nullptr) return !is_at_hand || has_few_channels;

  const int64_t groups = node.attrs.get_int("group", 1), depth = weights->dim(1),
                columns = weights->dim(0) / groups;
  if (columns >= kPanel) return false;
  // All of these are for one pixel of the output.
  const auto work = static_cast<double>(weights->size());
  const auto inputs = static_cast<double>(groups * depth * element_count(window.strides)),
             outputs = static_cast<double>(weights->dim(0));
  const double entering = groups * depth > 1 ? inputs * kTransposing : 0,
               leaving = outputs > 1 ? outputs * kTransposing : 0;
  const bool is_wanted = packing.is_wanted_channels_last[output];
  const double planar = work / planar_rate(columns) + inputs * kStaging + outputs * kWriting +
                        (is_at_hand ? entering : 0) + (is_wanted ? leaving : 0);
  return planar < work / channels_last_rate(groups, depth, columns) + (is_at_hand ? 0 : entering) +
                      (is_wanted ? 0 : leaving);
}

}  // namespace planish::cpu
