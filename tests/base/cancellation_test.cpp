#include "base/cancellation.hpp"

#include <gtest/gtest.h>

#include <stdexcept>
#include <thread>

#include "base/fail.hpp"
#include "base/workers.hpp"

namespace planish {
namespace {

[[noreturn]] void work_for_ever() {
  for (;;) count_work(1);
}

TEST(Cancellation, PassesCodeThatRecoversFromErrors) {
  const auto work = [] {
    try {
      work_for_ever();
    } catch (const std::exception&) {
      ADD_FAILURE();
    }
  };
  EXPECT_THROW(cancellable([] { fail(ErrorCode::timeout, "late"); }, work), Error);
  EXPECT_FALSE(is_cancelled());
}

TEST(Cancellation, AnOuterScopeStopsAnInnerOneAndStaysStopped) {
  int checks = 0;
  const auto throw_once = [&] {
    if (++checks == 1) throw std::range_error("stop");
  };
  const auto work = [] {
    EXPECT_THROW(cancellable([] {}, [] { work_for_ever(); }), std::range_error);
    work_for_ever();
  };
  EXPECT_THROW(cancellable(throw_once, work), std::range_error);
}

TEST(Cancellation, ACallerThatWaitsForAHelperStillPolls) {
  Workers workers(2);
  std::atomic<bool> helper_has_begun = false, caller_has_finished = false;
  const auto poll = [&, caller = std::this_thread::get_id()] {
    if (caller_has_finished && std::this_thread::get_id() == caller) throw std::range_error("stop");
  };
  const auto task = [&](int64_t /*item*/, size_t worker) {
    if (worker > 0) {
      helper_has_begun = true;
      work_for_ever();
    }
    while (!helper_has_begun) std::this_thread::yield();
    caller_has_finished = true;
  };
  EXPECT_THROW(cancellable(poll, [&] { workers.for_each_cancellable(2, task); }), std::range_error);
}

}  // namespace
}  // namespace planish
