#include "passes/rewrites/integer_phases.hpp"

#include "base/shape.hpp"
#include "ops/nn/window.hpp"

namespace planish {
namespace {

/// How far whole blocks of outputs reach past the end of the result.
int64_t surplus_along(const Window& window, size_t axis) {
  return round_up(window.kernel[axis], window.strides[axis]) - window.kernel[axis] + window.pads[2 + axis] -
         window.output_padding[axis];
}

}  // namespace

bool has_integer_phases(const Node& node, const Shape& weights) {
  if (weights.size() != 4 || node.attrs.get_int("group", 1) != 1) return false;
  const Window window = Window::of_transposed_convolution(node.attrs, spatial_sizes(weights));
  return window.padding == Window::Padding::given && window.output_shape.empty() &&
         window.dilations == Ints{1, 1} && window.strides[0] == window.strides[1] &&
         window.strides[0] <= std::ranges::min(window.kernel) && surplus_along(window, 0) >= 0 &&
         surplus_along(window, 1) >= 0;
}

IntegerPhases::IntegerPhases(const Node& node, const Shape& weights) : pads_(4) {
  const Window window = Window::of_transposed_convolution(node.attrs, spatial_sizes(weights));
  stride_ = window.strides[0];
  for (size_t axis = 0; axis < 2; ++axis) {
    const int64_t taps = ceil_div(window.kernel[axis], stride_), surplus = surplus_along(window, axis);
    // Whole blocks that would be cropped are not computed.
    const int64_t before = std::min(window.pads[axis] / stride_, taps - 1),
                  after = std::min(surplus / stride_, taps - 1);
    taps_.push_back(taps);
    pads_[axis] = taps - 1 - before, pads_[2 + axis] = taps - 1 - after;
    starts_.push_back(window.pads[axis] - before * stride_);
    ends_.push_back(surplus == after * stride_ ? INT64_MAX : after * stride_ - surplus);
  }
}

Tensor IntegerPhases::weights(const Tensor& codes, const Tensor* zero_points) const {
  const int64_t channels = codes.dim(0), columns = codes.dim(1), height = codes.dim(2), width = codes.dim(3);
  Tensor result(codes.dtype(), {count() * columns, channels, taps_[0], taps_[1]});
  const auto* const given = static_cast<const uint8_t*>(codes.raw());
  auto* out = static_cast<uint8_t*>(result.raw());
  for (int64_t output = 0; output < result.dim(0); ++output) {
    const int64_t phase = output / columns, column = output % columns;
    const uint8_t zero = zero_points != nullptr
                             ? static_cast<const uint8_t*>(zero_points->raw())[column % zero_points->size()]
                             : 0;
    for (int64_t channel = 0; channel < channels; ++channel) {
      const uint8_t* const kernel = given + (channel * columns + column) * height * width;
      // Output q * stride + r takes tap r + t * stride of input q - t, so the taps come in reverse.
      for (int64_t y = phase / stride_ + (taps_[0] - 1) * stride_; y >= 0; y -= stride_) {
        for (int64_t x = phase % stride_ + (taps_[1] - 1) * stride_; x >= 0; x -= stride_)
          *out++ = y < height && x < width ? kernel[y * width + x] : zero;
      }
    }
  }
  return result;
}

ValueId IntegerPhases::interleaved(Builder& builder, ValueId phases) const {
  const ValueId image = stride_ > 1 ? builder.op("DepthToSpace", {phases}, {{"blocksize", stride_}}) : phases;
  if (starts_ == Ints{0, 0} && ends_ == Ints{INT64_MAX, INT64_MAX}) return image;
  return builder.op("Slice",
                    {image, builder.add_ints(starts_), builder.add_ints(ends_), builder.add_ints({2, 3})});
}

}  // namespace planish
