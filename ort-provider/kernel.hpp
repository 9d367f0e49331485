#pragma once

#include <atomic>
#include <deque>

#include "runner.hpp"

namespace planish::provider {

/// What ONNX Runtime calls to compute a node that Planish has taken.
class Kernel : public OrtNodeComputeInfo {
 public:
  using Builder = std::function<WiredEngine()>;

  Kernel(const WiredEngine& wired, const OrtNode* fused_node, const ContextOptions& options);

  /// Some exporters list every weight as an input too, which lets a caller override it. Few do, so the engine
  /// has taken these as constants; a run that does gets the engine that `build_general` then makes.
  void watch_defaults(const Values& initializers, Builder build_general);

 private:
  class Default {
   public:
    Default(size_t node_input, const TensorView& initializer);

    bool is_overridden(OrtKernelContext* call);

   private:
    size_t node_input_;
    Tensor content_;
    /// Where ONNX Runtime had it while compiling, and whether a run has since found it there intact.
    const void* home_;
    std::atomic<bool> stays_home_ = false;
  };

  Runner& runner_for(OrtKernelContext* call);

  Wiring node_;
  ContextOptions options_;
  Runner usual_;

  std::deque<Default> defaults_;
  Builder build_general_;
  std::mutex general_mutex_;
  std::optional<Runner> general_;
};

}  // namespace planish::provider
