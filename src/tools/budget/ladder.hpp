// The order in which a search gives up precision: the most time for the least error first.
#pragma once

#include <map>

#include "passes/analysis/precision_plan.hpp"

namespace planish::budget {

/// Layers that get one format together, because some build runs them as one step or they read one tensor.
struct Group {
  struct Cost {
    double seconds = 0;
    /// The errors of layers are taken to be independent, so that their squares add up.
    double squared_error = 0;
  };

  /// Positions among the search's layers.
  std::vector<size_t> layers;
  /// It always has fp32.
  std::map<Precision, Cost> costs;
};

/// Drops each format that is not clearly faster than every more exact one.
void drop_slow_formats(Group& group);

struct Rung {
  size_t group;
  Precision precision;

  bool operator==(const Rung&) const = default;
};

/// Each rung moves one group to a faster format. Of all plans with the estimated error of the first so many
/// rungs, theirs is the fastest.
std::vector<Rung> ladder(const std::vector<Group>& groups);

}  // namespace planish::budget
