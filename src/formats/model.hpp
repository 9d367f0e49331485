#pragma once

#include <map>

#include "graph/graph.hpp"

namespace planish {

/// A graph as read, and what its file says about it.
///
/// Facts are as declared, and only those of the inputs can be relied on. Every value has a name, unique
/// within its graph, and an input or output has the name of its value. Constants may be misaligned.
struct Model {
  Graph graph;
  int64_t ir_version = 0;
  /// As imported by the model. A node of a function, or of a composed model, may have another version.
  std::map<std::string, int64_t> opsets;
  std::string producer_name;
  std::string producer_version;
  std::string domain;
  int64_t model_version = 0;
  std::string doc_string;
  std::string graph_doc_string;
  std::map<std::string, std::string> metadata;
  /// The constants of the main graph that the file also lists as inputs, with the types that it declares for
  /// them. A run may feed another value in place of such a default.
  std::vector<ValueInfo> overridable;
};

}  // namespace planish
