// Cutting a network.
#include <algorithm>
#include <unordered_map>
#include <utility>

#include "base/log.hpp"
#include "compiler/engine_impl.hpp"
#include "compiler/network_impl.hpp"
#include "ops/builder.hpp"

namespace planish {
namespace {

void drop_unread_inputs(Graph& graph) {
  std::vector<bool> is_read(graph.values.size());
  for (const ValueId id : graph.outputs) is_read[id] = true;
  for (const Node& node : graph.nodes) {
    for (const ValueId id : node.inputs) {
      if (id != kNoValue) is_read[id] = true;
    }
  }
  std::erase_if(graph.inputs, [&](ValueId id) { return !is_read[id]; });
}

/// Most files declare no types for inner values, and ONNX wants them for outputs.
void infer_undeclared_outputs(Graph& graph) {
  if (std::ranges::all_of(graph.outputs, [&](ValueId id) { return graph.fact(id).shape.has_value(); }))
    return;
  Graph inferred = graph;
  try {
    normalise(inferred);
  } catch (const Error& error) {
    // A build will say so; until then the network can still be listed, cut and saved.
    return log_message(Severity::debug, "the types of the new outputs stay unknown: {}", error.what());
  }
  for (size_t i = 0; i < graph.outputs.size(); ++i) {
    Fact& fact = graph.fact(graph.outputs[i]);
    if (fact.shape || std::ranges::count(graph.inputs, graph.outputs[i]) > 0) continue;
    fact = inferred.fact(inferred.outputs[i]);
    fact.constant = {};
    fact.elements.reset();
  }
}

}  // namespace

Network Network::select_outputs(const std::vector<std::string>& names) const {
  return checking_memory([&] {
    if (names.empty()) fail(ErrorCode::invalid_option, "at least one output must be selected");
    Model model = impl_->model;
    Graph& graph = model.graph;
    std::unordered_map<std::string_view, ValueId> ids;
    for (ValueId id = 0; id < graph.values.size(); ++id) ids.emplace(graph.values[id].name, id);
    graph.outputs.clear();
    for (const std::string& name : names) {
      const auto found = ids.find(name);
      if (found == ids.end()) {
        fail(ErrorCode::invalid_option, "the network has no value named \"{}\"; print it to see those it has",
             name);
      }
      if (std::ranges::count(graph.outputs, found->second) == 0) graph.outputs.push_back(found->second);
    }
    remove_unused(graph);
    drop_unread_inputs(graph);
    remove_unused(graph);
    infer_undeclared_outputs(graph);
    return make_network(std::move(model));
  });
}

}  // namespace planish
