// A decoder joins each new token's keys and values to those before, and then attends to them all.
#include <algorithm>

#include "backends/cpu/lowering.hpp"
#include "backends/cpu/steps.hpp"

namespace planish::cpu {
namespace {

/// Whether the node joins two values along their tokens, and the attention then takes the heads in their
/// order.
bool appends_tokens(const Graph& graph, const Node* join, const Ints& permutation) {
  if (join == nullptr || !join->is("Concat") || join->inputs.size() != 2 || !graph.fact(join->output()).shape)
    return false;
  const size_t rank = graph.fact(join->output()).shape->size();
  for (size_t axis = 0; axis + 2 < permutation.size(); ++axis) {
    if (permutation[axis] != static_cast<int64_t>(axis)) return false;
  }
  return normalise_axis(join->attrs.get_int("axis"), rank) + 2 == rank;
}

}  // namespace

void fuse_cache_appends(Graph& graph) {
  std::vector<Node*> producers(graph.values.size());
  std::vector<size_t> readers(graph.values.size());
  for (Node& node : graph.nodes) {
    for (const ValueId id : node.inputs) {
      if (id != kNoValue) ++readers[id];
    }
    if (node.output() != kNoValue) producers[node.output()] = &node;
    if (!node.is(ops::kAttention) || node.outputs.size() > 1) continue;
    // Nodes that come later may read the joined values, but none so far.
    const auto can_take = [&](size_t i, std::string_view permutation) {
      return readers[node.inputs[i]] == 1 &&
             appends_tokens(graph, producers[node.inputs[i]], node.attrs.get_ints(permutation));
    };
    if (!can_take(1, "perm1") || !can_take(2, "perm2")) continue;
    node.inputs.resize(kPastValues + 1, kNoValue);
    for (const size_t i : {1U, 2U}) {
      Node& join = *producers[node.inputs[i]];
      node.outputs.push_back(join.output());
      node.inputs[i == 1 ? kPastKeys : kPastValues] = join.inputs[0];
      node.inputs[i] = join.inputs[1];
      if (join.origin) node.absorbed.push_back(join.origin);
      join.outputs.clear();
    }
  }
  remove_unused(graph);
}

}  // namespace planish::cpu
