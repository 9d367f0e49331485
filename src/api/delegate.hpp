// Backends that hand the whole model to ONNX Runtime.
#pragma once

#include <mutex>

#include "api/engine_impl.hpp"
#include "backends/onnxruntime/session.hpp"

namespace planish {

/// A model as ONNX Runtime takes it, and its sessions. To a context it is a plan of one node, so that
/// buffers, state and limits work as they do for any engine.
class Delegate {
 public:
  Delegate(ort::SessionSettings settings, std::vector<TensorInfo> outputs);

  const ort::SessionSettings& settings() const { return settings_; }
  /// A session's threads are fixed, so on the CPU each number of them has its own. 0: the cores available.
  std::shared_ptr<const Plan> plan(size_t threads) const;

 private:
  ort::SessionSettings settings_;
  std::vector<TensorInfo> outputs_;
  mutable std::mutex mutex_;
  mutable std::map<size_t, std::weak_ptr<const Plan>> plans_;
};

/// `backend` is one that `is_delegated`.
EngineDraft delegated_engine(const Network& network, const BuildOptions& options, const std::string& backend);

}  // namespace planish
