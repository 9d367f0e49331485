// Resize as a table for each axis, for backends as well as for its own kernel.
#pragma once

#include "ops/support/input_facts.hpp"

namespace planish {

/// Output position i along the axis is the sum, over t below `taps`, of `weights[i * taps + t]` times the
/// input at `sources[i * taps + t]`. Sources are always in range; `nearest` has one tap, of weight 1.
struct ResizeAxis {
  int64_t input_size = 0;
  int64_t output_size = 0;
  /// 0, with empty tables, where the axis stays as it is or the output has no elements.
  int64_t taps = 0;
  Ints sources{};
  std::vector<double> weights{};
  /// Output positions that take `extrapolation_value` instead. Only `tf_crop_and_resize` has any.
  Ints outside{};
};

/// One for every axis of the input. It reads the node as the functions in geometry.hpp do.
std::vector<ResizeAxis> resize_axes(const InferContext& ctx);

/// The shape of the output, as far as it is known.
Dims resized_shape(const InferContext& ctx);

/// Keys's cubic convolution kernel, whose slope at 1 is `a`.
double cubic_weight(double distance, double a);

}  // namespace planish
