#include "passes/analysis/source_axes.hpp"

#include <algorithm>

#include "ops/support/input_facts.hpp"
#include "passes/analysis/queries.hpp"

namespace planish {
namespace {

/// A view keeps an axis if it keeps its size and its stride.
std::optional<size_t> axis_before_view(const Dims& from, const Dims& to, size_t axis) {
  for (size_t i = 0; i < from.size(); ++i) {
    if (from[i] == to[axis] && product(from, i + 1, from.size()) == product(to, axis + 1, to.size()))
      return i;
  }
  return std::nullopt;
}

SourceAxes mapped_axes(const InputFacts& inputs, const Dim& size, size_t axis) {
  const Node& node = inputs.node();
  const bool broadcasts = node.def->has(trait::elementwise) || node.is("MatMul");
  // A zero point for each row is the one operand that has rows and no entry in an axis map.
  if (node.is("MatMulInteger") && inputs.has_input(2) && product(inputs.shape(2)) != 1) return {};
  SourceAxes sources(node.inputs.size());
  for (size_t i = 0; i < sources.size(); ++i) {
    for (size_t candidate = 0; inputs.has_input(i) && candidate < inputs.rank(i); ++candidate) {
      if (output_axis(inputs, i, candidate) != axis) continue;
      const Dim& own_size = inputs.shape(i)[candidate];
      if (own_size != size && !broadcasts) return {};
      if (own_size == size || own_size != 1) sources[i] = candidate;
    }
  }
  return sources;
}

}  // namespace

SourceAxes source_axes(const Graph& graph, const Node& node, size_t axis) try {
  if (node.has_subgraphs() || node.def->is_random || node.output() == kNoValue) return {};
  const Fact& output = graph.fact(node.output());
  if (!output.is_tensor() || !output.shape) return {};
  const InputFacts inputs(graph, node);
  SourceAxes sources(node.inputs.size());
  if (node.def->is_view) {
    sources[0] = axis_before_view(inputs.shape(0), *output.shape, axis);
  } else if (node.def->shape_input == SIZE_MAX) {
    sources = mapped_axes(inputs, (*output.shape)[axis], axis);
  }
  const auto follows = [](const std::optional<size_t>& source) { return source.has_value(); };
  return std::ranges::any_of(sources, follows) ? sources : SourceAxes();
} catch (const Undetermined&) {
  return {};
}

}  // namespace planish
