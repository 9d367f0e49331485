#pragma once

#include <chrono>
#include <cmath>
#include <thread>

#include "base/fail.hpp"
#include "planish/context.hpp"

namespace planish {

/// Enforces a timeout and a request to stop, and calls a poll. With none of them, it never reads a clock.
class RunLimits {
 public:
  /// The options must outlive it.
  explicit RunLimits(const RunOptions& options);

  /// Seconds since some fixed time.
  static double now() {
    return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
  }

  /// Any thread may call it, but only the one that made it polls.
  void check();
  /// Whether `check` would throw, but for the poll.
  bool is_over() const { return options_.stop.stop_requested() || (options_.timeout && now() > deadline_); }
  double deadline() const { return options_.timeout ? deadline_ : INFINITY; }

 private:
  const RunOptions& options_;
  std::thread::id caller_;
  double deadline_ = 0;
  /// In `coarse_seconds`.
  double next_poll_ = 0;
};

}  // namespace planish
