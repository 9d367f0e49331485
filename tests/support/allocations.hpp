#pragma once

#include <cstddef>

#include "base/function_ref.hpp"

namespace planish::testing {

/// How many times any thread of the test program has called `operator new`.
size_t allocation_count();

/// Runs the job again and again, with each of its allocations failing in turn, and `check` after each time.
/// The job must throw `out_of_memory` or succeed; `check` is told whether it succeeded.
/// A job of thousands of allocations can have only one in every `stride` fail.
void fail_each_allocation(FunctionRef<void()> job, FunctionRef<void(bool)> check, size_t stride = 1);

}  // namespace planish::testing
