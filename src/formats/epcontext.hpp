// ONNX Runtime's com.microsoft::EPContext nodes, each of which holds or names a compiled engine.
#pragma once

#include <optional>

#include "base/rope.hpp"
#include "formats/data_files.hpp"
#include "graph/graph.hpp"
#include "planish/network.hpp"

namespace planish::epcontext {

inline constexpr std::string_view kOperator = "com.microsoft::EPContext";

/// The nodes of a valid model's main graph.
std::vector<EpContextInfo> list_nodes(std::string_view file);

/// A model that is nothing but one of our nodes.
struct Wrapper {
  OpenSource engine;
  /// The names that the engine must have, in order, for it to stand for the model.
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
};

/// Nothing for any other file, a damaged one included. `file` is the content of `source`; no more of it is
/// touched than the start of the graph.
std::optional<Wrapper> open_wrapper(const OpenSource& source, std::string_view file);

/// Moves each engine that a node of this graph names into that node. Throws `external_data`.
void embed_engines(Graph& graph, DataFiles& files);

struct WrapperParts {
  std::vector<ValueInfo> inputs{};
  std::vector<ValueInfo> outputs{};
  std::map<std::string, std::string> metadata{};
  std::string_view provider{};
  std::string_view sdk_version{};
  /// The engine, unless it lies in a `file` beside the model.
  Bytes engine{};
  std::string file{};
};

/// Throws `limit_exceeded` past 2 GiB.
Rope write_wrapper(const WrapperParts& parts);

}  // namespace planish::epcontext
