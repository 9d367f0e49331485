// The one graph type, shared by every format, pass and backend.
#pragma once

#include <deque>
#include <span>

#include "base/function_ref.hpp"
#include "graph/attributes.hpp"
#include "graph/fact.hpp"
#include "planish/error.hpp"

namespace planish {

struct OpDef;

/// An index into a graph's values.
using ValueId = uint32_t;
using Ids = std::vector<ValueId>;
/// An optional input or output that is left out.
inline constexpr ValueId kNoValue = UINT32_MAX;

/// An input of a backend's operator, as a member of its parameters: see `BackendOp`. It is false if left out.
struct InputRef {
  InputRef() = default;
  InputRef(ValueId value) : id(value) {}  // NOLINT(google-explicit-constructor): rules assign values to it.

  explicit operator bool() const { return id != kNoValue; }

  ValueId id = kNoValue;
  /// Its position among the node's inputs. It is set only in parameters that were read from a node.
  uint32_t index = UINT32_MAX;
};

/// The node in the user's file that a node came from.
struct Origin {
  int64_t index = -1;
  std::string name{};
  std::string op{};  ///< With its domain, as `qualified_name` gives it.
  int64_t opset = 0;
  std::vector<std::string> path{};  ///< The subgraphs and functions around it, outermost first.
};

struct Node {
  Node();
  Node(const Node&);
  Node(Node&&) noexcept;
  Node& operator=(const Node&);
  Node& operator=(Node&&) noexcept;
  ~Node();

  /// Takes "Conv" or "com.microsoft::Gelu".
  bool is(std::string_view qualified_op) const;
  /// `kNoValue` past the end.
  ValueId input(size_t i) const { return i < inputs.size() ? inputs[i] : kNoValue; }
  ValueId output(size_t i = 0) const { return i < outputs.size() ? outputs[i] : kNoValue; }
  bool has_subgraphs() const;
  /// The inputs before the captures, and the captures.
  std::span<const ValueId> own_inputs() const {
    return std::span(inputs).first(inputs.size() - capture_count);
  }
  std::span<const ValueId> captures() const { return std::span(inputs).last(capture_count); }

  std::string domain;  ///< Empty for ai.onnx.
  std::string op;
  int64_t opset = 0;  ///< The version of `domain` that gives it its meaning.
  Ids inputs;
  Ids outputs;
  Attributes attrs;
  /// How many of the last inputs are outer values that its subgraphs read. Every subgraph takes them all, in
  /// this order, after its own inputs; so no pass has to look inside one to know a value's readers.
  size_t capture_count = 0;
  /// Null until the graph is normalised.
  const OpDef* def = nullptr;
  std::shared_ptr<const Origin> origin;
  /// Other source nodes whose work it has taken over.
  std::vector<std::shared_ptr<const Origin>> absorbed;
};

struct ValueInfo {
  std::string name;  ///< Empty for a value that a rewrite made.
  Fact fact;
};

/// A value is a graph input, a constant (`fact.constant`, with no producer) or the output of one node. Any of
/// them may be a graph output, more than once. Adding values or nodes leaves references to others valid.
struct Graph {
  Graph();
  Graph(const Graph&);
  Graph(Graph&&);  // NOLINT(performance-noexcept-move-constructor): moving a deque allocates.
  Graph& operator=(const Graph&);
  Graph& operator=(Graph&&) noexcept;
  ~Graph();

  ValueId add_value(Fact fact = {}, std::string value_name = {});
  const Fact& fact(ValueId id) const { return values[id].fact; }
  Fact& fact(ValueId id) { return values[id].fact; }

  std::string name;
  std::deque<ValueInfo> values;
  std::deque<Node> nodes;  ///< Each after those that it reads.
  Ids inputs;
  Ids outputs;
};

/// "Conv", or "com.microsoft::Gelu" outside the default domain.
std::string qualified_name(std::string_view domain, std::string_view op);

/// A problem with this node, told in terms of the user's file.
Diagnostic diagnose(const Node& node, ErrorCode code, std::string message);

/// The error's diagnostics, with this node named in those that name none.
std::vector<Diagnostic> diagnose(const Node& node, const Error& error);

/// Drops the nodes and values that no output needs, and renumbers the values. Inputs all stay.
void remove_unused(Graph& graph);

/// Replaces each subgraph of each node, one level down, with an edited copy.
void edit_subgraphs(Graph& graph, FunctionRef<void(Graph&)> edit);

/// Visits the nodes of the graph and of its subgraphs at every depth.
void for_each_node(const Graph& graph, FunctionRef<void(const Node&)> visit);

}  // namespace planish
