#include "runtime/partition.hpp"
#include "base/dtype.hpp"

#include <algorithm>

namespace planish {

std::vector<NodePlace> partition(const Graph& graph, const Backend& backend) {
  std::vector<bool> follows_from_shapes(graph.values.size()), is_on_device(graph.values.size());
  const auto is_known = [&](ValueId id) {
    return id == kNoValue || follows_from_shapes[id] || graph.fact(id).constant;
  };
  const auto has_at_most = [&](ValueId id, int64_t count) {
    const std::optional<Dims>& shape = graph.fact(id).shape;
    return shape && is_concrete(*shape) && product(*shape).value() <= count;
  };
  const auto is_small = [&](ValueId id) { return id == kNoValue || has_at_most(id, kMaxSymbolicElements); };
  // Counters, conditions and sizes are soon needed by the CPU, which would have to wait for them.
  const auto is_host_integer = [&](ValueId id) {
    return id == kNoValue || (!is_on_device[id] && !is_float(graph.fact(id).dtype) &&
                              has_at_most(id, kMaxRank) && graph.fact(id).shape->size() <= 1);
  };

  std::vector<NodePlace> places;
  for (const Node& node : graph.nodes) {
    const bool is_shape_arithmetic =
        node.def->has(trait::reads_only_shape) ||
        (!node.def->is_random && !node.has_subgraphs() && std::ranges::all_of(node.inputs, is_known) &&
         std::ranges::all_of(node.outputs, is_small));
    const bool stays_on_host = node.def->run != nullptr &&
                               std::ranges::all_of(node.inputs, is_host_integer) &&
                               std::ranges::all_of(node.outputs, is_host_integer);
    const Device device = stays_on_host ? Device::cpu : backend.device_for(graph, node);
    places.push_back({device, is_shape_arithmetic || node.def->is_view});
    for (const ValueId id : node.outputs) {
      if (id == kNoValue) continue;
      follows_from_shapes[id] = is_shape_arithmetic;
      is_on_device[id] =
          node.def->is_view ? is_on_device[node.inputs[0]] : device != Device::cpu && !is_shape_arithmetic;
    }
  }
  return places;
}

}  // namespace planish
