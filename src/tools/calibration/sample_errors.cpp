#include "tools/calibration/sample_errors.hpp"

#include <algorithm>
#include <cmath>

#include "base/convert.hpp"
#include "base/dtype.hpp"
#include "base/local_sizes.hpp"
#include "compiler/compare.hpp"

namespace planish {
namespace {

// Scores beside boxes, or the rest of a batch beside an outlying row, are this many times smaller or more.
constexpr double kSmallRatio = 16;
// Fewer than this share of an output are more likely its idle channels than a part with a meaning of its own.
constexpr double kMinSmallShare = 0.125;
// For `local_sizes`, to which int8 is coarse arithmetic.
constexpr double kInt8Tolerance = 0.1;

/// 0 if there are no values.
double at_fraction(std::vector<double> values, double fraction) {
  if (values.empty()) return 0;
  std::ranges::sort(values);
  return values[static_cast<size_t>(fraction * static_cast<double>(values.size() - 1))];
}

}  // namespace

void SampleErrors::Sums::add(double actual, double expected) {
  difference += std::isfinite(actual) ? (actual - expected) * (actual - expected) : INFINITY;
  size += expected * expected;
  ++count;
}

void SampleErrors::add(const Value& actual, const Value& expected) {
  measure(actual, expected, samples_.emplace_back());
}

void SampleErrors::measure(const Value& actual, const Value& expected, Measure& sample) {
  if (actual.kind() != expected.kind() ||
      (expected.is_tensor() && actual.tensor().shape() != expected.tensor().shape())) {
    sample.is_unlike = true;
    return;
  }
  if (expected.is_none()) return;
  if (!expected.is_tensor()) {
    const std::vector<Value> found = items_of(actual);
    const std::vector<Value> wanted = items_of(expected);
    sample.is_unlike = sample.is_unlike || found.size() != wanted.size();
    // A map's keys are labels, which would dilute the error of its values.
    const size_t first = expected.kind() == Value::Kind::map ? 1 : 0;
    for (size_t i = first; i < wanted.size() && !sample.is_unlike; ++i) measure(found[i], wanted[i], sample);
    return;
  }
  if (!is_float(expected.tensor().dtype())) {
    for (int64_t i = 0; i < expected.tensor().size(); ++i)
      sample.whole.add(is_same_at(i, actual.tensor(), expected.tensor()) ? 1 : 0, 1);
    return;
  }
  has_floats_ = true;
  const std::vector<double> found = to_doubles(actual.tensor());
  const std::vector<double> wanted = to_doubles(expected.tensor());
  const std::vector<double> sizes = local_sizes(wanted, expected.tensor().shape(), kInt8Tolerance);
  const double small_size = sizes.empty() ? 0 : std::ranges::max(sizes) / kSmallRatio;
  for (size_t i = 0; i < wanted.size(); ++i) {
    if (!std::isfinite(wanted[i])) continue;
    sample.whole.add(found[i], wanted[i]);
    if (sizes[i] < small_size) sample.small.add(found[i], wanted[i]);
  }
}

bool SampleErrors::has_unlike() const {
  return std::ranges::any_of(samples_, &Measure::is_unlike);
}

std::vector<double> SampleErrors::each() const {
  // A single score may be near 0 by chance, and any error is vast beside that. So no sample counts as less
  // than half the size of those at the lower quartile.
  std::vector<double> mean_squares;
  for (const Measure& sample : samples_) {
    if (sample.whole.size > 0) mean_squares.push_back(sample.whole.size / sample.whole.count);
  }
  return each_above(at_fraction(std::move(mean_squares), 0.25) / 4);
}

std::vector<double> SampleErrors::each_above(double least_mean_square) const {
  std::vector<double> errors;
  for (const auto& [whole, small, is_unlike] : samples_) {
    double ratio =
        whole.difference == 0 ? 0 : whole.difference / std::max(whole.size, least_mean_square * whole.count);
    if (small.size > 0 && small.count >= kMinSmallShare * whole.count)
      ratio = std::max(ratio, small.difference / small.size);
    errors.push_back(is_unlike ? INFINITY : has_floats_ ? std::sqrt(ratio) : ratio);
  }
  return errors;
}

double SampleErrors::overall() const {
  double sum = 0;
  for (const double error : each()) sum += has_floats_ ? error * error : error;
  const double mean = sum == 0 ? 0 : sum / static_cast<double>(samples_.size());
  return has_floats_ ? std::sqrt(mean) : mean;
}

double SampleErrors::median() const {
  return at_fraction(each(), 0.5);
}

}  // namespace planish
