#include "runtime/arena.hpp"

#include <algorithm>
#include <vector>

#include "base/memory.hpp"

namespace planish {
namespace {

// The search costs time and memory for each step of each tenancy, which is quadratic if thousands are needed
// at once. Past this many in all, which is far beyond real models, a long tenancy shares its memory with
// none.
constexpr size_t kMostTenancySteps = size_t{1} << 22;
constexpr size_t kLongTenancy = 64;

}  // namespace

size_t place_in_arena(std::span<Tenancy> tenancies) {
  size_t tenancy_steps = 0;
  for (const Tenancy& tenancy : tenancies) tenancy_steps += tenancy.last - tenancy.first;

  std::vector<Tenancy*> by_size;
  size_t steps = 0;
  size_t unshared = 0;
  for (Tenancy& tenancy : tenancies) {
    if (tenancy_steps > kMostTenancySteps && tenancy.last - tenancy.first > kLongTenancy) {
      tenancy.offset = unshared;
      unshared += align_up(tenancy.bytes);
      continue;
    }
    by_size.push_back(&tenancy);
    steps = std::max(steps, tenancy.last + 1);
  }
  std::ranges::stable_sort(by_size, std::greater(), &Tenancy::bytes);

  // Looking only at what is placed during a tenancy's own steps keeps a long graph linear.
  std::vector<std::vector<const Tenancy*>> placed_during(steps);
  std::vector<const Tenancy*> neighbours;
  size_t total = unshared;
  for (Tenancy* tenancy : by_size) {
    neighbours.clear();
    for (size_t step = tenancy->first; step <= tenancy->last; ++step) {
      for (const Tenancy* other : placed_during[step]) {
        if (step == std::max(other->first, tenancy->first)) neighbours.push_back(other);
      }
      placed_during[step].push_back(tenancy);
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
