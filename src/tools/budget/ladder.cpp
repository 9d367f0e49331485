#include "tools/budget/ladder.hpp"

#include <algorithm>
#include <cmath>

namespace planish::budget {

void drop_slow_formats(Group& group) {
  // A smaller gain may be noise.
  constexpr double kMaxShare = 0.95;
  double best = INFINITY;
  for (auto format = group.costs.begin(); format != group.costs.end();) {
    const bool gains = format->second.seconds < kMaxShare * best;
    if (gains) best = format->second.seconds;
    format = gains ? std::next(format) : group.costs.erase(format);
  }
}

std::vector<Rung> ladder(const std::vector<Group>& groups) {
  std::vector<std::pair<double, Rung>> priced;
  for (size_t i = 0; i < groups.size(); ++i) {
    const auto& costs = groups[i].costs;
    // Along the convex hull, so that the prices of one group rise.
    for (auto held = costs.begin(); std::next(held) != costs.end();) {
      const auto price = [from = held->second](const auto& to) {
        return (to.second.squared_error - from.squared_error) / (from.seconds - to.second.seconds);
      };
      held = std::ranges::min_element(std::next(held), costs.end(), {}, price);
      priced.emplace_back(price(*held), Rung{i, held->first});
    }
  }
  std::ranges::stable_sort(priced, {}, &std::pair<double, Rung>::first);
  std::vector<Rung> rungs;
  for (const auto& [price, rung] : priced) rungs.push_back(rung);
  return rungs;
}

}  // namespace planish::budget
