// Work spread over the process's thread pool, or over the host's executor.
#pragma once

#include <atomic>
#include <cstdint>
#include <vector>

#include "base/function_ref.hpp"
#include "base/memory.hpp"

namespace planish {

/// The cores that this process may use, by its affinity mask and its cgroup's quota.
size_t available_cores();

/// Marks a run that shares the cores evenly with other such runs, for as long as it lives on this thread.
class CoreSharing {
 public:
  CoreSharing();
  CoreSharing(const CoreSharing&) = delete;
  CoreSharing& operator=(const CoreSharing&) = delete;
  ~CoreSharing();
};

/// One caller's share of the threads.
class Workers {
 public:
  /// `worker` is below `count()`, and no two bodies run at once with the same one. A body must not throw.
  using Body = FunctionRef<void(int64_t item, size_t worker)>;

  /// No `threads` means as many as there are.
  explicit Workers(size_t threads = 0, Executor* executor = nullptr);

  size_t count() const { return shares_.size(); }

  /// Calls `body` for each item below `items`. Each worker starts on its own run of neighbouring items, so
  /// that it finds in its cache what it wrote in the step before, and then helps with what others have left.
  void for_each(int64_t items, Body body);

  /// The same, within the caller's `cancellable` scope: a body may call `check_cancelled`, and the items that
  /// are left are then skipped.
  void for_each_cancellable(int64_t items, Body body);

 private:
  /// The first and last item still to do, in one word so that both ends can be taken without a lock.
  struct alignas(kAlignment) Share {
    std::atomic<uint64_t> range;
  };

  static void work(void* self, size_t worker);

  std::vector<Share> shares_;
  Executor* executor_;
  const Body* body_ = nullptr;
};

}  // namespace planish
