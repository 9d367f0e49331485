#include <condition_variable>
#include <deque>
#include <thread>

#include "agents/rows.hpp"
#include "planish/agents_async.hpp"

namespace planish::agents {
namespace {

constexpr size_t kMaxContexts = 1024;

Value copy_of(const Value& value) {
  switch (value.kind()) {
    case Value::Kind::tensor:
      return value.tensor().clone();
    case Value::Kind::map:
      return Value::map(value.map_keys().clone(), value.map_values().clone());
    case Value::Kind::sequence: {
      std::vector<Value> items = value.items();
      for (Value& item : items) item = copy_of(item);
      return Value::sequence(std::move(items));
    }
    default:
      return {};
  }
}

}  // namespace

class AsyncRunner::Impl {
 public:
  Impl(const Engine& engine, const AsyncOptions& options) : capacity_(options.capacity) {
    if (options.contexts == 0 || options.contexts > kMaxContexts || options.capacity == 0) {
      refuse(ErrorCode::invalid_option, "there must be 1 to {} contexts, and room for a run", kMaxContexts);
    }
    if (!options.context.state.empty()) {
      refuse(ErrorCode::invalid_option, "any context may take any run, so they cannot keep state");
    }
    try {
      for (size_t i = 0; i < options.contexts; ++i) {
        threads_.emplace_back(&Impl::serve, this, engine.context(options.context));
      }
    } catch (...) {
      shutdown();
      throw;
    }
  }
  ~Impl() { shutdown(); }

  std::optional<std::future<Outputs>> submit(std::vector<Input> inputs, bool waits) {
    for (Input& input : inputs) input.value = copy_of(input.value);
    std::unique_lock lock(mutex_);
    if (waits) has_room_.wait(lock, [&] { return is_closed_ || jobs_.size() < capacity_; });
    if (is_closed_) refuse(ErrorCode::cancelled, "the runner has been shut down");
    if (jobs_.size() >= capacity_) return std::nullopt;
    jobs_.push_back({std::move(inputs)});
    has_work_.notify_one();
    return jobs_.back().result.get_future();
  }

  void shutdown() {
    {
      const std::lock_guard lock(mutex_);
      is_closed_ = true;
    }
    has_work_.notify_all();
    has_room_.notify_all();
    std::call_once(joined_, [&] {
      for (std::thread& thread : threads_) thread.join();
    });
  }

 private:
  struct Job {
    std::vector<Input> inputs;
    std::promise<Outputs> result{};
  };

  /// Nothing once the runner is closed and drained.
  std::optional<Job> take() {
    std::unique_lock lock(mutex_);
    has_work_.wait(lock, [&] { return is_closed_ || !jobs_.empty(); });
    if (jobs_.empty()) return std::nullopt;
    Job job = std::move(jobs_.front());
    jobs_.pop_front();
    has_room_.notify_one();
    return job;
  }

  void serve(Context context) {
    while (std::optional<Job> job = take()) {
      try {
        job->result.set_value(context.run(job->inputs));
      } catch (...) {
        job->result.set_exception(std::current_exception());
      }
    }
  }

  size_t capacity_;
  std::mutex mutex_;
  std::condition_variable has_work_;
  std::condition_variable has_room_;
  std::deque<Job> jobs_;
  bool is_closed_ = false;
  std::once_flag joined_;
  std::vector<std::thread> threads_;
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
