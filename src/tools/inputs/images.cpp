// Images become inputs through ONNX's own operators, on the reference kernels.
#include "tools/inputs/images.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/convert.hpp"
#include "base/dtype.hpp"
#include "formats/detection.hpp"
#include "ops/builder.hpp"
#include "ops/evaluate.hpp"
#include "tools/inputs/pixel_scaling.hpp"

namespace planish {
namespace {

// A small file can claim to be a vast image.
constexpr int64_t kMaxPixels = int64_t{1} << 27;

/// An RGBA image may have as many pixels as an RGB one.
Tensor bounded_image(DType dtype, Shape shape) {
  if (element_count(shape) > (shape.size() == 3 && shape.back() == 4 ? 4 : 3) * kMaxPixels) {
    fail(ErrorCode::limit_exceeded, "an image of shape {} is above the limit of {} pixels", shape,
         kMaxPixels);
  }
  return {dtype, std::move(shape)};
}

class ImageInterpreter : public Interpreter {
 public:
  Tensor allocate(DType dtype, Shape shape) override { return bounded_image(dtype, std::move(shape)); }
};

Tensor computed(const Tensor& input, FunctionRef<ValueId(Builder&, ValueId)> formula) {
  Graph graph;
  Builder builder(graph);
  graph.outputs = {formula(builder, builder.add_input(Fact::tensor(input.dtype(), to_dims(input.shape()))))};
  return ImageInterpreter().run(graph, {input}).front().tensor();
}

/// What an input asks of an image. A size that it leaves open is -1.
struct Layout {
  explicit Layout(const TensorInfo& input) {
    std::vector<Dimension> dims = input.shape.value_or(std::vector<Dimension>(4));
    const auto is_channels = [](const Dimension& dim) { return dim.size == 1 || dim.size == 3; };
    // Three axes are a batch of grey images where the first is open and the last cannot be channels.
    const bool lacks_channels =
        dims.size() == 2 || (dims.size() == 3 && !dims[0].is_fixed() && dims[2].size > 4);
    if (lacks_channels) dims.insert(dims.end() - 2, {1});
    if (dims.size() == 4) batch = dims.front().is_fixed() ? dims.front().size : 1;
    if (dims.size() == 3 || dims.size() == 4) {
      const auto image = dims.end() - 3;
      // An axis of 4 is RGBA only where the other end cannot be grey or RGB.
      has_channels_last =
          !is_channels(image[0]) && (is_channels(image[2]) || (image[2].size == 4 && image[0].size != 4));
      if (has_channels_last) std::rotate(image, image + 2, dims.end());
      channels = image[0].is_fixed() ? image[0].size : 3;
      height = image[1].size;
      width = image[2].size;
    }
    if ((channels != 1 && channels != 3 && channels != 4) || height == 0 || width == 0) {
      fail(ErrorCode::invalid_input, "input \"{}\" is {}, which an image cannot be", input.name, input);
    }
    has_channels = !lacks_channels;
  }

