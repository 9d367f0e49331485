// The mean and scale that turn an image's pixels into an input's values.
#pragma once

#include "ops/vision/images/formats.hpp"
#include "planish/inputs.hpp"

namespace planish {

/// A pixel, on a scale from 0 to `white`, becomes (pixel - mean) / scale.
struct PixelScaling {
  double white = 0;
  /// One number, or one for each channel.
  std::vector<double> mean{};
  std::vector<double> scale{};
};

/// For an input of this type and number of channels. Throws
/// `invalid_option` for numbers that are plainly meant for another range of pixels, with those to use.
PixelScaling pixel_scaling(const ImageOptions& options, const Picture& picture, DType dtype,
                           int64_t channels);

}  // namespace planish
