#include "base/cancellation.hpp"

#include <atomic>
#include <exception>
#include <utility>

namespace planish {

class CancelScope {
 public:
  CancelScope(FunctionRef<void()> check, CancelScope* outer) : check_(check), outer_(outer) {}

  bool should_stop() {
    if (is_stopped_.load(std::memory_order_relaxed)) return true;
    try {
      check_();
    } catch (...) {
      if (!is_stopped_.exchange(true)) reason_ = std::current_exception();
      return true;
    }
    return outer_ != nullptr && outer_->should_stop();
  }

  /// Of the innermost scope that has been stopped. No task may still be running.
  std::exception_ptr reason() const { return is_stopped_ ? reason_ : outer_->reason(); }

 private:
  FunctionRef<void()> check_;
  CancelScope* outer_;
  std::atomic<bool> is_stopped_ = false;
  std::exception_ptr reason_;
};

namespace {

/// On its way from a check to the scope, which throws the reason in its place.
struct Unwinding {};

constinit thread_local CancelScope* innermost_scope = nullptr;

/// Makes a scope this thread's innermost while it lives.
class ScopeEntry {
 public:
  explicit ScopeEntry(CancelScope* scope) : before_(std::exchange(innermost_scope, scope)) {}
  ScopeEntry(const ScopeEntry&) = delete;
  ScopeEntry& operator=(const ScopeEntry&) = delete;
  ~ScopeEntry() { innermost_scope = before_; }

 private:
  CancelScope* before_;
};

}  // namespace

void cancellable(FunctionRef<void()> check, FunctionRef<void()> work) {
  CancelScope scope(check, innermost_scope);
  const ScopeEntry entry(&scope);
  try {
    work();
  } catch (const Unwinding&) {
    std::rethrow_exception(scope.reason());
  }
}

bool is_cancelled() {
  return innermost_scope != nullptr && innermost_scope->should_stop();
}

void check_cancelled() {
  if (is_cancelled()) throw Unwinding();
}

CancelScope* current_cancel_scope() {
  return innermost_scope;
}

void run_task_in(CancelScope* scope, FunctionRef<void()> task) {
  const ScopeEntry entry(scope);
  try {
    if (!is_cancelled()) task();
  } catch (const Unwinding&) {  // NOLINT(bugprone-empty-catch): the scope remembers.
  }
}

}  // namespace planish
