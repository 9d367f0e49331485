// The rounding that every operator with a quantised result shares.
#pragma once

#include "planish/dtype.hpp"

namespace planish {

/// A sum of more products of 8-bit integers than this might not fit 32 bits.
inline constexpr int64_t kDeepestByteSum = INT32_MAX / (255 * 255);

/// Turns a number that has been divided by its scale into one that `dtype` holds. Floats are left for
/// `convert` to round and saturate. NaN becomes the lowest integer.
class Quantiser {
 public:
  explicit Quantiser(DType dtype);

  double operator()(double scaled, double zero_point) const;

 private:
  bool is_integer_;
  double lowest_ = 0;
  double highest_ = 0;
};

struct ByteParameters {
  float scale;
  uint8_t zero_point;
};

/// What DynamicQuantizeLinear picks for a range that holds zero.
ByteParameters spanning_parameters(float lowest, float highest);

}  // namespace planish
