#include "base/memory.hpp"

#include <cstdint>
#include <new>

#include "base/fail.hpp"
#include "base/poison.hpp"

#ifdef __linux__
#include <sys/mman.h>
#endif

namespace planish {
namespace {

#ifdef __linux__
constexpr size_t kHugePage = size_t{2} << 20;
// Below this, malloc's reuse of freed blocks saves more than huge pages do.
constexpr size_t kLeastMapped = 2 * kHugePage;

// Streaming weights and activations through 4 KiB pages misses the TLB every few hundred cycles.
std::shared_ptr<void> map_huge_pages(size_t bytes) {
  const size_t length = bytes + kHugePage;
  void* const mapping = mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) return nullptr;
  void* start = mapping;
  size_t room = length;
  std::align(kHugePage, bytes, start, room);
  madvise(start, bytes, MADV_HUGEPAGE);
  return {start, [mapping, length](void*) { munmap(mapping, length); }};
}
#endif

std::shared_ptr<void> try_allocate(size_t bytes, Allocator* allocator) {
  if (allocator != nullptr) {
    void* const memory = allocator->allocate(bytes, kAlignment);
    if (memory == nullptr) return nullptr;
    return {memory, [allocator, bytes](void* block) { allocator->deallocate(block, bytes); }};
  }
#ifdef __linux__
  if (bytes >= kLeastMapped && !kPoisons) return map_huge_pages(bytes);
#endif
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
