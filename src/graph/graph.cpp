#include "graph/graph.hpp"

#include <algorithm>
#include <utility>

#include "base/fail.hpp"

namespace planish {

Node::Node() = default;
Node::Node(const Node&) = default;
Node::Node(Node&&) noexcept = default;
Node& Node::operator=(const Node&) = default;
Node& Node::operator=(Node&&) noexcept = default;
Node::~Node() = default;

bool Node::is(std::string_view qualified_op) const {
  if (domain.empty()) return op == qualified_op;
  return qualified_op.ends_with(op) && qualified_op == qualified_name(domain, op);
}

bool Node::has_subgraphs() const {
  return std::any_of(attrs.begin(), attrs.end(),
                     [](const Attribute& attribute) { return attribute.graph != nullptr; });
}

Graph::Graph() = default;
Graph::Graph(const Graph&) = default;
Graph::Graph(Graph&&) = default;  // NOLINT(performance-noexcept-move-constructor)
Graph& Graph::operator=(const Graph&) = default;
Graph& Graph::operator=(Graph&&) noexcept = default;
Graph::~Graph() = default;

ValueId Graph::add_value(Fact fact, std::string value_name) {
  values.push_back({std::move(value_name), std::move(fact)});
  return static_cast<ValueId>(values.size() - 1);
}

std::string qualified_name(std::string_view domain, std::string_view op) {
  return domain.empty() ? std::string(op) : text("{}::{}", domain, op);
}

Diagnostic diagnose(const Node& node, ErrorCode code, std::string message) {
  const Origin origin =
      node.origin ? *node.origin : Origin{.op = qualified_name(node.domain, node.op), .opset = node.opset};
  return {code, std::move(message), origin.index, origin.name, origin.op, origin.opset, origin.path};
}

std::vector<Diagnostic> diagnose(const Node& node, const Error& error) {
  std::vector<Diagnostic> diagnostics = error.diagnostics();
  for (Diagnostic& diagnostic : diagnostics) {
    if (diagnostic.op.empty()) diagnostic = diagnose(node, diagnostic.code, diagnostic.message);
  }
  return diagnostics;
}

void remove_unused(Graph& graph) {
  std::vector<bool> needed(graph.values.size());
  const auto need = [&](const Ids& ids) {
    for (const ValueId id : ids) {
      if (id != kNoValue) needed[id] = true;
    }
  };
  need(graph.outputs);
  std::deque<Node> nodes;
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (std::ranges::none_of(node->outputs, [&](ValueId id) { return id != kNoValue && needed[id]; }))
      continue;
    need(node->inputs);
    nodes.push_front(std::move(*node));
  }
  graph.nodes = std::move(nodes);

  std::deque<ValueInfo> old_values = std::exchange(graph.values, {});
  Ids new_ids(old_values.size(), kNoValue);
  const auto renumber = [&](Ids& ids) {
    for (ValueId& id : ids) {
      if (id == kNoValue) continue;
      if (new_ids[id] == kNoValue) {
        new_ids[id] = graph.add_value(std::move(old_values[id].fact), std::move(old_values[id].name));
      }
      id = new_ids[id];
    }
  };
  renumber(graph.inputs);
  for (Node& node : graph.nodes) {
    renumber(node.inputs);
    renumber(node.outputs);
  }
  renumber(graph.outputs);
}

void edit_subgraphs(Graph& graph, FunctionRef<void(Graph&)> edit) {
  for (Node& node : graph.nodes) {
    for (Attribute& attribute : node.attrs) {
      if (!attribute.graph) continue;
      auto copy = std::make_shared<Graph>(*attribute.graph);
      edit(*copy);
      attribute.graph = std::move(copy);
    }
  }
}

void for_each_node(const Graph& graph, FunctionRef<void(const Node&)> visit) {
  for (const Node& node : graph.nodes) {
    visit(node);
    for (const Attribute& attribute : node.attrs) {
      if (attribute.graph) for_each_node(*attribute.graph, visit);
    }
  }
}

}  // namespace planish
