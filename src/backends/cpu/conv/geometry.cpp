#include "backends/cpu/conv/geometry.hpp"

namespace planish::cpu {

Dims windowed_shape(const InferContext& ctx, const Window& window, const Dim& channels) {
  Dims shape = ctx.shape(0, window.rank() + 2);
  for (size_t axis = 0; axis < window.rank(); ++axis)
    shape[axis + 1] = window.output_size(axis, shape[axis + 1]);
  shape.back() = channels;
  return shape;
}

ConvGeometry::ConvGeometry(const Window& window, const Shape& input_shape)
    : batch(input_shape.front()), channels(input_shape.back()) {
  const size_t rank = window.rank();
  const IntSpan sizes = IntSpan(input_shape).subspan(1, rank);
  const Shape outputs = window.output_sizes(sizes);
  const Ints pads = window.resolved_pads(sizes);
  const std::array axes{&depth, &height, &width};
  for (size_t i = 0; i < rank; ++i) {
    *axes.at(kMaxSpatialAxes - rank + i) = {sizes[i],          outputs[i],          window.kernel[i],
                                            window.strides[i], window.dilations[i], pads[i],
                                            pads[rank + i]};
  }
}

}  // namespace planish::cpu
