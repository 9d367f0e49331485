// Stopping long work: timeouts, `cancel` and Ctrl-C.
//
// Whoever starts the work opens a scope with `cancellable`. Code at any depth below it then calls
// `check_cancelled` or `count_work`, and needs no token passed to it.
#pragma once

#include <cstdint>

#include "base/function_ref.hpp"

namespace planish {

/// Runs `work`, during which `check` is called often. What `check` throws stops the work, and comes out of
/// this call. It must be quick, and safe on the threads that help with the work, several at once.
///
/// Scopes nest: the check of an outer one stops an inner one too.
void cancellable(FunctionRef<void()> check, FunctionRef<void()> work);

/// Runs the checks of this thread's scopes, if it has any. Once true, it stays so.
bool is_cancelled();

/// Unwinds to the innermost scope if the work is to stop. What it throws is no `Error`, so code that recovers
/// from errors, as constant folding does, lets it pass. It costs tens of nanoseconds.
void check_cancelled();

namespace detail {

// Well under a millisecond of arithmetic, and a few milliseconds of the slowest operations on elements.
inline constexpr int64_t kWorkBetweenChecks = 1 << 17;
inline constinit thread_local int64_t work_before_check = kWorkBetweenChecks;

}  // namespace detail

/// `check_cancelled` for inner loops, which checks only once enough work has added up. An operation is
/// roughly one on a scalar or a vector.
inline void count_work(int64_t operations) {
  detail::work_before_check -= operations;
  if (detail::work_before_check > 0) [[likely]]
    return;
  detail::work_before_check = detail::kWorkBetweenChecks;
  check_cancelled();
}

/// One call of `cancellable`.
class CancelScope;

/// The innermost scope of this thread, or null.
CancelScope* current_cancel_scope();

/// Runs one task of the work in `scope`, on any thread. If the work is stopped, the task is skipped or cut
/// short and nothing is thrown, so the thread that opened the scope must call `check_cancelled` afterwards.
void run_task_in(CancelScope* scope, FunctionRef<void()> task);

}  // namespace planish
