#include "api/context_pool.hpp"

#include <algorithm>

#include "api/queue/dispatcher.hpp"
#include "base/workers.hpp"

namespace planish {
namespace {

size_t checked_pool_size(size_t size) {
  constexpr size_t kMaxSize = 1024;
  if (size > kMaxSize)
    fail(ErrorCode::invalid_option, "a pool has at most {} contexts, not {}", kMaxSize, size);
  return size > 0 ? size : std::max<size_t>(2, available_cores());
}

}  // namespace

ContextPool::ContextPool(const Engine::Impl& engine, QueueOptions options)
    : engine_(engine), options_(std::move(options)), size_(checked_pool_size(options_.pool_size)) {}

ContextPool::~ContextPool() {
  std::shared_ptr<Dispatcher>* const held = dispatcher_;
  if (held == nullptr || (*held)->is_from_before_fork()) return;
  (*held)->close();
  delete held;
}

Dispatcher& ContextPool::dispatcher() {
  std::shared_ptr<Dispatcher>* held = dispatcher_;
  if (held != nullptr && !(*held)->is_from_before_fork()) return **held;
  QueueOptions options = options_;
  options.pool_size = size_;
  auto fresh = std::make_unique<std::shared_ptr<Dispatcher>>(std::make_shared<Dispatcher>(engine_, options));
  return dispatcher_.compare_exchange_strong(held, fresh.get()) ? **fresh.release() : **held;
}

Outputs ContextPool::run(const std::vector<Input>& inputs, const RunOptions& options) {
  return checking_memory([&] { return dispatcher().run(std::make_shared<Request>(inputs, options)); });
}

void ContextPool::run_async(const std::vector<Input>& inputs, const RunOptions& options, Completion done,
                            std::shared_ptr<const void> owner) {
  if (!done) fail(ErrorCode::invalid_option, "the completion is empty");
  checking_memory([&] {
    dispatcher().submit(std::make_shared<Request>(inputs, options, std::move(done), std::move(owner)));
  });
}

void ContextPool::set_size(size_t size) {
  dispatcher().set_pool_size(size_ = checked_pool_size(size));
}

QueueStatistics ContextPool::statistics() {
  return dispatcher().statistics();
}

std::pair<Completion, std::future<Outputs>> promised_outputs() {
  const auto promise = std::make_shared<std::promise<Outputs>>();
  const auto fulfil = [promise](Outputs outputs, const std::exception_ptr& failure) {
    failure ? promise->set_exception(failure) : promise->set_value(std::move(outputs));
  };
  return {fulfil, promise->get_future()};
}

}  // namespace planish
