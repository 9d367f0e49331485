#include <condition_variable>

#include "agents/rows.hpp"
#include "planish/agents_async.hpp"
#include "planish/run_queue.hpp"

namespace planish::agents {

/// A `RunQueue`, with a bound on what waits in it.
class AsyncRunner::Impl {
 public:
  Impl(const Engine& engine, const AsyncOptions& options)
      : queue_(engine, {.max_batch = 1,
                        .pool_size = options.contexts,
                        .lets_short_runs_pass = false,
                        .context = options.context}),
        contexts_(options.contexts),
        capacity_(options.capacity) {
    if (options.contexts == 0 || options.capacity == 0)
      refuse(ErrorCode::invalid_option, "there must be a context, and room for a run");
  }
  ~Impl() { shutdown(); }

  std::optional<std::future<Outputs>> submit(const std::vector<Input>& inputs, bool waits) {
    std::unique_lock lock(mutex_);
    const auto has_room = [&] { return unfinished_ < contexts_ || unfinished_ - contexts_ < capacity_; };
    if (waits) changed_.wait(lock, [&] { return is_closed_ || has_room(); });
    if (is_closed_) refuse(ErrorCode::cancelled, "the runner has been shut down");
    if (!has_room()) return std::nullopt;
    auto promise = std::make_shared<std::promise<Outputs>>();
    std::future<Outputs> future = promise->get_future();
    queue_.run_async(
        inputs, {},
        [this, promise = std::move(promise)](Outputs outputs, const std::exception_ptr& failure) mutable {
          const std::scoped_lock held(mutex_);
          failure ? promise->set_exception(failure) : promise->set_value(std::move(outputs));
          // The outputs may be from the host's allocator, which can go once the runner has.
          promise.reset();
          --unfinished_;
          changed_.notify_all();
        });
    ++unfinished_;
    return future;
  }

  void shutdown() {
    std::unique_lock lock(mutex_);
    is_closed_ = true;
    changed_.notify_all();
    changed_.wait(lock, [&] { return unfinished_ == 0; });
  }

 private:
  RunQueue queue_;
  size_t contexts_, capacity_;
  std::mutex mutex_;
  std::condition_variable changed_;
  size_t unfinished_ = 0;
  bool is_closed_ = false;
};

AsyncRunner::AsyncRunner(const Engine& engine, const AsyncOptions& options)
    : impl_(std::make_unique<Impl>(engine, options)) {}
AsyncRunner::AsyncRunner(AsyncRunner&&) noexcept = default;
AsyncRunner& AsyncRunner::operator=(AsyncRunner&&) noexcept = default;
AsyncRunner::~AsyncRunner() = default;

std::future<Outputs> AsyncRunner::submit(const std::vector<Input>& inputs) {
  return *impl_->submit(inputs, true);
}

std::optional<std::future<Outputs>> AsyncRunner::try_submit(const std::vector<Input>& inputs) {
  return impl_->submit(inputs, false);
}

void AsyncRunner::shutdown() {
  impl_->shutdown();
}

}  // namespace planish::agents
