// Holds nodes to `OpDef::attributes`. An attribute that nothing reads would change an answer silently.
#pragma once

#include "graph/operator.hpp"

namespace planish {

/// The opsets from `since` up to but not including `until`.
struct OpsetRange {
  int64_t since = 1;
  int64_t until = INT64_MAX;

  bool contains(int64_t opset) const { return since <= opset && opset < until; }
};

/// Where this form of an operator has the attribute, if anywhere. The form's own bounds are not applied.
std::optional<OpsetRange> opsets_with_attribute(const OpDef& def, std::string_view name);

/// Whether every attribute that the node rightly has would be right at this other opset too.
bool keeps_attributes(const Node& node, int64_t opset);

/// One for each attribute that its operator lacks, subgraphs included. Each says what to write instead. Nodes
/// that have their `def` have been accepted already, and are passed over.
std::vector<Diagnostic> unknown_attributes(const Graph& graph);

/// The same, but the nodes at fault are given their `def`, so that the graph builds as if nothing were
/// checked.
std::vector<Diagnostic> excuse_unknown_attributes(Graph& graph);

bool has_excused_attributes(const Graph& graph);

}  // namespace planish
