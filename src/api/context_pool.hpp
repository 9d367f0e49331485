#pragma once

#include <atomic>

#include "planish/run_queue.hpp"

namespace planish {

class Dispatcher;

/// What lies behind `Engine::run`, and behind each `RunQueue`. It makes its dispatcher on first use, and
/// again after a fork.
class ContextPool {
 public:
  /// The engine must outlive it.
  ContextPool(const Engine::Impl& engine, QueueOptions options);
  ContextPool(const ContextPool&) = delete;
  ContextPool& operator=(const ContextPool&) = delete;
  ~ContextPool();

  Outputs run(const std::vector<Input>& inputs, const RunOptions& options);
  /// `owner` keeps this pool alive.
  void run_async(const std::vector<Input>& inputs, const RunOptions& options, Completion done,
                 std::shared_ptr<const void> owner);

  size_t size() const { return size_; }
  void set_size(size_t size);
  QueueStatistics statistics();

 private:
  Dispatcher& dispatcher();

  const Engine::Impl& engine_;
  QueueOptions options_;
  std::atomic<size_t> size_;
  std::atomic<std::shared_ptr<Dispatcher>*> dispatcher_ = nullptr;
};

/// A completion, and the future that it fulfils.
std::pair<Completion, std::future<Outputs>> promised_outputs();

}  // namespace planish
