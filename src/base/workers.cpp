#include "base/workers.hpp"

#include <algorithm>
#include <array>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <system_error>
#include <thread>
#include <utility>

#include "base/cancellation.hpp"
#include "base/compiler.hpp"
#include "base/os/os.hpp"

namespace planish {
namespace {

constexpr size_t kMaxThreads = 1024;

// Waking a sleeping thread takes tens of microseconds, longer than many steps. This bridges the gaps within a
// run and between back-to-back runs, and leaves an idle process idle.
constexpr auto kSpinTime = std::chrono::milliseconds(1);
constexpr int kSpinsPerYield = 256;

constinit thread_local bool is_in_task = false;
constinit thread_local int sharing_depth = 0;

/// A thread of the pool. Work that it has been offered but has not yet taken can be withdrawn, so a caller
/// never waits for a thread to wake.
class alignas(kAlignment) Helper {
 public:
  Helper() { std::thread(&Helper::serve, this).detach(); }

  /// It serves one caller at a time, who chains those that it has claimed.
  bool claim(Helper* others) {
    if (is_claimed_.load(std::memory_order_relaxed) || is_claimed_.exchange(true, std::memory_order_acquire))
      return false;
    others_ = others;
    return true;
  }

  /// Returns the rest of the chain.
  Helper* release() {
    withdraw_or_await();
    Helper* const others = others_;
    is_claimed_.store(false, std::memory_order_release);
    return others;
  }

  void offer(Executor::Task task, void* argument, size_t index) {
    index_ = index;
    task_ = task;
    argument_ = argument;
    if (state_.exchange(offered) != asleep) return;
    const std::scoped_lock lock(sleeping_);
    wakening_.notify_one();
  }

 private:
  enum State : uint8_t { idle, asleep, offered, working };

  void withdraw_or_await() {
    if (State expected = offered; state_.compare_exchange_strong(expected, idle)) return;
    for (uint64_t spins = 1; state_.load(std::memory_order_acquire) == working; ++spins) {
      relax();
      if (spins % kSpinsPerYield != 0) continue;
      // Only the caller's thread polls for Ctrl-C, and the helper learns of it through the scope.
      is_cancelled();
      std::this_thread::yield();
    }
  }

  void await_offer() {
    const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
    do {
      for (int spins = 0; spins < kSpinsPerYield; ++spins) {
        if (state_.load(std::memory_order_relaxed) == offered) return;
        relax();
      }
      std::this_thread::yield();
    } while (std::chrono::steady_clock::now() < deadline);
    std::unique_lock lock(sleeping_);
    if (State expected = idle; state_.compare_exchange_strong(expected, asleep))
      wakening_.wait(lock, [&] { return state_ != asleep; });
  }

  [[noreturn]] void serve() {
    is_in_task = true;
    for (;;) {
      await_offer();
      if (State expected = offered; !state_.compare_exchange_strong(expected, working)) continue;
      task_(argument_, index_);
      state_.store(idle, std::memory_order_release);
    }
  }

  std::atomic<State> state_ = idle;
  Executor::Task task_ = nullptr;
  void* argument_ = nullptr;
  size_t index_ = 0;
  std::atomic<bool> is_claimed_ = false;
  Helper* others_ = nullptr;
  // Not `std::atomic::wait`, which in MinGW's GCC 12 can miss its notification.
  std::mutex sleeping_;
  std::condition_variable wakening_;
};

/// Never destroyed, since its threads may outlive `main`.
class Pool {
 public:
  static Pool& instance() {
    static Pool* pool = [] {
      // A forked child has none of the threads.
      os::on_fork(nullptr, nullptr, [] { pool = new Pool; });
      return new Pool;
    }();
    return *pool;
  }

