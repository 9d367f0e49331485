// The geometry that convolution, transposed convolution and pooling share.
#pragma once

#include "base/dim.hpp"
#include "base/fields.hpp"
#include "graph/attributes.hpp"

namespace planish {

/// A window that slides over the spatial axes: those after batch and channels. Every size given to it or
/// taken from it is spatial. The attributes have been checked, and their defaults filled in.
struct Window {
  enum class Padding : uint8_t { given, same_upper, same_lower };

  /// `kernel` is the spatial part of the weights' shape.
  static Window of_convolution(const Attributes& attrs, IntSpan kernel);
  static Window of_transposed_convolution(const Attributes& attrs, IntSpan kernel);
  static Window of_pool(const Attributes& attrs);

  size_t rank() const { return kernel.size(); }
  /// From the first tap to the last, inclusive.
  int64_t extent(size_t axis) const { return (kernel[axis] - 1) * dilations[axis] + 1; }

  /// Throws where the window provably does not fit.
  Dim output_size(size_t axis, const Dim& input_size) const;
  Shape output_sizes(IntSpan input_sizes) const;

  /// The pads in force, in the order of `pads`. Tap k of window i lies at `i * stride + k * dilation - pad`,
  /// where `pad` is the one at the beginning. With `ceil_mode` the last window may pass the pad at the end.
  /// A transposed window lies in the output instead, whose pad at the end may be negative.
  Ints resolved_pads(IntSpan input_sizes) const;

  Ints kernel;
  Ints strides;
  Ints dilations;
  /// All the beginnings, then all the ends. Zeros unless `padding` is `given`; VALID is given zeros.
  Ints pads;
  Padding padding = Padding::given;
  bool ceil_mode = false;

  bool is_transposed = false;
  Ints output_padding;
  /// Empty unless the node states it.
  Ints output_shape;
  PLANISH_FIELDS(kernel, strides, dilations, pads, padding, ceil_mode, is_transposed, output_padding,
                 output_shape)
};

/// What follows batch and channels.
inline IntSpan spatial_sizes(const Shape& shape) {
  return IntSpan(shape).subspan(2);
}

/// Where windows read one channel of an image, for `count` positions from `first` in a row-major grid of
/// them: `offsets[tap * count + position]`, or -1 where that is padding.
void locate_taps(const Window& window, IntSpan pads, IntSpan image, IntSpan grid, int64_t first,
                 int64_t count, Ints& offsets);

}  // namespace planish
