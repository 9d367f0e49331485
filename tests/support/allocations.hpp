#pragma once

#include <cstddef>

namespace planish::testing {

/// How many times any thread of the test program has called `operator new`.
size_t allocation_count();

}  // namespace planish::testing