  /// Runs task 0 here, and the others on whichever helpers get to them first; so task 0 must be able to do it
  /// all.
  void run(size_t count, Executor::Task task, void* argument) {
    if (is_in_task) return task(argument, 0);
    if (const size_t runs = sharing_runs.load(std::memory_order_relaxed); sharing_depth > 0 && runs > 1)
      count = std::min(count, available_cores() / runs);
    // Other callers may hold some helpers, so there may be one for each core but the caller's.
    const size_t candidates = std::min(std::max(count, available_cores()) - 1, kMaxThreads);
    Helper* team = nullptr;
    for (size_t i = 0, size = 1; i < candidates && size < count && hire(i + 1) > i; ++i) {
      if (!helpers_[i]->claim(team)) continue;
      team = helpers_[i];
      team->offer(task, argument, size++);
    }
    is_in_task = true;
    task(argument, 0);
    while (team != nullptr) team = team->release();
    is_in_task = false;
  }

  std::atomic<size_t> sharing_runs = 0;

 private:
  /// Starts helpers until there are so many, and returns how many there are.
  size_t hire(size_t wanted) {
    if (const size_t hired = hired_.load(std::memory_order_acquire); hired >= wanted) return hired;
    const std::scoped_lock lock(hiring_);
    try {
      for (; hired_ < wanted; ++hired_) helpers_[hired_] = new Helper;
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the caller can do all the work itself.
    }
    return hired_;
  }

  std::mutex hiring_;
  std::atomic<size_t> hired_ = 0;
  std::array<Helper*, kMaxThreads> helpers_{};
};

size_t thread_count(size_t threads, const Executor* executor) {
  if (threads == 0) threads = executor != nullptr ? executor->concurrency() : available_cores();
  return std::clamp<size_t>(threads, 1, kMaxThreads);
}

constexpr int kHalfWord = 32;

/// Takes an item from one end of the range; -1 if none is left.
int64_t take(std::atomic<uint64_t>& range, bool from_front) {
  for (uint64_t seen = range.load(std::memory_order_relaxed);;) {
    const auto first = static_cast<uint32_t>(seen);
    const auto end = static_cast<uint32_t>(seen >> kHalfWord);
    if (first >= end) return -1;
    const uint64_t rest = from_front ? seen + 1 : seen - (uint64_t{1} << kHalfWord);
    if (range.compare_exchange_weak(seen, rest, std::memory_order_relaxed))
      return from_front ? first : end - 1;
  }
}

}  // namespace

size_t available_cores() {
  static const size_t cores = os::usable_cores();
  return cores;
}

CoreSharing::CoreSharing() {
  if (sharing_depth++ == 0) ++Pool::instance().sharing_runs;
}

CoreSharing::~CoreSharing() {
  if (--sharing_depth == 0) --Pool::instance().sharing_runs;
}

Workers::Workers(size_t threads, Executor* executor)
    : shares_(thread_count(threads, executor)), executor_(executor) {}

void Workers::work(void* self, size_t worker) {
  Workers& workers = *static_cast<Workers*>(self);
  const Body body = *workers.body_;
  for (size_t i = 0; i < workers.count(); ++i) {
    std::atomic<uint64_t>& range = workers.shares_[(worker + i) % workers.count()].range;
    for (int64_t item = 0; (item = take(range, i == 0)) >= 0;) body(item, worker);
  }
}

void Workers::for_each(int64_t items, Body body) {
  if (items <= 1 || count() == 1 || items > UINT32_MAX) {
    for (int64_t item = 0; item < items; ++item) body(item, 0);
    return;
  }
  const auto total = static_cast<uint64_t>(items);
  const size_t active = std::min<size_t>(count(), total);
  for (size_t i = 0; i < active; ++i) {
    shares_[i].range.store(total * i / active | (total * (i + 1) / active) << kHalfWord,
                           std::memory_order_relaxed);
  }
  body_ = &body;
  executor_ != nullptr ? executor_->parallel_for(active, work, this)
                       : Pool::instance().run(active, work, this);
}

void Workers::for_each_cancellable(int64_t items, Body body) {
  for_each(items, [scope = current_cancel_scope(), body](int64_t item, size_t worker) {
    run_task_in(scope, [&] { body(item, worker); });
  });
  check_cancelled();
}

}  // namespace planish
