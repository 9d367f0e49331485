#pragma once

#include <cstddef>

namespace planish::testing {

/// How many times any thread of the test program has called `operator new`.
size_t allocation_count();

/// For a host's allocator. These are not counted.
void* allocate_aligned(size_t bytes, size_t alignment);
void free_aligned(void* memory);

}  // namespace planish::testing
