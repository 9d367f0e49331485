// AddressSanitizer sees a block from the heap as a whole. These tell it of the parts that nothing may touch.
#pragma once

#include <cstddef>

#ifdef PLANISH_ADDRESS_SANITIZER
#include <sanitizer/asan_interface.h>
#endif

namespace planish {

#ifdef PLANISH_ADDRESS_SANITIZER
inline constexpr bool kPoisons = true;
inline void poison(const void* start, size_t bytes) {
  __asan_poison_memory_region(start, bytes);
}
inline void unpoison(const void* start, size_t bytes) {
  __asan_unpoison_memory_region(start, bytes);
}
#else
inline constexpr bool kPoisons = false;
inline void poison(const void* /*start*/, size_t /*bytes*/) {}
inline void unpoison(const void* /*start*/, size_t /*bytes*/) {}
#endif

/// Left free after each tensor in an arena, so that an overrun does not land in a neighbour.
inline constexpr size_t kPoisonedGap = kPoisons ? 1 : 0;

/// Of a block of `capacity` bytes, leaves only the first `used` open.
inline void poison_slack(const void* block, size_t used, size_t capacity) {
  unpoison(block, used);
  poison(static_cast<const std::byte*>(block) + used, capacity - used);
}

}  // namespace planish
