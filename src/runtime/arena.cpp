#include "runtime/arena.hpp"

#include <algorithm>
#include <utility>
#include <vector>

#include "base/memory.hpp"

namespace planish {
namespace {

// The search costs time and memory for each step of each tensor's lifetime, which is quadratic if thousands
// are live at once. Past this many in all, which is far beyond real models, a long-lived tensor gets memory
// that it shares with no other.
constexpr size_t kMaxLiveSteps = size_t{1} << 22;
constexpr size_t kLongRange = 64;

/// A list of the live tensors at each step, all in one array, since a decoder is laid out again for every
/// token.
class StepLists {
 public:
  /// With room for each of these in each of its steps.
  StepLists(std::span<LiveRange* const> ranges, size_t steps) : lists_(steps) {
    for (const LiveRange* range : ranges) {
      for (size_t step = range->first; step <= range->last; ++step) ++lists_[step].count;
    }
    size_t total = 0;
    for (List& list : lists_) total += std::exchange(list, {total, 0}).count;
    entries_.resize(total);
  }

  std::span<const LiveRange* const> operator[](size_t step) const {
    return {entries_.data() + lists_[step].first, lists_[step].count};
  }
  void add(size_t step, const LiveRange* range) {
    entries_[lists_[step].first + lists_[step].count++] = range;
  }

 private:
  struct List {
    size_t first = 0;
    size_t count = 0;
  };

  std::vector<List> lists_;
  std::vector<const LiveRange*> entries_;
};

}  // namespace

size_t place_in_arena(std::span<LiveRange> ranges) {
  size_t live_steps = 0;
  for (const LiveRange& range : ranges) live_steps += range.last - range.first;

  std::vector<LiveRange*> by_size;
  by_size.reserve(ranges.size());
  size_t steps = 0;
  size_t unshared = 0;
  for (LiveRange& range : ranges) {
    if (live_steps > kMaxLiveSteps && range.last - range.first > kLongRange) {
      range.offset = unshared;
      unshared += align_up(range.bytes);
      continue;
    }
    by_size.push_back(&range);
    steps = std::max(steps, range.last + 1);
  }
  std::ranges::stable_sort(by_size, std::greater(), &LiveRange::bytes);

  // Looking only at what is placed during a tensor's own lifetime keeps a long graph linear.
  StepLists placed_during(by_size, steps);
  std::vector<const LiveRange*> neighbours;
  size_t total = unshared;
  for (LiveRange* range : by_size) {
    neighbours.clear();
    for (size_t step = range->first; step <= range->last; ++step) {
      for (const LiveRange* other : placed_during[step]) {
        if (step == std::max(other->first, range->first)) neighbours.push_back(other);
      }
      placed_during.add(step, range);
    }
    std::ranges::sort(neighbours, {}, &LiveRange::offset);
    size_t offset = unshared;
    for (const LiveRange* other : neighbours) {
      if (offset + range->bytes <= other->offset) break;
      offset = std::max(offset, align_up(other->offset + other->bytes));
    }
    range->offset = offset;
    total = std::max(total, align_up(offset + range->bytes));
  }
  return total;
}

}  // namespace planish
