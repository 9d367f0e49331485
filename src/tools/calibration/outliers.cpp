#include "tools/calibration/outliers.hpp"

#include <algorithm>

namespace planish::qdq {
namespace {

// A range this many times too wide costs the other samples three of their eight bits.
constexpr double kMinExcess = 8;

}  // namespace

std::vector<Outlier> find_outliers(const std::vector<std::vector<Range>>& ranges) {
  if (ranges.size() < 3) return {};
  const size_t max_count = std::max<size_t>(ranges.size() / 4, 1);
  std::vector<Outlier> outliers(ranges.size());
  for (size_t tensor = 0; tensor < ranges.front().size(); ++tensor) {
    std::vector<double> widths;
    for (const std::vector<Range>& sample : ranges)
      widths.push_back(double{sample[tensor].high} - sample[tensor].low);
    std::vector<double> widest_first = widths;
    std::ranges::sort(widest_first, std::ranges::greater());
    const double ordinary = widest_first[max_count];
    for (size_t sample = 0; ordinary > 0 && sample < widths.size(); ++sample) {
      const double excess = widths[sample] / ordinary;
      if (excess > outliers[sample].excess) outliers[sample] = {sample, tensor, excess};
    }
  }
  std::erase_if(outliers, [](const Outlier& outlier) { return outlier.excess < kMinExcess; });
  std::ranges::stable_sort(outliers, std::ranges::greater(), &Outlier::excess);
  outliers.resize(std::min(outliers.size(), max_count));
  return outliers;
}

}  // namespace planish::qdq
