#pragma once

#include <mutex>

#include "graph.hpp"
#include "planish/engine.hpp"

namespace planish::provider {

/// The names of inputs and outputs in ONNX Runtime's graph.
struct Wiring {
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
};

struct WiredEngine {
  Engine engine;
  Wiring wiring;
};

/// Where each of `wanted` is among `names`. Throws if one is not.
std::vector<size_t> positions(const std::vector<std::string>& wanted, const std::vector<std::string>& names);

/// Runs an engine on the inputs and outputs of one of ONNX Runtime's nodes, for any number of callers at
/// once.
class Runner {
 public:
  Runner(const WiredEngine& wired, const Wiring& node, ContextOptions options);

  void run(OrtKernelContext* call);

 private:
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
