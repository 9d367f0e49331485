#pragma once

#include <atomic>

#include "messages.hpp"
#include "model_config.hpp"
#include "planish/run_queue.hpp"
#include "server.hpp"

namespace planish::server {

/// Of one version of a model. They carry on when its file is replaced.
struct Counters {
  std::atomic<uint64_t> successes = 0, rows = 0, microseconds = 0;
  /// Failures, by Triton's reasons.
  std::atomic<uint64_t> rejected = 0, cancelled = 0, other = 0;
  std::atomic<size_t> unanswered = 0;
};

/// One version of a model, as one file has it.
class ServedModel : public std::enable_shared_from_this<ServedModel> {
 public:
  /// `earlier` is the one that it replaces, or null.
  ServedModel(std::string its_name, int64_t its_version, const Engine& engine, const ModelConfig& config,
              const ServerOptions& options, const ServedModel* earlier);

  /// These two are JSON.
  std::string metadata(const std::vector<int64_t>& versions) const;
  std::string configuration() const;
  void infer(const HttpRequest& request, const Respond& respond) const;

  const Counters& counters() const { return *counters_; }
  QueueStatistics statistics() const;

  const std::string name;
  const int64_t version;

 private:
  void start(const HttpRequest& request, const Respond& respond) const;

  const ServerOptions& options_;
  /// Those that the protocol can carry.
  std::vector<TensorInfo> outputs_;
  size_t max_batch_;
  RunQueue queue_;
  std::shared_ptr<Counters> counters_;
  QueueStatistics inherited_;
};

}  // namespace planish::server
