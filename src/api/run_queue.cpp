#include "planish/run_queue.hpp"

#include "api/context_pool.hpp"
#include "base/fail.hpp"
#include "planish/batch.hpp"

namespace planish {
namespace {

QueueOptions checked(const QueueOptions& options) {
  constexpr size_t kMaxBatch = 1 << 20;
  if (options.max_batch < 1 || options.max_batch > kMaxBatch)
    fail(ErrorCode::invalid_option, "max_batch is from 1 to {}, not {}", kMaxBatch, options.max_batch);
  if (!(options.max_delay >= 0))
    fail(ErrorCode::invalid_option, "max_delay is a number of seconds, not {}", options.max_delay);
  if (!options.context.state.empty())
    fail(ErrorCode::invalid_option, "any context may take any run, so they cannot keep state");
  return options;
}

QueueOptions apart_if(bool must, QueueOptions options) {
  if (must) options.max_batch = 1;
  return options;
}

}  // namespace

struct RunQueue::Impl {
  Impl(const Engine& engine, const QueueOptions& options)
      : batch(options.max_batch > 1 ? for_batches(engine) : BatchEngine{engine}),
        pool(batch.engine.impl(), apart_if(!batch.obstacle.empty(), options)) {}

  BatchEngine batch;
  ContextPool pool;
};

RunQueue::RunQueue(const Engine& engine, const QueueOptions& options)
    : impl_(std::make_shared<Impl>(engine, checked(options))) {}

const Engine& RunQueue::engine() const {
  return impl_->batch.engine;
}

const std::string& RunQueue::obstacle() const {
  return impl_->batch.obstacle;
}

QueueStatistics RunQueue::statistics() const {
  return impl_->pool.statistics();
}

Outputs RunQueue::run(const std::vector<Input>& inputs, const RunOptions& options) const {
  return impl_->pool.run(inputs, options);
}

std::future<Outputs> RunQueue::run_async(const std::vector<Input>& inputs, const RunOptions& options) const {
  auto [done, future] = promised_outputs();
  run_async(inputs, options, std::move(done));
  return std::move(future);
}

void RunQueue::run_async(const std::vector<Input>& inputs, const RunOptions& options, Completion done) const {
  impl_->pool.run_async(inputs, options, std::move(done), impl_);
}

}  // namespace planish
