// The device's memory is one range of addresses, which is never used twice and is closed between pieces of
// work.
#include <sys/mman.h>

#include <cstdlib>
#include <cstring>
#include <map>

#include "backends/cuda/emulator/device.hpp"
#include "base/poison.hpp"

namespace planish::emulator {
namespace {

constexpr size_t kAddressBytes = size_t{1} << 40;
constexpr size_t kPage = 4096;

struct Block {
  Memory kind;
  size_t bytes;
};

// Never destroyed, since static objects of the library may hold blocks.
auto& blocks = *new std::map<const std::byte*, Block, std::greater<>>();
size_t used_bytes = 0;

std::byte* device_start() {
  static void* const kStart =
      mmap(nullptr, kAddressBytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  expect(kStart != MAP_FAILED, "the emulator cannot reserve addresses");
  return static_cast<std::byte*>(kStart);
}

/// With room after the block, where AddressSanitizer sees an overrun.
size_t in_pages(size_t bytes) {
  return (bytes / kPage + 1) * kPage;
}

}  // namespace

DeviceAccess::DeviceAccess() {
  mprotect(device_start(), used_bytes, PROT_READ | PROT_WRITE);
}

DeviceAccess::~DeviceAccess() {
  mprotect(device_start(), used_bytes, PROT_NONE);
}

void* allocate(Memory kind, size_t bytes) {
  std::byte* start = nullptr;
  if (kind == Memory::device) {
    start = device_start() + used_bytes;
    used_bytes += in_pages(bytes);
    mprotect(start, bytes, PROT_READ | PROT_WRITE);
  } else {
    start = static_cast<std::byte*>(std::aligned_alloc(kPage, in_pages(bytes)));
  }
  std::memset(start, kUnset, bytes);
  poison_slack(start, bytes, in_pages(bytes));
  if (kind == Memory::device) mprotect(start, bytes, PROT_NONE);
  blocks[start] = {kind, bytes};
  return start;
}

bool release(Memory kind, void* start) {
  const auto block = blocks.find(static_cast<std::byte*>(start));
  if (block == blocks.end() || block->second.kind != kind) return false;
  if (kind == Memory::device) {
    poison(start, block->second.bytes);
    madvise(start, in_pages(block->second.bytes), MADV_DONTNEED);
  } else {
    std::free(start);
  }
  blocks.erase(block);
  return true;
}

Memory memory_at(const void* start, size_t bytes) {
  const auto* const first = static_cast<const std::byte*>(start);
  const auto block = blocks.lower_bound(first);
  return block != blocks.end() && first + bytes <= block->first + block->second.bytes ? block->second.kind
                                                                                      : Memory::pageable;
}

void check_device_memory(const void* start, size_t bytes, size_t alignment) {
  expect(memory_at(start, bytes) == Memory::device,
         "an address is not in the device's memory, or has been freed");
  expect(reinterpret_cast<uintptr_t>(start) % alignment == 0, "an address is misaligned");
}

}  // namespace planish::emulator
