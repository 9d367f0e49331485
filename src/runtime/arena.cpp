#include "runtime/arena.hpp"

#include <algorithm>
#include <utility>
#include <vector>

#include "base/memory.hpp"

namespace planish {
namespace {

// The search costs time and memory for each step of each tenancy, which is quadratic if thousands are needed
// at once. Past this many in all, which is far beyond real models, a long tenancy shares its memory with
// none.
constexpr size_t kMaxTenancySteps = size_t{1} << 22;
constexpr size_t kLongTenancy = 64;

/// A list of tenancies for each step, all in one array, since a decoder is laid out again for every token.
class StepLists {
 public:
  /// With room for each of these in each of its steps.
  StepLists(std::span<Tenancy* const> tenancies, size_t steps) : lists_(steps) {
    for (const Tenancy* tenancy : tenancies) {
      for (size_t step = tenancy->first; step <= tenancy->last; ++step) ++lists_[step].count;
    }
    size_t total = 0;
    for (List& list : lists_) total += std::exchange(list, {total, 0}).count;
    entries_.resize(total);
  }

  std::span<const Tenancy* const> operator[](size_t step) const {
    return {entries_.data() + lists_[step].first, lists_[step].count};
  }
  void add(size_t step, const Tenancy* tenancy) {
    entries_[lists_[step].first + lists_[step].count++] = tenancy;
  }

 private:
  struct List {
    size_t first = 0;
    size_t count = 0;
  };

  std::vector<List> lists_;
  std::vector<const Tenancy*> entries_;
};

}  // namespace

size_t place_in_arena(std::span<Tenancy> tenancies) {
  size_t tenancy_steps = 0;
  for (const Tenancy& tenancy : tenancies) tenancy_steps += tenancy.last - tenancy.first;

  std::vector<Tenancy*> by_size;
  by_size.reserve(tenancies.size());
  size_t steps = 0;
  size_t unshared = 0;
  for (Tenancy& tenancy : tenancies) {
    if (tenancy_steps > kMaxTenancySteps && tenancy.last - tenancy.first > kLongTenancy) {
      tenancy.offset = unshared;
      unshared += align_up(tenancy.bytes);
      continue;
    }
    by_size.push_back(&tenancy);
    steps = std::max(steps, tenancy.last + 1);
  }
  std::ranges::stable_sort(by_size, std::greater(), &Tenancy::bytes);

  // Looking only at what is placed during a tenancy's own steps keeps a long graph linear.
  StepLists placed_during(by_size, steps);
  std::vector<const Tenancy*> neighbours;
  size_t total = unshared;
  for (Tenancy* tenancy : by_size) {
    neighbours.clear();
    for (size_t step = tenancy->first; step <= tenancy->last; ++step) {
      for (const Tenancy* other : placed_during[step]) {
        if (step == std::max(other->first, tenancy->first)) neighbours.push_back(other);
      }
      placed_during.add(step, tenancy);
    }
    std::ranges::sort(neighbours, {}, &Tenancy::offset);
    size_t offset = unshared;
    for (const Tenancy* other : neighbours) {
      if (offset + tenancy->bytes <= other->offset) break;
      offset = std::max(offset, align_up(other->offset + other->bytes));
    }
    tenancy->offset = offset;
    total = std::max(total, align_up(offset + tenancy->bytes));
  }
  return total;
}

}  // namespace planish
