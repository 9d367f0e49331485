// One engine and many callers: runs that wait their turn, that are not waited for, or that share a batch.
#pragma once

#include <future>

#include "planish/engine.hpp"

namespace planish {

struct QueueOptions {
  /// The most rows that are joined into one run. With 1, requests are never joined.
  size_t max_batch = 32;
  /// The seconds for which a request may wait for others to join it. It waits only while a run is in
  /// progress.
  double max_delay = 0.002;
  /// How many runs are in progress at once. 0: one for each core, and at least two.
  size_t pool_size = 0;
  /// Whether a short request may use one more context while long runs hold all the others.
  bool lets_short_runs_pass = true;
  /// For each context. `state` must be empty, since any of them may take any run.
  ContextOptions context{};
};

/// Totals since the queue was made, but for `waiting`.
struct QueueStatistics {
  size_t waiting = 0;
  /// A batch is one run.
  uint64_t runs = 0;
  /// Summed over the requests.
  double waiting_seconds = 0;
  double running_seconds = 0;
};

/// Serves requests in order, on a bounded pool of contexts. Copies share the queue, and any thread may use
/// one. Requests that it has taken are finished even if it is destroyed.
class RunQueue {
 public:
  struct Impl;
  explicit RunQueue(const Engine& engine, const QueueOptions& options = {});

  const Engine& engine() const;
  /// Why requests run apart although `max_batch` is above 1; empty if they are joined.
  const std::string& obstacle() const;
  QueueStatistics statistics() const;

  /// As those of `Engine`.
  Outputs run(const std::vector<Input>& inputs, const RunOptions& options = {}) const;
  std::future<Outputs> run_async(const std::vector<Input>& inputs, const RunOptions& options = {}) const;
  void run_async(const std::vector<Input>& inputs, const RunOptions& options, Completion done) const;

 private:
  std::shared_ptr<Impl> impl_;
};

}  // namespace planish
