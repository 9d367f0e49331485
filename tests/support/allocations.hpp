#pragma once

#include <cstddef>

namespace planish::testing {

/// How many times any thread of the test program has called `operator new`.
size_t allocation_count();

/// Makes the call fail that finds this count, if it asks for at least so many bytes.
void fail_allocation_at(size_t at, size_t least_bytes);

}  // namespace planish::testing
