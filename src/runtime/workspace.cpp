#include "runtime/workspace.hpp"

#include <algorithm>
#include <bit>
#include <span>
#include <string>
#include <utility>

#include "base/fail.hpp"
#include "base/memory.hpp"
#include "base/poison.hpp"

namespace planish {
namespace {

constexpr size_t kMaxSpares = 64;
// Sizes are rounded up by at most an eighth, so that a cache that grows a little at each run seldom moves.
constexpr size_t kSizesPerDoubling = 8;
constexpr size_t kSmallBlock = 4096;

/// The deleter of every block, and so where its size is kept.
struct Lease {
  std::shared_ptr<void> memory;
  size_t capacity;
  size_t counted;
  std::shared_ptr<std::atomic<size_t>> in_use;
  std::span<std::string> strings = {};

  void operator()(const void* /*block*/) {
    std::ranges::destroy(strings);
    *in_use -= counted;
    unpoison(memory.get(), capacity);
    memory.reset();
  }
};

Lease* lease_of(const Workspace::Block& block) {
  return std::get_deleter<Lease>(block);
}

bool is_reusable(const Lease* lease) {
  return lease != nullptr && lease->strings.empty();
}

}  // namespace

bool Workspace::reclaim(const Block& block, size_t bytes) {
  if (block.use_count() != 1) return false;
  Lease* const lease = lease_of(block);
  if (!is_reusable(lease) || lease->in_use != in_use_ || lease->capacity < bytes) return false;
  if (lease->counted == 0) {
    if (*in_use_ + lease->capacity > cap_) return false;
    // Unlike `use_count`, letting go of a copy orders our writes after the last holder's reads.
    Block(block).reset();
    *in_use_ += lease->counted = lease->capacity;
  }
  poison_slack(block.get(), bytes, lease->capacity);
  return true;
}

Workspace::Block Workspace::take(size_t bytes) {
  for (auto spare = spares_.rbegin(); spare != spares_.rend(); ++spare) {
    if (lease_of(spare->block)->capacity > 2 * bytes + kSmallBlock || !reclaim(spare->block, bytes)) continue;
    Block block = std::move(spare->block);
    spares_.erase(std::next(spare).base());
    return block;
  }
  size_t capacity = align_up(bytes, std::max(std::bit_floor(bytes) / kSizesPerDoubling, kAlignment));
  const bool is_tight = *in_use_ + capacity > cap_;
  std::erase_if(spares_, [&](const Spare& spare) { return is_tight || spare.run + 1 < run_; });
  if (is_tight) capacity = bytes;
  if (const size_t needed = *in_use_ + bytes; needed > cap_) {
    fail(ErrorCode::workspace_exceeded,
         "this run needs at least {} bytes of working memory, but the workspace is {} bytes", needed, cap_);
  }
  std::shared_ptr<void> memory = allocate_bytes(capacity, allocator_);
  const void* const start = memory.get();
  poison_slack(start, bytes, capacity);
  *in_use_ += capacity;
  return {start, Lease{std::move(memory), capacity, capacity, in_use_}};
}

Workspace::Block Workspace::take_strings(size_t bytes, size_t count) {
  Block block = take(bytes);
  Lease& lease = *lease_of(block);
  lease.strings = {static_cast<std::string*>(lease.memory.get()), count};
  std::ranges::uninitialized_default_construct(lease.strings);
  return block;
}

void Workspace::give_back(const Block& block) {
  if (!is_reusable(lease_of(block)) || std::ranges::find(spares_, block, &Spare::block) != spares_.end())
    return;
  if (spares_.size() == kMaxSpares) spares_.erase(spares_.begin());
  spares_.push_back({block, run_});
}

void Workspace::disown(const Block& block) {
  if (Lease* const lease = lease_of(block)) *lease->in_use -= std::exchange(lease->counted, 0);
}

}  // namespace planish
