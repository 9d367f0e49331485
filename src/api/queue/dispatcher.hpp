// Gives each run a context and a thread. A caller that waits lends its own thread. Requests with a completion
// run on a few workers, which start when they are needed and end when they have been idle for a while.
#pragma once

#include "api/queue/run_order.hpp"
#include "base/fork.hpp"

namespace planish {

class Seeds;

class Dispatcher : public std::enable_shared_from_this<Dispatcher> {
 public:
  /// It does not keep the engine alive: each request does.
  Dispatcher(const Engine::Impl& engine, const QueueOptions& options);

  /// After a fork, its lock and contexts may be held by threads that no longer exist, so it is neither used
  /// nor destroyed.
  bool is_from_before_fork() const { return forks_ != fork_count(); }

  Outputs run(const std::shared_ptr<Request>& request);
  void submit(const std::shared_ptr<Request>& request);
  /// Frees the contexts, and lets the workers end. No request may be left.
  void close();

  void set_pool_size(size_t size);
  QueueStatistics statistics();

 private:
  using Lock = std::unique_lock<std::mutex>;
  struct IdleContext {
    size_t threads;
    Context context;
  };

  void enqueue(const std::shared_ptr<Request>& request);
  void start_runs();
  void call_worker();
  void wait(Lock& lock, std::condition_variable& signal, double deadline) const;
  void work();
  void sweep();
  /// Releases the lock meanwhile.
  void execute(Lock& lock, const std::shared_ptr<Run>& started);
  std::optional<IdleContext> take_context(size_t threads);
  IdleContext new_context(size_t threads) const;

  const Engine engine_;
  const QueueOptions options_;
  const uint64_t forks_ = fork_count();
  /// With a series each, the contexts would repeat one another's draws from a node that has a seed.
  const std::shared_ptr<Seeds> seeds_;

  std::mutex mutex_;
  RunOrder order_;
  uint64_t tickets_ = 0;
  QueueStatistics totals_;
  std::vector<IdleContext> idle_contexts_;
  /// These wait for a worker: to be run, and to have their completions called.
  std::deque<std::shared_ptr<Run>> ready_;
  Requests due_;
  std::condition_variable has_work_;
  /// The watchers are those of the idle workers that wake now and then to look at the queue.
  size_t workers_ = 0, idle_workers_ = 0, watchers_ = 0;
  /// Those that have a completion still to call.
  size_t unfinished_ = 0;
  double next_sweep_ = 0;
  bool is_closed_ = false;
};

}  // namespace planish
