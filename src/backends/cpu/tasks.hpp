// Cutting a step into tasks that fit the cache and keep the threads busy. No cut changes a result.
#pragma once

#include <algorithm>

#include "backends/cpu/machine.hpp"
#include "base/cancellation.hpp"
#include "base/shape.hpp"
#include "base/workers.hpp"
#include "runtime/backend.hpp"

namespace planish::cpu {

inline constexpr int64_t kFloatBytes = sizeof(float);

/// The threads that a step of about this many processor cycles is worth.
size_t threads_for(double cycles, size_t available);

/// Neighbouring items.
struct Range {
  int64_t first;
  int64_t count;

  int64_t end() const { return first + count; }
};

/// Items cut into parts of nearly equal length, which start on multiples of `unit`.
class Parts {
 public:
  Parts() = default;
  Parts(int64_t items, int64_t parts, int64_t unit = 1)
      : items_(items),
        unit_(unit),
        units_(ceil_div(items, unit)),
        parts_(std::max<int64_t>(1, std::min(parts, units_))) {}

  /// Enough parts for threads of unequal speed to finish together, and for a step of about this many cycles
  /// to be cancelled promptly.
  static Parts for_threads(int64_t items, size_t threads, double cycles = 0);

  int64_t count() const { return parts_; }
  int64_t longest() const { return std::min(items_, ceil_div(units_, parts_) * unit_); }
  Range operator[](int64_t part) const {
    if (parts_ == 1) return {0, items_};
    const int64_t first = units_ * part / parts_ * unit_;
    return {first, std::min(items_, units_ * (part + 1) / parts_ * unit_) - first};
  }

 private:
  int64_t items_ = 0;
  int64_t unit_ = 1;
  int64_t units_ = 0;
  int64_t parts_ = 1;
};

/// Runs the tasks of one step, each with scratch memory of its own.
class ParallelFor {
 public:
  ParallelFor() = default;
  /// With one thread the tasks run on the caller. `shared_bytes` of scratch come before the workers' own.
  ParallelFor(const BindRequest& request, size_t threads, size_t own_bytes = 0, size_t shared_bytes = 0)
      : workers_(threads > 1 ? request.threads : 1),
        own_bytes_(align_up(own_bytes)),
        shared_bytes_(align_up(shared_bytes)) {}

  size_t scratch_bytes() const { return shared_bytes_ + workers_ * own_bytes_; }
  size_t own_bytes() const { return own_bytes_; }
  ParallelFor with_own_bytes(size_t bytes) const {
    ParallelFor parallel_for = *this;
    parallel_for.own_bytes_ = align_up(bytes);
    return parallel_for;
  }

  /// Calls `visit(scratch)` with each worker's own, on this thread.
  template <class Visit>
  void for_each_scratch(const Frame& frame, Visit visit) const {
    for (size_t worker = 0; worker < workers_; ++worker)
      visit(frame.scratch + shared_bytes_ + worker * own_bytes_);
  }

  /// Calls `body(task, scratch)`. A run is cancelled between tasks, so one that can be long calls
  /// `count_work`.
  template <class Body>
  void run(const Frame& frame, int64_t tasks, const Body& body) const {
    std::byte* const scratch = frame.scratch + shared_bytes_;
    if (workers_ == 1) {
      for (int64_t task = 0; task < tasks; ++task) {
        if (task > 0) check_cancelled();
        body(task, scratch);
      }
    } else {
      frame.workers->for_each_cancellable(
          tasks, [&](int64_t task, size_t worker) { body(task, scratch + worker * own_bytes_); });
    }
  }

 private:
  size_t workers_ = 1;
  size_t own_bytes_ = 0;
  size_t shared_bytes_ = 0;
};

/// One array in a task's scratch memory.
template <class T>
class ScratchArray {
 public:
  ScratchArray() = default;
  /// Takes its place at offset `bytes`, and adds its size to that.
  ScratchArray(size_t& bytes, int64_t count) : offset_(bytes) {
    bytes += align_up(static_cast<size_t>(count) * sizeof(T));
  }

  T* in(std::byte* scratch) const { return reinterpret_cast<T*>(scratch + offset_); }

 private:
  size_t offset_ = 0;
};

/// A call of `body(frame, range)` over items that each take about this many cycles.
Call call_over_ranges(const BindRequest& request, std::string_view kernel, int64_t items, double cycles_each,
                      std::function<void(const Frame&, Range)> body);

/// A call whose `run` is that of an object with `run(frame)` and `parallel_for`.
template <class Step>
Call call_of(Step step, std::string_view kernel, double flops = 0) {
  Call call{
      .kernel = std::string(kernel), .scratch_bytes = step.parallel_for.scratch_bytes(), .flops = flops};
  call.run = [bound = std::move(step)](const Frame& frame) { bound.run(frame); };
  return call;
}

/// Denormal numbers slow multiplication by up to a hundred times; while this lives, they count as zero.
class FlushDenormals {
 public:
  FlushDenormals();
  FlushDenormals(const FlushDenormals&) = delete;
  FlushDenormals& operator=(const FlushDenormals&) = delete;
  ~FlushDenormals();

 private:
  uint64_t saved_;
};

/// Whether every input that is there, and output 0, is float32.
bool is_all_float(const BindRequest& request);

}  // namespace planish::cpu
