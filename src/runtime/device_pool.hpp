#pragma once

#include <functional>
#include <memory>

namespace planish {

/// Blocks of a device's memory that are used again once nobody holds them, since allocating there is slow and
/// freeing has to wait. All work on them goes through one queue, in order, so reuse needs no wait.
class DevicePool {
 public:
  using Allocate = std::function<std::shared_ptr<void>(size_t bytes)>;

  DevicePool(Allocate allocate, size_t cap);

  /// Unset and aligned. The block may outlive the pool. Throws `workspace_exceeded`.
  std::shared_ptr<void> take(size_t bytes);
  size_t bytes_in_use() const;

 private:
  struct Shelves;

  std::shared_ptr<void> new_block(size_t bytes);

  Allocate allocate_;
  size_t cap_;
  std::shared_ptr<Shelves> shelves_;
  /// Small blocks are cut from this.
  std::shared_ptr<void> slab_;
  size_t slab_bytes_left_ = 0;
};

}  // namespace planish
