// Finds the few samples that would widen a range far beyond what the others need.
#pragma once

#include "passes/quantisation/ranges.hpp"

namespace planish::qdq {

struct Outlier {
  size_t sample = 0;
  /// The tensor in which it stands out most, and by how many times its range is wider than the others' are.
  size_t tensor = 0;
  double excess = 0;
};

/// `ranges[sample][tensor]`. It gives at most a quarter of the samples, or one of three, the worst first.
std::vector<Outlier> find_outliers(const std::vector<std::vector<Range>>& ranges);

}  // namespace planish::qdq
