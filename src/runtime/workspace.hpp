#pragma once

#include <atomic>
#include <memory>
#include <vector>

#include "planish/host.hpp"

namespace planish {

/// A context's working memory, kept under its cap. Blocks that come back are used again once nobody else
/// holds them, which spares large outputs their page faults.
class Workspace {
 public:
  using Block = std::shared_ptr<const void>;

  Workspace(size_t cap, Allocator* allocator) : cap_(cap), allocator_(allocator) {}

  /// Throws `workspace_exceeded`.
  Block take(size_t bytes);
  /// The same, with `count` empty strings at its start. They end with the block, which is never used again.
  Block take_strings(size_t bytes, size_t count);
  /// Whether the block is one of ours, has no other holder, and is large enough. If so it counts as in use
  /// again.
  bool reclaim(const Block& block, size_t bytes);
  /// Keeps a block for later, if it is one of ours.
  void give_back(const Block& block);
  /// Stops counting a block that now belongs to the caller.
  static void disown(const Block& block);

  size_t bytes_in_use() const { return *in_use_; }
  /// Marks time, so that spare blocks of a size that is no longer asked for are let go.
  void next_run() { ++run_; }

 private:
  struct Spare {
    Block block;
    uint64_t run;
  };

  size_t cap_;
  Allocator* allocator_;
  std::shared_ptr<std::atomic<size_t>> in_use_ = std::make_shared<std::atomic<size_t>>();
  std::vector<Spare> spares_;
  uint64_t run_ = 0;
};

}  // namespace planish
