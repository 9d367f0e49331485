#include "passes/quantisation/ranges.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

namespace planish::qdq {
namespace {

constexpr size_t kLevels = 256;
constexpr size_t kBins = 4096;
// Bins between one cut that is tried and the next.
constexpr size_t kCutStep = 16;
// Stands in for a count of 0 under a logarithm.
constexpr double kAlmostNone = 0.01;

double sum(std::span<const double> counts) {
  return std::accumulate(counts.begin(), counts.end(), 0.0);
}

}  // namespace

bool Range::include(std::span<const float> values) {
  bool is_finite = true;
  for (const float value : values) {
    low = std::min(low, value);
    high = std::max(high, value);
    is_finite &= std::isfinite(value);
  }
  return is_finite;
}

Grid Grid::covering(Range range) {
  const float scale =
      std::max(static_cast<float>((double{range.high} - range.low) / (kLevels - 1)), kMinScale);
  return {scale, static_cast<int>(std::lrint(-range.low / scale))};
}

bool Grid::is_within(Range bounds) const {
  return (0.5 - zero_point) * scale >= bounds.low && (kLevels - 1.5 - zero_point) * scale <= bounds.high;
}

Histogram::Histogram(Range range)
    : range_(range), bin_width_((double{range.high} - range.low) / kBins), counts_(kBins) {}

void Histogram::add(std::span<const float> values) {
  const double bins_per_unit = 1 / bin_width_;
  for (const float value : values) {
    // A model with random operators can leave the range that it had before. NaN goes in the first bin.
    const double bin = std::min(std::max(0.0, (double{value} - range_.low) * bins_per_unit), kBins - 1.0);
    if (value != 0) ++counts_[static_cast<size_t>(bin)];
  }
  total_with_zeros_ += static_cast<double>(values.size());
}

Range Histogram::range_of(size_t first_bin, size_t end_bin) const {
  return {std::min(0.0F, static_cast<float>(range_.low + first_bin * bin_width_)),
          std::max(0.0F, static_cast<float>(range_.high - (kBins - end_bin) * bin_width_))};
}

Range Histogram::percentile(double percent) const {
  const double allowed = total_with_zeros_ * (100 - percent) / 100;
  size_t first = 0;
  size_t end = kBins;
  for (double cut = 0; first < kBins && (cut += counts_[first]) <= allowed;) ++first;
  for (double cut = 0; end > 0 && (cut += counts_[end - 1]) <= allowed;) --end;
  const Range kept = range_of(first, end);
  // In a tensor that is nearly all zeros, only the other values carry information, so the percentile is of
  // those.
  return kept.low < kept.high ? kept : range_;
}

/// A level spreads its count evenly over those of its bins that are in use. Values outside the cut count in
/// the end bins but not in the levels, and that is the price of clipping them.
double Histogram::divergence(size_t first_bin, size_t end_bin) const {
  const std::span<const double> all = counts_;
  const std::span<const double> kept = all.subspan(first_bin, end_bin - first_bin);
  std::vector<double> clipped(kept.begin(), kept.end());
  clipped.front() += sum(all.first(first_bin));
  clipped.back() += sum(all.subspan(end_bin));

  double result = 0;
  for (size_t level = 0; level < kLevels; ++level) {
    const size_t begin = level * kept.size() / kLevels;
    const size_t width = (level + 1) * kept.size() / kLevels - begin;
    const std::span<const double> bins = std::span(clipped).subspan(begin, width);
    const auto used = std::ranges::count_if(bins, [](double count) { return count > 0; });
    if (used == 0) continue;
    const double even = std::max(sum(kept.subspan(begin, width)), kAlmostNone) / static_cast<double>(used);
    for (const double count : bins) result += count > 0 ? count * std::log(count / even) : 0;
  }
  return result;
}

double Histogram::squared_error(size_t first_bin, size_t end_bin) const {
  // In bins. Rounding errors are spread evenly over a step.
  const double step = static_cast<double>(end_bin - first_bin) / (kLevels - 1);
  double error = 0;
  for (size_t bin = 0; bin < kBins; ++bin) {
    const double clipped = bin < first_bin ? first_bin - bin - 0.5 : bin >= end_bin ? bin - end_bin + 0.5 : 0;
    error += counts_[bin] * (clipped > 0 ? clipped * clipped : step * step / 12);
  }
  return error;
}

Range Histogram::least_squared_error() const {
  const size_t zero = std::min(static_cast<size_t>(-range_.low / bin_width_), kBins);
  size_t first = 0, end = kBins;
  // The error is convex in each end.
  for (bool has_moved = true; std::exchange(has_moved, false);) {
    const double error = squared_error(first, end);
    if (first + 2 * kCutStep <= zero && squared_error(first + kCutStep, end) < error) {
      first += kCutStep, has_moved = true;
    } else if (end >= zero + 2 * kCutStep && squared_error(first, end - kCutStep) < error) {
      end -= kCutStep, has_moved = true;
    }
  }
  return range_of(first, end);
}

Range Histogram::least_divergent() const {
  const size_t zero = std::min(static_cast<size_t>(-range_.low / bin_width_), kBins);
  Range best = range_;
  double least = divergence(0, kBins);
  for (size_t reach = std::max(zero, kBins - zero) - kCutStep;; reach -= kCutStep) {
    const size_t first = zero - std::min(zero, reach);
    const size_t end = std::min(zero + reach, kBins);
    // With one bin to a level, rounding would seem to cost nothing.
    if (end - first < 2 * kLevels) return best;
    if (const double found = divergence(first, end); found < least) {
      least = found;
      best = range_of(first, end);
    }
  }
}

}  // namespace planish::qdq
