#pragma once

#include <mutex>

#include "graph.hpp"
#include "planish/engine.hpp"

namespace planish::provider {

/// An engine, and what ONNX Runtime's graph calls each of its inputs and outputs.
struct WiredEngine {
  Engine engine;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
};

/// Runs an engine as one node of ONNX Runtime's graph, for any number of callers at once.
class Kernel : public OrtNodeComputeInfo {
 public:
  Kernel(const WiredEngine& wired, const OrtNode* fused_node, ContextOptions options);

 private:
  void run(OrtKernelContext* call);
  void run_on(Context& context, OrtKernelContext* call) const;

  Engine engine_;
  ContextOptions options_;
  /// For each of the engine's inputs, the node's; and for each of the node's outputs, the engine's.
  std::vector<size_t> node_inputs_;
  std::vector<size_t> engine_outputs_;

  std::mutex mutex_;
  std::vector<Context> idle_;
};

}  // namespace planish::provider
