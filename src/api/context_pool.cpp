#include "api/context_pool.hpp"

#include <algorithm>
#include <condition_variable>

#include "api/context_impl.hpp"
#include "api/run_limits.hpp"
#include "base/cancellation.hpp"
#include "base/fork.hpp"
#include "base/workers.hpp"
#include "ops/evaluate.hpp"

namespace planish {

class ContextPool::Shelf {
 public:
  /// After a fork, the pool's lock and contexts may be held by threads that no longer exist, so it is neither
  /// used nor destroyed.
  bool is_from_before_fork() const { return forks_ != fork_count(); }

  /// An idle context, or else the right to make one.
  std::optional<Context> borrow(const RunOptions& options) {
    static const size_t kMaxContexts = std::max<size_t>(2, available_cores());
    RunLimits limits(options);
    std::unique_lock lock(mutex_);
    const std::chrono::milliseconds patience(5);
    while (!returned_.wait_for(lock, patience, [&] { return borrowed_ < kMaxContexts; })) {
      lock.unlock();
      limits.check();
      check_cancelled();
      lock.lock();
    }
    ++borrowed_;
    if (idle_.empty()) return std::nullopt;
    Context context = std::move(idle_.back());
    idle_.pop_back();
    return context;
  }

  void give_back(std::optional<Context> context) {
    const std::lock_guard lock(mutex_);
    if (context) idle_.push_back(std::move(*context));
    --borrowed_;
    returned_.notify_one();
  }

  /// With a series each, the contexts would repeat one another's draws from a node that has a seed.
  const std::shared_ptr<Seeds>& seeds() const { return seeds_; }

 private:
  uint64_t forks_ = fork_count();
  std::shared_ptr<Seeds> seeds_ = std::make_shared<Seeds>();
  std::mutex mutex_;
  std::condition_variable returned_;
  std::vector<Context> idle_;
  size_t borrowed_ = 0;
};

ContextPool::~ContextPool() {
  if (Shelf* const held = shelf_; held != nullptr && !held->is_from_before_fork()) delete held;
}

ContextPool::Shelf& ContextPool::shelf() {
  Shelf* held = shelf_;
  if (held != nullptr && !held->is_from_before_fork()) return *held;
  auto fresh = std::make_unique<Shelf>();
  return shelf_.compare_exchange_strong(held, fresh.get()) ? *fresh.release() : *held;
}

Outputs ContextPool::run(const Engine::Impl& engine, const std::vector<Input>& inputs,
                         const RunOptions& options) {
  const double start = RunLimits::now();
  Shelf& contexts = shelf();
  std::optional<Context> context = contexts.borrow(options);
  try {
    // The engine owns the pool, so these contexts must not own the engine.
    if (!context)
      context.emplace(Engine({std::shared_ptr<void>(), &engine})).impl().share_seeds(contexts.seeds());
    RunOptions rest = options;
    if (rest.timeout) rest.timeout = std::max(0.0, *rest.timeout - (RunLimits::now() - start));
    Outputs outputs = context->run(inputs, rest);
    contexts.give_back(std::move(context));
    return outputs;
  } catch (...) {
    contexts.give_back(std::move(context));
    throw;
  }
}

}  // namespace planish
