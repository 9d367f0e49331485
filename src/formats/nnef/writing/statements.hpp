// The statements of one graph or fragment, as they are written.
#pragma once

#include "formats/archive.hpp"
#include "formats/names.hpp"
#include "graph/graph.hpp"

namespace planish::nnef {

using Words = std::vector<std::string>;

/// Refuses the node that is being written unless the condition holds.
void need(bool condition, std::string_view what);

/// In square brackets.
std::string list(const Dims& sizes);
std::string list(const Ints& values);
/// What stands between angle brackets for a tensor of this type.
std::string_view generic(DType dtype);

/// What the graph and the bodies of its scans share.
struct Output {
  bool is_tract;
  UniqueNames names{};
  Members files{};
  std::string fragments{};
  std::vector<Diagnostic> problems{};
};

class Statements {
 public:
  /// The body of a scan cannot declare variables, so `outer` does that for it.
  Statements(const Graph& graph, Output& output, Statements* outer = nullptr)
      : graph_(graph), output_(output), outer_(outer), names_(graph.values.size()) {}

  const Graph& graph() const { return graph_; }
  Output& output() const { return output_; }
  const Fact& fact(ValueId id) const { return graph_.fact(id); }
  /// Refuses a value that the dialect cannot hold.
  const Dims& shape(ValueId id) const;
  /// Throws `Undetermined` unless the value is one.
  const Tensor& constant(ValueId id) const;

  /// Constants and sizes are written when they are first read, since most are only parameters.
  std::string name(ValueId id);
  void set_name(ValueId id, std::string name) { names_[id] = std::move(name); }

  /// Adds `name = call;` and gives the name, which is a new one unless given.
  std::string emit(const std::string& call, std::string name = {});
  std::string variable(const Tensor& tensor);
  /// Adds those that cannot be written to the output's problems.
  void write_nodes();

  const std::string& body() const { return body_; }
  /// The variables that `outer` has declared for these statements.
  const Words& borrowed() const { return borrowed_; }

 private:
  void write(const Node& node);

  const Graph& graph_;
  Output& output_;
  Statements* outer_;
  Words names_;
  Words borrowed_;
  std::string body_;
};

/// The call that gives a node's one output. It may first add statements that it needs.
std::string call_of(Statements& statements, const Node& node);
/// The same for convolutions, pools, Pad and Resize. It refuses any other operator.
std::string window_call_of(Statements& statements, const Node& node);
void write_scan(Statements& statements, const Node& node);

}  // namespace planish::nnef
