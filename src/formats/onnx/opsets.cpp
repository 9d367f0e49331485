#include "formats/onnx/opsets.hpp"

#include <algorithm>
#include <utility>

#include "formats/names.hpp"
#include "formats/overridable.hpp"
#include "formats/wiring.hpp"
#include "ops/attribute_check.hpp"
#include "ops/builder.hpp"
#include "ops/deferred.hpp"
#include "ops/registry.hpp"

namespace planish::onnx {
namespace {

using Opsets = std::map<std::string, int64_t>;

void raise(Opsets& opsets, const std::string& domain, int64_t version) {
  opsets[domain] = std::max(opsets[domain], version);
}

bool keeps_meaning(const Node& node, int64_t opset) {
  if (node.opset == opset) return true;
  // These two were withdrawn, though Planish goes on reading them.
  if (node.is("Upsample") || (node.is("Scatter") && opset >= 11)) return false;
  const OpDef* def = find_operator(node.domain, node.op, node.opset);
  return def != nullptr && def == find_operator(node.domain, node.op, opset) && keeps_attributes(node, opset);
}

void relabel(Graph& graph, const Opsets& opsets) {
  for (Node& node : graph.nodes) node.opset = opsets.at(node.domain);
  edit_subgraphs(graph, [&](Graph& subgraph) { relabel(subgraph, opsets); });
}

/// The oldest opset that has the node's form and all its attributes.
int64_t oldest_opset(const Node& node) {
  if (node.def == nullptr) return node.opset;
  int64_t oldest = node.def->since;
  for (const Attribute& attribute : node.attrs) {
    if (const auto opsets = opsets_with_attribute(*node.def, attribute.name))
      oldest = std::max(oldest, opsets->since);
  }
  return oldest;
}

/// Upgrades pass on attributes that mean nothing to the newer form, and that no reader would accept with it.
void drop_withdrawn_attributes(Graph& graph) {
  for (Node& node : graph.nodes) {
    if (node.def == nullptr) continue;
    for (const Attribute& attribute : Attributes(node.attrs)) {
      const std::optional<OpsetRange> opsets = opsets_with_attribute(*node.def, attribute.name);
      if (!opsets || opsets->until <= node.opset) node.attrs.erase(attribute.name);
    }
  }
  edit_subgraphs(graph, drop_withdrawn_attributes);
}

/// Those that have a newer form stay deferred, since the opset that is written may be past theirs.
void restore_deferred(Graph& graph) {
  for (Node& node : graph.nodes) {
    if (!is_deferred(node)) continue;
    Node original = undeferred(node);
    if (original.def == find_newest_operator(original.domain, original.op)) node = std::move(original);
  }
  edit_subgraphs(graph, restore_deferred);
}

/// Every node in its newest form.
Graph upgraded(const Graph& original) {
  Graph graph = original;
  // The names of dimensions are hints, so nothing may be concluded from two being the same.
  for (const ValueId id : graph.inputs) {
    if (!graph.fact(id).shape) continue;
    for (Dim& dim : *graph.fact(id).shape) {
      if (!dim.is_constant()) dim = Dim::fresh_symbol();
    }
  }
  normalise(graph);
  return graph;
}

/// Gives a normalised graph the names and declared types that the original's inputs and outputs have.
void restore_interface(Graph& graph, const Graph& original) {
  for (ValueInfo& value : graph.values) {
    if (!value.fact.constant) value.fact = {};
  }
  std::map<ValueId, ValueId> ours;
  for (size_t i = 0; i < graph.inputs.size(); ++i) ours[original.inputs[i]] = graph.inputs[i];
  std::vector<bool> is_free(graph.values.size(), true);
  for (const ValueId id : graph.inputs) is_free[id] = false;
  for (size_t i = 0; i < graph.outputs.size(); ++i) {
    const ValueId result = graph.outputs[i];
    const auto [entry, is_new] = ours.try_emplace(original.outputs[i], result);
    // One value may now stand for two outputs, or be an input, and it has only one name.
    if (is_new && !is_free[result])
      entry->second = append_identity(graph, result, graph.add_value(), 1).output();
    is_free[result] = false;
    graph.outputs[i] = entry->second;
  }
  // Other values keep their names only where the interface has no claim to them.
  UniqueNames names;
  for (const auto& [old_id, id] : ours) names.claim(original.values[old_id].name);
  for (ValueInfo& value : graph.values) value.name = names.claim(value.name.empty() ? "value" : value.name);
  for (const auto& [old_id, id] : ours) {
    if (!graph.fact(id).constant) graph.fact(id) = original.fact(old_id);
    graph.values[id].name = original.values[old_id].name;
  }
}

}  // namespace

Model with_normalised_graph(Model model, Graph graph) {
  restore_interface(graph, model.graph);
  restore_deferred(graph);
  for_each_node(graph, [&](const Node& node) {
    if (is_internal_domain(node.domain)) {
      throw Error(
          {diagnose(node, ErrorCode::unsupported_operator, "once converted, it has no form in ONNX")});
    }
    raise(model.opsets, node.domain, oldest_opset(node));
  });
  model.graph = std::move(graph);
  // Their defaults may have been folded into other constants.
  model.overridable.clear();
  relabel(model.graph, model.opsets);
  drop_withdrawn_attributes(model.graph);
  return model;
}

void lower_opset(Model& model, int64_t version) {
  bool is_same = true;
  for_each_node(model.graph, [&](const Node& node) {
    is_same = is_same && (!node.domain.empty() || keeps_meaning(node, version));
  });
  if (!is_same) return;
  model.opsets[""] = version;
  relabel(model.graph, model.opsets);
}

Model unify_opsets(Model model) {
  for_each_node(model.graph, [&](const Node& node) { raise(model.opsets, node.domain, node.opset); });
  const Node* obstacle = nullptr;
  for_each_node(model.graph, [&](const Node& node) {
    if (obstacle == nullptr && !keeps_meaning(node, model.opsets.at(node.domain))) obstacle = &node;
  });
  if (obstacle != nullptr) {
    std::vector<Diagnostic> problems{diagnose(
        *obstacle, ErrorCode::unsupported_operator,
        text("cannot be written beside nodes of opset {}, since the network cannot be converted to one opset",
             model.opsets.at(obstacle->domain)))};
    try {
      // As inputs, the overridable initializers come through unfolded.
      std::vector<std::string> names;
      for (const ValueInfo& declared : model.overridable) names.push_back(declared.name);
      const std::map<std::string, Tensor> defaults = make_inputs(model, names);
      Model unified = with_normalised_graph(model, upgraded(model.graph));
      restore_defaults(unified, defaults);
      return unified;
    } catch (const Error& error) {
      problems.insert(problems.end(), error.diagnostics().begin(), error.diagnostics().end());
      throw Error(std::move(problems));
    }
  }
  relabel(model.graph, model.opsets);
  return model;
}

}  // namespace planish::onnx
