// The checks that every call to the CUDA runtime, cuBLASLt and cuDNN goes through. `Status` is the result
// type of any of the three, and `doing` completes "cannot ...".
#pragma once

#include "backends/cuda/gpu.hpp"

namespace planish::cuda {

/// Must come before the rest.
void report_through(const Reporting& reporting);

/// Throws the library's `Error`.
[[noreturn]] void raise(ErrorCode code, const std::string& message);

template <class Status>
void check(Status status, const char* doing);

/// For deleters, which cannot throw: logs a warning, unless the process is ending and has unloaded CUDA.
template <class Status>
void check_release(Status status, const char* doing) noexcept;

template <class Handle>
using Owned = std::shared_ptr<std::remove_pointer_t<Handle>>;

template <class Object, class Status>
Owned<Object*> owned(Object* object, Status (*release)(Object*), const char* releasing) {
  return {object, [=](Object* done) { check_release(release(done), releasing); }};
}

}  // namespace planish::cuda
