// How GridSample reads an image, for backends as well as for its own kernel.
#pragma once

#include "graph/attributes.hpp"

namespace planish {

struct GridOptions {
  enum class Interpolation : uint8_t { linear, nearest, cubic };
  enum class Padding : uint8_t { zeros, border, reflection };

  GridOptions() = default;
  explicit GridOptions(const Attributes& attrs);

  /// The pixel that stands for a position along an axis. Negative for a zero.
  int64_t padded(int64_t position, int64_t size) const;

  Interpolation mode = Interpolation::linear;
  Padding padding = Padding::zeros;
  bool align_corners = false;
};

}  // namespace planish
