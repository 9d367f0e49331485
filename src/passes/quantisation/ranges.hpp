// From the values that a tensor takes to the 256 that will stand for them.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "planish/tensor.hpp"

namespace planish::qdq {

/// Scales are multiplied in pairs, and the product must still be a normal float.
inline constexpr float kMinScale = 1e-18F;

/// Always holds 0, which padding and Relu need to be exact.
struct Range {
  float low = 0;
  float high = 0;

  /// Returns false if a value is not finite.
  bool include(std::span<const float> values);
};

/// The values `(q - zero_point) * scale`, for every uint8 q.
struct Grid {
  float scale = 1;
  int zero_point = 0;

  static Grid covering(Range range);
  /// Whether rounding to it also clamps to these bounds, to within its own rounding.
  bool is_within(Range bounds) const;
};

class Histogram {
 public:
  /// The range must not be empty.
  explicit Histogram(Range range);

  void add(std::span<const float> values);

  /// Leaves out at most `100 - percent` percent of the values at each end.
  Range percentile(double percent) const;
  /// The cut whose 256 levels differ least from the values inside it, by Kullback-Leibler divergence.
  Range least_divergent() const;
  /// The cut for which clipping and rounding together have the least squared error.
  Range least_squared_error() const;

 private:
  Range range_of(size_t first_bin, size_t end_bin) const;
  double divergence(size_t first_bin, size_t end_bin) const;
  double squared_error(size_t first_bin, size_t end_bin) const;

  Range range_;
  double bin_width_;
  /// Exact zeros lose nothing on any grid, and after a Relu they would swamp the rest, so they have no bin.
  std::vector<double> counts_;
  double total_with_zeros_ = 0;
};

}  // namespace planish::qdq
