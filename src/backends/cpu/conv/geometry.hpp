// The geometry of a window that slides over a batch of channels-last images of up to three dimensions.
#pragma once

#include <array>

#include "backends/cpu/operators.hpp"
#include "graph/operator.hpp"
#include "ops/nn/window.hpp"
#include "runtime/backend.hpp"

namespace planish::cpu {

inline constexpr size_t kMaxSpatialAxes = 3;

/// [batch, sizes..., `channels`] for a window over input 0.
Dims windowed_shape(const InferContext& ctx, const Window& window, const Dim& channels);

struct ConvAxis {
  /// Where in the input tap `tap` of output `position` lies. It may be in the padding.
  int64_t source(int64_t position, int64_t tap) const { return position * stride + tap * dilation - pad; }
  bool holds(int64_t source) const { return source >= 0 && source < input; }
  bool is_pointwise() const { return kernel == 1 && stride == 1 && pad == 0 && end_pad == 0; }

  int64_t input = 1;
  int64_t output = 1;
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad = 0;
  int64_t end_pad = 0;
};

/// Missing axes come first, and have size 1. A row is a run of pixels along the width, and rows are numbered
/// through the whole batch.
struct ConvGeometry {
  ConvGeometry() = default;
  ConvGeometry(const Window& window, const Shape& input_shape);

  int64_t output_rows() const { return batch * depth.output * height.output; }
  int64_t output_pixels() const { return output_rows() * width.output; }
  int64_t window_rows() const { return depth.kernel * height.kernel; }
  int64_t taps() const { return window_rows() * width.kernel; }
  /// Whether each output pixel's window is the input pixel of the same number.
  bool is_pointwise() const { return depth.is_pointwise() && height.is_pointwise() && width.is_pointwise(); }

  /// Calls `visit(kernel_row, input_row)` for each input row that an output row reads. An input row of -1 is
  /// padding.
  template <class Visit>
  void for_each_source_row(int64_t output_row, Visit visit) const {
    const int64_t plane = output_row / height.output;
    const int64_t row = output_row - plane * height.output;
    const int64_t image = depth.output == 1 ? plane : plane / depth.output;
    for (int64_t i = 0, kernel_row = 0; i < depth.kernel; ++i) {
      const int64_t z = depth.source(plane - image * depth.output, i);
      for (int64_t j = 0; j < height.kernel; ++j) {
        const int64_t y = height.source(row, j);
        visit(kernel_row++,
              depth.holds(z) && height.holds(y) ? (image * depth.input + z) * height.input + y : -1);
      }
    }
  }

  int64_t batch = 0;
  int64_t channels = 0;
  ConvAxis depth, height, width;
};

/// Of the direct method.
inline double convolution_flops(const ConvGeometry& geometry, const GemmParams& params) {
  const int64_t depth = geometry.taps() * geometry.channels / params.groups();
  return 2.0 * static_cast<double>(geometry.output_pixels() * params.weights.columns) *
         static_cast<double>(depth);
}

}  // namespace planish::cpu
