#include "base/local_sizes.hpp"

#include <algorithm>
#include <cmath>

namespace planish {
namespace {

// Rounding errors are spread more evenly than values are, so a channel of small values has relatively larger
// errors.
constexpr double kSliceSlack = 4;
// A few neighbours say much less about an element than a whole slice does.
constexpr double kNeighbourSlack = 128;
// The odds against any slice of an axis looking small by chance.
constexpr double kOddsAgainstChance = 1e3;

double finite_magnitude(double value) {
  return std::isfinite(value) ? std::abs(value) : 0;
}

/// There must be some values. It rounds down to one of them.
double lower_quantile(std::vector<double> values, double fraction) {
  const auto nth = values.begin() + static_cast<ptrdiff_t>(fraction * static_cast<double>(values.size() - 1));
  std::ranges::nth_element(values, nth);
  return *nth;
}

/// Calls `visit(element, position)` for each element, with its position along the axis.
template <class Visit>
void for_each_position(IntSpan shape, size_t axis, Visit visit) {
  const int64_t inner = product(shape, axis + 1, shape.size());
  for (int64_t element = 0, count = element_count(shape); element < count;) {
    for (int64_t position = 0; position < shape[axis]; ++position) {
      for (int64_t i = 0; i < inner; ++i) visit(element++, position);
    }
  }
}

/// The finite elements that share one position along an axis: a channel, a row or a column.
struct SliceExtent {
  double low = INFINITY;
  double high = -INFINITY;
  int64_t nonzero = 0;

  void include(double value) {
    if (!std::isfinite(value)) return;
    low = std::min(low, value);
    high = std::max(high, value);
    nonzero += value != 0 ? 1 : 0;
  }
  bool varies() const { return high > low; }
  double spread() const { return high - low; }
  double largest() const { return nonzero > 0 ? std::max(-low, high) : 0; }
};

struct SliceSizes {
  /// Empty if no slice varies, as when each is one element or copies of one.
  std::vector<double> sizes{};
  /// The median.
  double usual = 0;
};

SliceSizes slice_sizes(std::span<const double> values, IntSpan shape, size_t axis) {
  if (shape[axis] == 1 || shape[axis] == std::ssize(values)) return {};
  std::vector<SliceExtent> slices(shape[axis]);
  for_each_position(shape, axis, [&](int64_t i, int64_t position) { slices[position].include(values[i]); });
  std::vector<double> magnitudes;
  std::vector<double> spreads;
  for (const SliceExtent& slice : slices) {
    if (!slice.varies()) continue;
    magnitudes.push_back(slice.largest());
    spreads.push_back(slice.spread());
  }
  if (spreads.empty()) return {};

  SliceSizes result{.usual = lower_quantile(std::move(magnitudes), 0.5)};
  const double usual_spread = lower_quantile(std::move(spreads), 0.5);
  for (const SliceExtent& slice : slices) {
    // One logit can be near 0 throughout a batch of similar images, but it then varies as much as the others.
    // So a slice counts as small only as far as its spread is smaller than chance makes that of so few
    // values.
    double share = 1;
    if (slice.varies() && slice.nonzero > 1) {
      const double chance = std::pow(kOddsAgainstChance * static_cast<double>(slices.size()),
                                     1 / static_cast<double>(slice.nonzero - 1));
      share = std::min(1.0, chance * slice.spread() / usual_spread);
    }
    result.sizes.push_back(std::max(slice.largest(), share * result.usual));
  }
  return result;
}

/// Infinite where the slices tell nothing.
std::vector<double> sizes_by_slices(std::span<const double> values, IntSpan shape) {
  std::vector<double> sizes(values.size(), INFINITY);
  // A row that is 1,000 times the usual size raises the size of every channel in that row.
  std::vector<double> gains(values.size(), 1);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const SliceSizes slices = slice_sizes(values, shape, axis);
    if (slices.sizes.empty()) continue;
    for_each_position(shape, axis, [&](int64_t i, int64_t position) {
      sizes[i] = std::min(sizes[i], slices.sizes[position]);
      gains[i] = std::max(gains[i], slices.sizes[position] / slices.usual);
    });
  }
  for (size_t i = 0; i < sizes.size(); ++i) sizes[i] *= gains[i];
  return sizes;
}

/// The largest of each element and those next to it along any axis, but no less than the tensor's lower
/// quartile. Infinite among zeros. This sees past large values that lie in every slice, as a causal mask
/// does.
std::vector<double> sizes_by_neighbours(std::span<const double> values, IntSpan shape) {
  std::vector<double> sizes(values.size());
  std::vector<double> magnitudes;
  for (size_t i = 0; i < values.size(); ++i) {
    sizes[i] = finite_magnitude(values[i]);
    // A run of one value, such as a mask's, counts once.
    if (sizes[i] > 0 && (i == 0 || values[i] != values[i - 1])) magnitudes.push_back(sizes[i]);
  }
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const int64_t stride = product(shape, axis + 1, shape.size());
    for_each_position(shape, axis, [&](int64_t i, int64_t position) {
      if (position == 0) return;
      sizes[i] = std::max(sizes[i], finite_magnitude(values[i - stride]));
      sizes[i - stride] = std::max(sizes[i - stride], finite_magnitude(values[i]));
    });
  }
  const double quartile = lower_quantile(std::move(magnitudes), 0.25);
  for (double& size : sizes) size = size > 0 ? std::max(size, quartile) : INFINITY;
  return sizes;
}

}  // namespace

std::vector<double> local_sizes(std::span<const double> values, IntSpan shape, double tolerance) {
  double largest = 0;
  for (const double value : values) largest = std::max(largest, finite_magnitude(value));
  if (largest == 0) return std::vector<double>(values.size());
  // The tails of Sigmoid, Softmax and GELU are only right to within a fraction of 1. That is 1e-6 in float32,
  // and the whole tolerance in arithmetic as coarse as bfloat16.
  const double least = std::min(largest, 1.0) * std::clamp(100 * tolerance, 0.01, 1.0);
  std::vector<double> sizes = sizes_by_slices(values, shape);
  const std::vector<double> nearby = sizes_by_neighbours(values, shape);
  for (size_t i = 0; i < sizes.size(); ++i)
    sizes[i] = std::clamp(std::min(kSliceSlack * sizes[i], kNeighbourSlack * nearby[i]), least, largest);
  return sizes;
}

}  // namespace planish
