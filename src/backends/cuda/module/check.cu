#include "backends/cuda/module/check.hpp"

#include <atomic>
#include <cstdlib>

#include "backends/cuda/module/failure.hpp"

namespace planish::cuda {
namespace {

std::atomic<const Reporting*> reports;

bool is_unloading(cudaError_t status) {
  return status == cudaErrorCudartUnloading;
}

/// The libraries have no status for it, so the runtime is asked.
template <class LibraryStatus>
bool is_unloading(LibraryStatus /*status*/) {
  int device = 0;
  return is_unloading(cudaGetDevice(&device));
}

}  // namespace

void report_through(const Reporting& reporting) {
  reports = &reporting;
}

void raise(ErrorCode code, const std::string& message) {
  reports.load()->throw_error(code, message);
  std::abort();
}

// Success is 0 in all three types.
template <class Status>
void check(Status status, const char* doing) {
  if (status == Status{}) return;
  const Failure failure = failure_of(status, doing);
  raise(failure.code, failure.message);
}

template <class Status>
void check_release(Status status, const char* doing) noexcept {
  if (status == Status{} || is_unloading(status)) return;
  try {
    reports.load()->write_log(Severity::warning, failure_of(status, doing).message);
  } catch (...) {
    // The log's sink has failed too, which leaves nobody to tell.
  }
}

template void check(cudaError_t, const char*);
template void check(cublasStatus_t, const char*);
template void check(cudnnStatus_t, const char*);
template void check_release(cudaError_t, const char*) noexcept;
template void check_release(cublasStatus_t, const char*) noexcept;
template void check_release(cudnnStatus_t, const char*) noexcept;

}  // namespace planish::cuda
