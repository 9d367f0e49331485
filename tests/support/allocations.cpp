#include "support/allocations.hpp"

#include <atomic>
#include <cstdint>
#include <cstdlib>
#include <memory>
#include <new>

namespace {

std::atomic<size_t> count = 0;

}  // namespace

size_t planish::testing::allocation_count() {
  return count;
}

// Windows has no `std::aligned_alloc`, so the address of the block is kept just before what is handed out.
void* planish::testing::allocate_aligned(size_t bytes, size_t alignment) {
  size_t room = bytes + alignment;
  auto* const block = static_cast<void**>(std::malloc(sizeof(void*) + room));
  void* start = block + 1;
  static_cast<void**>(std::align(alignment, bytes, start, room))[-1] = static_cast<void*>(block);
  return start;
}

void planish::testing::free_aligned(void* memory) {
  std::free(static_cast<void**>(memory)[-1]);
}

// The forms for arrays call these.
void* operator new(size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  ++count;
  return std::malloc(bytes == 0 ? 1 : bytes);
}

void* operator new(size_t bytes) {
  void* const memory = operator new(bytes, std::nothrow);
  if (memory == nullptr) throw std::bad_alloc();
  return memory;
}

void operator delete(void* memory) noexcept {
  std::free(memory);
}

void operator delete(void* memory, size_t /*bytes*/) noexcept {
  std::free(memory);
}