  int64_t batch = -1;  ///< -1 if there is no such axis.
  int64_t channels = 0;
  int64_t height = -1;
  int64_t width = -1;
  bool has_channels = true;
  bool has_channels_last = false;
};

ValueId floats(Builder& builder, const std::vector<double>& values) {
  return builder.add_constant(converted(tensor_of(values), DType::float32));
}

ValueId channel_range(Builder& builder, ValueId image, int64_t first, int64_t end) {
  return builder.op("Slice",
                    {image, builder.add_ints({first}), builder.add_ints({end}), builder.add_ints({2})});
}

ValueId upright(Builder& builder, ValueId image, int orientation) {
  // EXIF's 1 to 4 mirror nothing, the columns, both axes, and the rows. 5 to 8 do the same after a
  // transposition.
  if (orientation > 4) image = builder.op("Transpose", {image}, {{"perm", Ints{1, 0, 2}}});
  const int mirroring = (orientation - 1) % 4;
  const auto mirror = [&](int64_t axis) {
    image = builder.op("Slice", {image, builder.add_ints({-1}), builder.add_ints({INT64_MIN}),
                                 builder.add_ints({axis}), builder.add_ints({-1})});
  };
  if (mirroring == 1 || mirroring == 2) mirror(1);
  if (mirroring >= 2) mirror(0);
  return image;
}

/// The middle of the image, in the proportions of `size`.
ValueId cropped(Builder& builder, ValueId image, const Shape& whole, const Ints& size) {
  const double zoom =
      std::min(static_cast<double>(whole[0]) / size[0], static_cast<double>(whole[1]) / size[1]);
  Ints starts;
  Ints ends;
  for (const size_t axis : {0, 1}) {
    const int64_t kept = std::max<int64_t>(std::lround(zoom * size[axis]), 1);
    starts.push_back((whole[axis] - kept) / 2);
    ends.push_back(starts.back() + kept);
  }
  return builder.op("Slice", {image, builder.add_ints(starts), builder.add_ints(ends)});
}

ValueId resized(Builder& builder, ValueId image, const Ints& size) {
  return builder.op("Resize", {image, kNoValue, kNoValue, builder.add_ints(size)},
                    {{"mode", "linear"}, {"antialias", 1}, {"exclude_outside", 1}, {"axes", Ints{0, 1}}});
}

ValueId on_white(Builder& builder, ValueId rgba, double white) {
  const ValueId ground = floats(builder, {white});
  const ValueId opacity = builder.op("Div", {channel_range(builder, rgba, 3, 4), ground});
  const ValueId darkness = builder.op("Sub", {ground, channel_range(builder, rgba, 0, 3)});
  return builder.op("Sub", {ground, builder.op("Mul", {darkness, opacity})});
}

/// Colours are weighted by their opacity, so that those of invisible pixels do not tint their neighbours.
ValueId resized_with_alpha(Builder& builder, ValueId rgba, const Ints& size) {
  // Where all is invisible, the colours still have equal weights and are kept.
  constexpr double kMinWeight = 1e-6;
  const ValueId alpha = channel_range(builder, rgba, 3, 4);
  const ValueId weight = builder.op("Max", {alpha, floats(builder, {kMinWeight})});
  const ValueId weighted = builder.op("Mul", {channel_range(builder, rgba, 0, 3), weight});
  const ValueId colour =
      builder.op("Div", {resized(builder, weighted, size), resized(builder, weight, size)});
  return builder.op("Concat", {colour, resized(builder, alpha, size)}, {{"axis", 2}});
}

/// RGB or RGBA floats of any size become the input's size and number of channels.
ValueId fitted(Builder& builder, ValueId image, const Picture& picture, const Ints& size, int64_t channels) {
  const bool has_alpha = picture.pixels.dim(2) == 4;
  if (has_alpha && channels == 4) return resized_with_alpha(builder, image, size);
  image = resized(builder, has_alpha ? on_white(builder, image, picture.white) : image, size);
  if (channels == 4) {
    const ValueId opaque = builder.add_constant(scalar_tensor(picture.white, DType::float32));
    return builder.op("Pad", {image, builder.add_ints({0, 0, 0, 0, 0, 1}), opaque});
  }
  if (channels == 3) return image;
  // The luma of ITU-R BT.601.
  const std::vector<float> weights{0.299F, 0.587F, 0.114F};
  return builder.op("MatMul", {image, builder.add_constant(tensor_of(weights, {3, 1}))});
}

ValueId blue_first(Builder& builder, ValueId image, int64_t channels) {
  Ints order{2, 1, 0, 3};
  order.resize(channels);
  return builder.op("Gather", {image, builder.add_ints(order)}, {{"axis", 2}});
}

ValueId normalised_pixels(Builder& builder, ValueId image, double white, const PixelScaling& scaling) {
  if (white != scaling.white) image = builder.op("Div", {image, floats(builder, {white / scaling.white})});
  image = builder.op("Sub", {image, floats(builder, scaling.mean)});
  return builder.op("Div", {image, floats(builder, scaling.scale)});
}

ValueId laid_out(Builder& builder, ValueId image, const Layout& layout) {
  if (!layout.has_channels_last) image = builder.op("Transpose", {image}, {{"perm", Ints{2, 0, 1}}});
  if (!layout.has_channels) image = builder.op("Squeeze", {image, builder.add_ints({0})});
  if (layout.batch < 0) return image;
  Ints batch(builder.rank(image) + 1, 1);
  batch.front() = layout.batch;
  return builder.op("Expand", {image, builder.add_ints(batch)});
}

}  // namespace

Picture decode_image(std::string_view content, const std::string& name) {
  refuse_failed_download(name, content);
  try {
    const Picture picture = decode_picture(content, ImageDetail::full, [](DType dtype, Shape shape) {
      return bounded_image(dtype, std::move(shape));
    });
    return picture.pixels && picture.pixels.size() > 0 ? picture : Picture();
  } catch (const Error& error) {
    fail(error.code(), "{}: {}", name, error.diagnostics().front().message);
  }
}

Tensor image_for(const TensorInfo& input, const Picture& picture, const ImageOptions& options) {
  if (std::min(options.height, options.width) < 0 || std::max(options.height, options.width) > kMaxPixels) {
    fail(ErrorCode::invalid_option, "an image cannot be {} by {}", options.height, options.width);
  }
  const Layout layout(input);
  const PixelScaling scaling = pixel_scaling(options, picture, input.dtype, layout.channels);
  return computed(picture.pixels, [&](Builder& builder, ValueId image) {
    image = upright(builder, image, picture.orientation);
    const Shape whole = to_shape(builder.shape(image));
    const auto chosen = [](int64_t asked, int64_t fixed, int64_t own) {
      return asked > 0 ? asked : fixed > 0 ? fixed : own;
    };
    const Ints size{chosen(options.height, layout.height, whole[0]),
                    chosen(options.width, layout.width, whole[1])};
    if (options.crop) image = cropped(builder, image, whole, size);
    image = builder.op("Cast", {image}, {{"to", DType::float32}});
    image = builder.op("Round", {fitted(builder, image, picture, size, layout.channels)});
    if (options.bgr && layout.channels > 1) image = blue_first(builder, image, layout.channels);
    image = normalised_pixels(builder, image, picture.white, scaling);
    // An input of integers has no room for the fractions that 16 bits leave on a scale of 8.
    if (is_integer(input.dtype) && picture.white != scaling.white) image = builder.op("Round", {image});
    return laid_out(builder, image, layout);
  });
}

}  // namespace planish
