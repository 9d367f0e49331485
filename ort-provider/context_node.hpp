// EPContext nodes: loading the engine that one holds, and making one for ONNX Runtime to write.
#pragma once

#include "runner.hpp"
#include "settings.hpp"

namespace planish::provider {

/// Of any provider.
bool is_context_node(const OrtNode* node);
bool is_our_context_node(const OrtNode* node);

/// `model` is the path of the model that has the node; empty if it came from memory.
WiredEngine load_context_node(const OrtNode* node, const std::string& model, const Settings& settings);

/// Unless it is embedded, the engine is saved beside the model to come, in a file that has this `number`.
Owned<OrtNode> make_context_node(const WiredEngine& wired, const std::string& name, size_t number,
                                 const std::string& model, const Settings& settings);

}  // namespace planish::provider
