#include "passes/rewrites/folding.hpp"

#include <algorithm>

#include "passes/analysis/queries.hpp"

namespace planish {
namespace {

// Each fold is bounded by its inputs, but a chain of them could grow without end. Real models need the most
// where narrow weights become floats, and are then transposed or scaled.
constexpr size_t kTimesWeights = 32;
constexpr size_t kAllowance = size_t{256} << 20;

size_t constant_bytes(const Graph& graph) {
  size_t bytes = 0;
  for (const ValueInfo& value : graph.values)
    bytes += value.fact.constant ? value.fact.constant.byte_size() : 0;
  for (const Node& node : graph.nodes) {
    for (const Attribute& attribute : node.attrs)
      bytes += attribute.graph ? constant_bytes(*attribute.graph) : 0;
  }
  return bytes;
}

/// Of those whose size is known.
size_t bytes_of(const Builder& builder, const Ids& values) {
  size_t bytes = 0;
  for (const ValueId id : values) {
    if (id == kNoValue || !builder.fact(id).is_concrete()) continue;
    bytes += dense_bytes(builder.dtype(id), to_shape(builder.shape(id)));
  }
  return bytes;
}

}  // namespace

SweepRule constant_folder(const Graph& graph) {
  const auto budget = std::make_shared<size_t>(kTimesWeights * constant_bytes(graph) + kAllowance);
  return [budget](Builder& builder, const Node& node) -> Ids {
    if (!are_fixed(builder, node.inputs) || node.has_subgraphs()) return {};
    const auto cost = [&](const Ids& values) { return node.def->is_view ? 0 : bytes_of(builder, values); };
    if (*budget == 0 || cost(node.outputs) > *budget) return {};
    Ids results = builder.copy(node, node.inputs);
    if (!are_fixed(builder, results)) return {};
    *budget -= std::min(*budget, cost(results));
    return results;
  };
}

}  // namespace planish
