// Images become inputs through ONNX's own operators, on the reference kernels.
#include "api/images.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/convert.hpp"
#include "base/dtype.hpp"
#include "ops/builder.hpp"
#include "ops/evaluate.hpp"

namespace planish {
namespace {

// A small file can claim to be a vast image.
constexpr int64_t kMostPixels = int64_t{1} << 27;

class ImageInterpreter : public Interpreter {
 public:
  Tensor allocate(DType dtype, Shape shape) override {
    if (element_count(shape) > 3 * kMostPixels) {
      fail(ErrorCode::limit_exceeded, "an image of shape {} is above the limit of {} pixels", shape,
           kMostPixels);
    }
    return Interpreter::allocate(dtype, std::move(shape));
  }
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
        dims.size() == 2 || (dims.size() == 3 && !dims[0].is_fixed() && dims[2].size > 3);
    if (lacks_channels) dims.insert(dims.end() - 2, {1});
    if (dims.size() == 4) batch = dims.front().is_fixed() ? dims.front().size : 1;
    if (dims.size() == 3 || dims.size() == 4) {
      const auto image = dims.end() - 3;
      has_channels_last = !is_channels(image[0]) && is_channels(image[2]);
      if (has_channels_last) std::rotate(image, image + 2, dims.end());
      channels = image[0].is_fixed() ? image[0].size : 3;
      height = image[1].size;
      width = image[2].size;
    }
    if ((channels != 1 && channels != 3) || height == 0 || width == 0) {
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

ValueId per_channel(Builder& builder, std::vector<double> values, double fallback, int64_t channels,
                    std::string_view what) {
  if (values.empty()) values = {fallback};
  if (values.size() != 1 && std::ssize(values) != channels) {
    fail(ErrorCode::invalid_option, "the {} has {} numbers, but the images have {} channel{}", what,
         values.size(), channels, channels == 1 ? "" : "s");
  }
  return builder.add_constant(converted(tensor_of(values), DType::float32));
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

/// By the luma of ITU-R BT.601.
ValueId grey(Builder& builder, ValueId image, bool is_bgr) {
  std::vector<float> weights{0.299F, 0.587F, 0.114F};
  if (is_bgr) std::ranges::reverse(weights);
  return builder.op("Round",
                    {builder.op("MatMul", {image, builder.add_constant(tensor_of(weights, {3, 1}))})});
}

ValueId laid_out(Builder& builder, ValueId image, const Layout& layout) {
  if (!layout.has_channels_last) image = builder.op("Transpose", {image}, {{"perm", Ints{2, 0, 1}}});
  if (!layout.has_channels) image = builder.op("Squeeze", {image, builder.add_ints({0})});
  if (layout.batch < 0) return image;
  Ints batch(builder.rank(image) + 1, 1);
  batch.front() = layout.batch;
  return builder.op("Expand", {image, builder.add_ints(batch)});
}

void check_options(const ImageOptions& options) {
  if (std::min(options.height, options.width) < 0 || std::max(options.height, options.width) > kMostPixels) {
    fail(ErrorCode::invalid_option, "an image cannot be {} by {}", options.height, options.width);
  }
  const auto is_finite = [](double number) { return std::isfinite(number); };
  if (!std::ranges::all_of(options.mean, is_finite) || !std::ranges::all_of(options.scale, is_finite) ||
      std::ranges::count(options.scale, 0) > 0) {
    fail(ErrorCode::invalid_option, "an image's mean and scale must be finite, and its scale not 0");
  }
}

}  // namespace

Tensor decode_image(std::string_view content, const ImageOptions& options) {
  const Tensor file(DType::uint8, {std::ssize(content)}, content.data(), nullptr);
  const Tensor pixels = computed(file, [&](Builder& builder, ValueId bytes) {
    return builder.op("ImageDecoder", {bytes}, {{"pixel_format", options.bgr ? "BGR" : "RGB"}});
  });
  return pixels.size() > 0 ? pixels : Tensor();
}

Tensor image_for(const TensorInfo& input, const Tensor& pixels, const ImageOptions& options) {
  check_options(options);
  const Layout layout(input);
  const auto chosen = [](int64_t asked, int64_t fixed, int64_t own) {
    return asked > 0 ? asked : fixed > 0 ? fixed : own;
  };
  const Ints size{chosen(options.height, layout.height, pixels.dim(0)),
                  chosen(options.width, layout.width, pixels.dim(1)), 3};
  return computed(pixels, [&](Builder& builder, ValueId image) {
    if (options.crop) image = cropped(builder, image, pixels.shape(), size);
    image = builder.op("Cast", {image}, {{"to", DType::float32}});
    image = builder.op("Resize", {image, kNoValue, kNoValue, builder.add_ints(size)},
                       {{"mode", "linear"}, {"antialias", 1}, {"exclude_outside", 1}});
    image = layout.channels == 1 ? grey(builder, image, options.bgr) : builder.op("Round", {image});
    image = builder.op("Sub", {image, per_channel(builder, options.mean, 0, layout.channels, "mean")});
    const double usual_scale = is_integer(input.dtype) ? 1 : 255;
    image = builder.op("Div",
                       {image, per_channel(builder, options.scale, usual_scale, layout.channels, "scale")});
    return laid_out(builder, image, layout);
  });
}

}  // namespace planish
