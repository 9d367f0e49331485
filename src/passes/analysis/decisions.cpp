#include "passes/analysis/decisions.hpp"

#include <algorithm>

#include "base/dtype.hpp"
#include "passes/analysis/queries.hpp"

namespace planish {
namespace {

bool decides(const Graph& graph, const Node& node) {
  if (node.def->has(trait::discontinuous) || node.has_subgraphs()) return true;
  return node.output() != kNoValue && !is_float(graph.fact(node.output()).dtype);
}

}  // namespace

std::vector<bool> feeds_decision(const Graph& graph, bool outputs_count) {
  std::vector<bool> feeds(graph.values.size());
  for (const ValueId id : graph.outputs) feeds[id] = outputs_count;
  const auto is_marked = [&](ValueId id) { return id != kNoValue && feeds[id]; };
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (node->def->has(trait::ignores_rounding)) continue;
    const bool all = decides(graph, *node) ||
                     (std::ranges::any_of(node->outputs, is_marked) && !node->def->has(trait::inexact));
    if (!all && !node->is("Resize")) continue;
    // Resize floors its scales into sizes.
    for (size_t i = all ? 0 : 1; i < node->inputs.size(); ++i) {
      if (node->inputs[i] != kNoValue) feeds[node->inputs[i]] = true;
    }
  }
  return feeds;
}

}  // namespace planish
