#pragma once

#include <cstddef>
#include <span>

namespace planish {

/// Memory that is needed from one step to another, both included.
struct LiveRange {
  size_t bytes = 0;
  size_t first = 0;
  size_t last = 0;
  size_t offset = 0;
};

/// Sets each offset so that no two that are needed at once overlap, and returns the bytes that all need
/// together. The largest go first, each into the lowest gap that holds it.
size_t place_in_arena(std::span<LiveRange> ranges);

}  // namespace planish
