#include "base/memory.hpp"

#include <cstdint>
#include <new>

#include "base/fail.hpp"
#include "base/os/os.hpp"
#include "base/poison.hpp"

namespace planish {
namespace {

// Streaming weights and activations through 4 KiB pages misses the TLB every few hundred cycles. Below this
// size, though, malloc's reuse of freed blocks saves more than huge pages do.
constexpr size_t kMinHugeBytes = 2 * os::kHugePageBytes;

std::shared_ptr<void> try_allocate(size_t bytes, Allocator* allocator) {
  if (allocator != nullptr) {
    void* const memory = allocator->allocate(bytes, kAlignment);
    if (memory == nullptr) return nullptr;
    return {memory, [allocator, bytes](void* block) { allocator->deallocate(block, bytes); }};
  }
  if (bytes >= kMinHugeBytes && !kPoisons) return os::allocate_huge_pages(bytes);
  // Aligning by hand is several times quicker than the allocator's own aligned path.
  size_t room = bytes + kAlignment;
  void* const block = ::operator new(room, std::nothrow);
  if (block == nullptr) return nullptr;
  void* start = block;
  std::align(kAlignment, bytes, start, room);
  poison_slack(start, bytes, room);
  return {start, [block](void*) { ::operator delete(block); }};
}

}  // namespace

std::shared_ptr<void> allocate_bytes(size_t bytes, Allocator* allocator) {
  std::shared_ptr<void> memory;
  if (bytes <= PTRDIFF_MAX) memory = try_allocate(bytes == 0 ? 1 : bytes, allocator);
  if (!memory) fail(ErrorCode::out_of_memory, "could not allocate {} bytes", bytes);
  return memory;
}

}  // namespace planish
