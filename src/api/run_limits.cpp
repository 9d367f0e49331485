#include "api/run_limits.hpp"

#include "base/cancellation.hpp"
#include "base/os/os.hpp"

namespace planish {
namespace {

// Python's poll waits for the interpreter's lock, which can take 5 ms.
constexpr double kSecondsBetweenPolls = 0.1;

}  // namespace

RunLimits::RunLimits(const RunOptions& options) : options_(options) {
  if (options.poll) {
    caller_ = std::this_thread::get_id();
    next_poll_ = os::coarse_seconds() + kSecondsBetweenPolls;
  }
  if (!options.timeout) return;
  if (!(*options.timeout >= 0)) {
    fail(ErrorCode::invalid_option, "a timeout is a number of seconds, not {}", *options.timeout);
  }
  deadline_ = now() + *options.timeout;
}

void RunLimits::check() {
  if (options_.stop.stop_requested()) fail(ErrorCode::cancelled, "the run was cancelled");
  if (options_.timeout && now() > deadline_) {
    fail(ErrorCode::timeout, "the run was stopped by its timeout of {:.3g} s", *options_.timeout);
  }
  if (!options_.poll || std::this_thread::get_id() != caller_ || os::coarse_seconds() < next_poll_) return;
  next_poll_ = os::coarse_seconds() + kSecondsBetweenPolls;
  options_.poll();
}

void with_limits(const RunOptions& options, const std::function<void()>& work) {
  RunLimits limits(options);
  cancellable([&] { limits.check(); }, work);
}

}  // namespace planish
