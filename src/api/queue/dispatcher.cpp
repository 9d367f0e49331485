#include "api/queue/dispatcher.hpp"

#include <algorithm>

#include "api/context_impl.hpp"
#include "api/queue/joining.hpp"
#include "base/cancellation.hpp"
#include "base/workers.hpp"
#include "ops/evaluate.hpp"

namespace planish {
namespace {

// How late a waiting request may notice that it is unwanted, or that a trial is due.
constexpr double kWatchSeconds = 0.01;
constexpr auto kWorkerPatience = std::chrono::seconds(2);
// Beside those of the pool's runs: one for a trial, and one to watch the queue.
constexpr size_t kSpareWorkers = 2;

/// Ends a run whose requests are to wait again.
struct Interrupted {};

/// A batch goes on for those that still want it, but keeps nobody waiting long who does not.
bool should_stop(const Run& batch) {
  const auto unwanted = std::ranges::count_if(batch.requests, &Request::is_unwanted);
  return unwanted == std::ssize(batch.requests) ||
         (unwanted > 0 && RunLimits::now() - batch.start > kLongRunSeconds);
}

std::vector<Outputs> outputs_of(const Run& run, Context& context) {
  Request& leader = *run.requests.front();
  std::vector<Outputs> outputs;
  if (run.requests.size() == 1) {
    const double end = run.allowance ? RunLimits::now() + *run.allowance : 0;
    const auto check = [&] {
      leader.limits.check();
      if (run.allowance && RunLimits::now() > end) throw Interrupted();
    };
    if (leader.abandonment) std::rethrow_exception(leader.abandonment);
    check();
    cancellable(check, [&] { outputs.push_back(context.run(leader.inputs)); });
    return outputs;
  }
  const auto check = [&, caller = std::this_thread::get_id()] {
    if (leader.options.poll && std::this_thread::get_id() == caller) leader.watch();
    if (should_stop(run)) throw Interrupted();
  };
  cancellable(check,
              [&] { outputs = split_outputs(context.run(joined_inputs(run.requests)), run.requests); });
  return outputs;
}

void complete(Requests requests) noexcept {
  for (auto& request : requests) {
    // So the contexts go with the last of the caller's handles, and before any allocator that they use.
    request->owner.reset();
    request->done(std::move(request->outputs), std::move(request->failure));
    request.reset();
  }
}

}  // namespace

Dispatcher::Dispatcher(const Engine::Impl& engine, const QueueOptions& options)
    : engine_({std::shared_ptr<void>(), &engine}),
      options_(options),
      seeds_(std::make_shared<Seeds>(options.context.seed)),
      order_(options, available_cores()) {}

void Dispatcher::enqueue(const std::shared_ptr<Request>& request) {
  if (options_.max_batch > 1) request->rows = joinable_rows(engine_, request->inputs);
  request->ticket = ++tickets_;
  request->arrival = RunLimits::now();
  order_.add(request);
  start_runs();
}

void Dispatcher::start_runs() {
  while (const std::shared_ptr<Run> run = order_.start(RunLimits::now())) {
    Request& leader = *run->requests.front();
    if (leader.done) {
      ready_.push_back(run);
      call_worker();
    } else {
      leader.turn = run;
      leader.changed.notify_one();
    }
  }
}

void Dispatcher::call_worker() {
  has_work_.notify_one();
  if (idle_workers_ > ready_.size() || workers_ >= order_.pool_size() + kSpareWorkers) return;
  try {
    std::thread([self = shared_from_this()] { self->work(); }).detach();
    ++workers_, ++idle_workers_;
  } catch (const std::system_error& error) {
    if (workers_ == 0) fail(ErrorCode::limit_exceeded, "no thread can be started: {}", error.what());
  }
}

void Dispatcher::wait(Lock& lock, std::condition_variable& signal, double deadline) const {
  const double now = RunLimits::now();
  signal.wait_for(lock, std::chrono::duration<double>(
                            std::min({now + kWatchSeconds, deadline, order_.next_departure(now)}) - now));
}

std::optional<Dispatcher::IdleContext> Dispatcher::take_context(size_t threads) {
  const auto fitting =
      std::ranges::find(idle_contexts_.rbegin(), idle_contexts_.rend(), threads, &IdleContext::threads);
  if (fitting == idle_contexts_.rend()) return std::nullopt;
  IdleContext taken = std::move(*fitting);
  idle_contexts_.erase(std::next(fitting).base());
  return taken;
}

Dispatcher::IdleContext Dispatcher::new_context(size_t threads) const {
  ContextOptions options = options_.context;
  if (threads > 0) options.threads = threads;
  Context context(engine_, options);
  context.impl().share_seeds(seeds_);
  return {threads, std::move(context)};
}

void Dispatcher::execute(Lock& lock, const std::shared_ptr<Run>& started) {
  const Run& run = *started;
  size_t threads = run.requests.front()->options.threads;
  // Work that was divided for several threads takes a single one a quarter longer.
  if (threads == 0 && run.keeps_to_one_core && options_.context.executor == nullptr) threads = 1;
  std::optional<IdleContext> held = take_context(threads);
  lock.unlock();
  std::vector<Outputs> outputs;
  std::exception_ptr failure;
  try {
    const CoreSharing sharing;
    if (!held) held = new_context(threads);
    outputs = checking_memory([&] { return outputs_of(run, held->context); });
  } catch (const Interrupted&) {  // NOLINT(bugprone-empty-catch): there are no outputs.
  } catch (...) {
    failure = std::current_exception();
  }
  lock.lock();

  if (held) idle_contexts_.push_back(std::move(*held));
  while (idle_contexts_.size() > order_.pool_size() + 1) idle_contexts_.erase(idle_contexts_.begin());
  const double now = RunLimits::now();
  order_.finish(run, now, !outputs.empty());
  totals_.runs += outputs.empty() ? 0 : 1;
  for (size_t i = 0; i < run.requests.size(); ++i) {
    Request& request = *run.requests[i];
    request.is_finished = !outputs.empty() || (failure && run.requests.size() == 1);
    if (request.is_finished) {
      request.failure = failure;
      if (!failure) request.outputs = std::move(outputs[i]);
      totals_.waiting_seconds += run.start - request.arrival;
      totals_.running_seconds += now - run.start;
      if (request.done) due_.push_back(run.requests[i]);
    } else {
      // Any of a failed batch may be the bad one, so each goes alone.
      if (failure) request.rows = 0;
      order_.add(run.requests[i]);
    }
    request.changed.notify_one();
  }
  start_runs();
}

Outputs Dispatcher::run(const std::shared_ptr<Request>& request) {
  Lock lock(mutex_);
  enqueue(request);
  while (!request->is_finished) {
    if (request->turn) {
      execute(lock, std::exchange(request->turn, nullptr));
      if (!due_.empty()) has_work_.notify_one();
      continue;
    }
    // One that is in another's batch cannot leave, since that reads its inputs.
    if (request->is_abandoned && order_.remove(*request)) break;
    wait(lock, request->changed, request->is_abandoned ? INFINITY : request->limits.deadline());
    if (request->turn || request->is_finished) continue;
    // A poll may call back into Planish.
    lock.unlock();
    request->watch();
    if (is_cancelled()) request->is_abandoned = true;
    lock.lock();
    start_runs();
  }
  lock.unlock();
  if (request->abandonment) std::rethrow_exception(request->abandonment);
  if (request->failure) std::rethrow_exception(request->failure);
  if (request->is_abandoned) check_cancelled();
  return std::move(request->outputs);
}

void Dispatcher::submit(const std::shared_ptr<Request>& request) {
  const Lock lock(mutex_);
  if (workers_ == 0) call_worker();
  enqueue(request);
  ++unfinished_;
  // A worker must watch what waits, and know when a new batch is to leave.
  const size_t waiting = order_.waiting().size();
  if (waiting > 0 && (watchers_ == 0 || (waiting == 1 && request->rows > 0))) call_worker();
}

void Dispatcher::sweep() {
  if (RunLimits::now() < next_sweep_) return;
  next_sweep_ = RunLimits::now() + kWatchSeconds;
  for (std::shared_ptr<Request>& request : order_.remove_unwanted()) {
    request->watch();
    request->failure = request->abandonment;
    due_.push_back(std::move(request));
  }
}

void Dispatcher::work() {
  Lock lock(mutex_);
  for (;;) {
    sweep();
    start_runs();
    if (!due_.empty()) {
      Requests due = std::exchange(due_, {});
      unfinished_ -= due.size();
      --idle_workers_;
      lock.unlock();
      // The last request may take the engine with it, which closes the dispatcher.
      complete(std::move(due));
      lock.lock();
      ++idle_workers_;
    } else if (!ready_.empty()) {
      const std::shared_ptr<Run> run = std::move(ready_.front());
      ready_.pop_front();
      --idle_workers_;
      execute(lock, run);
      ++idle_workers_;
    } else if (unfinished_ > 0) {
      ++watchers_;
      wait(lock, has_work_, INFINITY);
      --watchers_;
    } else if (is_closed_ ||
               (has_work_.wait_for(lock, kWorkerPatience) == std::cv_status::timeout && unfinished_ == 0)) {
      break;
    }
  }
  --workers_, --idle_workers_;
}

void Dispatcher::close() {
  const Lock lock(mutex_);
  idle_contexts_.clear();
  is_closed_ = true;
  has_work_.notify_all();
}

void Dispatcher::set_pool_size(size_t size) {
  const Lock lock(mutex_);
  order_.set_pool_size(size);
  start_runs();
}

QueueStatistics Dispatcher::statistics() {
  const Lock lock(mutex_);
  totals_.waiting = order_.waiting().size();
  return totals_;
}

}  // namespace planish
