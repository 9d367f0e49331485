#include "runtime/device_pool.hpp"

#include <algorithm>
#include <bit>
#include <map>

#include "base/fail.hpp"
#include "base/memory.hpp"
#include "runtime/accelerator.hpp"

namespace planish {
namespace {

constexpr size_t kSlabBytes = 1 << 20;
constexpr size_t kLargestSmallBlock = kSlabBytes / 16;

/// At most a quarter more, so that a cache that grows a little at each run seldom needs a new size.
size_t size_class(size_t bytes) {
  return align_up(std::max(bytes, size_t{1}), std::max(std::bit_floor(bytes) / 4, kDeviceAlignment));
}

}  // namespace

struct DevicePool::Shelves {
  std::multimap<size_t, std::shared_ptr<void>> free_blocks;
  size_t bytes_in_use = 0;
};

DevicePool::DevicePool(Allocate allocate, size_t cap)
    : allocate_(std::move(allocate)), cap_(cap), shelves_(std::make_shared<Shelves>()) {}

std::shared_ptr<void> DevicePool::new_block(size_t bytes) {
  if (bytes > kLargestSmallBlock) {
    // Free blocks that are smaller have probably been outgrown.
    auto& free_blocks = shelves_->free_blocks;
    free_blocks.erase(free_blocks.upper_bound(kLargestSmallBlock), free_blocks.lower_bound(bytes));
    return allocate_(bytes);
  }
  if (bytes > slab_bytes_left_) {
    slab_ = allocate_(kSlabBytes);
    slab_bytes_left_ = kSlabBytes;
  }
  slab_bytes_left_ -= bytes;
  return {slab_, static_cast<std::byte*>(slab_.get()) + slab_bytes_left_};
}

std::shared_ptr<void> DevicePool::take(size_t bytes) {
  const size_t size = size_class(bytes), needed = shelves_->bytes_in_use + size;
  if (needed > cap_) {
    fail(ErrorCode::workspace_exceeded,
         "this run keeps at least {} bytes on the device, but the workspace is {} bytes", needed, cap_);
  }
  auto shelved = shelves_->free_blocks.extract(size);
  std::shared_ptr<void> block = shelved ? std::move(shelved.mapped()) : new_block(size);
  void* const start = block.get();
  shelves_->bytes_in_use = needed;
  return {start, [shelves = shelves_, size, block = std::move(block)](void*) mutable {
            shelves->bytes_in_use -= size;
            shelves->free_blocks.emplace(size, std::move(block));
          }};
}

size_t DevicePool::bytes_in_use() const {
  return shelves_->bytes_in_use;
}

}  // namespace planish
