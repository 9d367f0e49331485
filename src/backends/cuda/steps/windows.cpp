// Convolution and pooling.
#include <algorithm>

#include "backends/cuda/steps/epilogue.hpp"

namespace planish::cuda {
namespace {

void infer_window(InferContext& ctx) {
  const auto layer = params_of<LayerParams>(ctx.node());
  const auto& [kind, window, groups, channels, columns] = layer.window.value();
  const Dims& image = ctx.shape(layer.data, window.rank() + 2);
  Dims shape{image.front()};
  for (size_t axis = 0; axis < window.rank(); ++axis)
    shape.push_back(window.output_size(axis, image[axis + 1]));
  const bool is_pool = ctx.node().is(ops::kPool);
  if (!is_pool) unify(image.back(), channels, "the channels of the input and of the weights");
  shape.push_back(is_pool ? image.back() : columns);
  set_layer_shape(ctx, layer, std::move(shape));
}

SlidingWindow sliding_window_of(const BindRequest& request, const LayerParams& layer) {
  const auto& [kind, window, groups, channels, columns] = layer.window.value();
  const Shape image = request.input_shape(layer.data), result = request.output_shape();
  const size_t rank = window.rank();
  const Ints pads = window.resolved_pads(IntSpan(image).subspan(1, rank));
  SlidingWindow sliding{.kind = kind,
                        .dtype = request.outputs[0].dtype,
                        .batch = static_cast<uint32_t>(image.front()),
                        .channels = static_cast<uint32_t>(image.back()),
                        .output_channels = static_cast<uint32_t>(result.back()),
                        .groups = static_cast<uint32_t>(groups),
                        .activation = layer.post_ops.activation};
  sliding.has_vectors = sliding.kind <= SlidingWindow::Kind::depthwise && sliding.channels % kVector == 0;
  const auto narrow = [](int64_t size) { return static_cast<int32_t>(size); };
  for (size_t i = 0; i < rank; ++i) {
    sliding.axes[3 - rank + i] = {narrow(image[i + 1]),        narrow(result[i + 1]),
                                  narrow(window.kernel[i]),    narrow(window.strides[i]),
                                  narrow(window.dilations[i]), narrow(pads[i]),
                                  narrow(pads[rank + i])};
  }
  return sliding;
}

/// A convolution along one axis is one of a single row along two.
LibraryConvolution convolution_of(const SlidingWindow& sliding, int64_t spatial_rank) {
  LibraryConvolution call{.dtype = sliding.dtype, .spatial_rank = std::max<int64_t>(spatial_rank, 2)};
  const std::span axes = std::span(sliding.axes).last(call.spatial_rank);
  const auto channels_last = [&](int64_t count, int64_t channels, int32_t WindowAxis::* size) {
    LibraryLayout layout{{count, channels}, {channels, 1}};
    for (size_t i = axes.size(); i-- > 0;) {
      layout.sizes[i + 2] = size != nullptr ? axes[i].*size : 1;
      layout.strides[i + 2] = layout.strides[0];
      layout.strides[0] *= layout.sizes[i + 2];
    }
    return layout;
  };
  call.image = channels_last(sliding.batch, sliding.channels, &WindowAxis::input);
  call.weights =
      channels_last(sliding.output_channels, sliding.channels / sliding.groups, &WindowAxis::kernel);
  call.bias = channels_last(1, sliding.output_channels, nullptr);
  call.result = channels_last(sliding.batch, sliding.output_channels, &WindowAxis::output);
  for (size_t i = 0; i < axes.size(); ++i) {
    call.strides[i] = axes[i].stride;
    call.dilations[i] = axes[i].dilation;
    call.pads[i] = axes[i].pad;
    call.end_pads[i] = axes[i].end_pad;
  }
  return call;
}

Recipes describe_window(const BindRequest& request) {
  const auto layer = params_of<LayerParams>(request.node);
  const SlidingWindow sliding = sliding_window_of(request, layer);
  const std::vector<Operand> inputs = operands_of(layer);
  if (request.node.is(ops::kPool)) return {{"pool", {{sliding, inputs}}}};
  const Shape image = request.input_shape(layer.data);
  const int64_t pixels = sliding.kind == SlidingWindow::Kind::transposed_convolution
                             ? element_count(image) / sliding.channels
                             : element_count(request.output_shape()) / sliding.output_channels;
  const double flops = 2 * static_cast<double>(pixels) *
                       static_cast<double>(element_count(request.input_shape(layer.weights)));
  Recipes recipes;
  if (sliding.kind == SlidingWindow::Kind::convolution && element_count(image) > 0) {
    const LibraryConvolution call = convolution_of(sliding, std::ssize(image) - 2);
    LibraryRecipes library(request, layer, {.flops = flops}, inputs);
    library.add_activated(call);
    library.add_unactivated(call);
    recipes = std::move(library.recipes);
  }
  recipes.push_back({sliding.kind == SlidingWindow::Kind::depthwise ? "depthwise" : "direct convolution",
                     {{sliding, inputs}},
                     flops});
  return recipes;
}

void infer_channel_padding(InferContext& ctx) {
  const auto [image, channels, result_type] = ops::kPadChannels.params(ctx.node());
  Dims shape = image.shape_from(ctx.shape(image.values));
  require((channels == kLanes || channels == kVector) && !shape.empty() && shape.back().value() <= channels,
          "cannot pad {} to {} channels", shape, channels);
  shape.back() = channels;
  ctx.set_dtype(0, result_type);
  ctx.set_shape(0, std::move(shape));
}

Recipes describe_channel_padding(const BindRequest& request) {
  const auto [image, channels, result_type] = ops::kPadChannels.params(request.node);
  const StridedLayout layout(request, image);
  const ChannelPadding padding{
      grid_of(IntSpan(layout.shape).first(layout.shape.size() - 1), {layout.strides}),
      static_cast<int32_t>(layout.strides.back()),
      static_cast<int32_t>(layout.shape.back()),
      static_cast<int32_t>(channels),
      request.input_type(image.values),
      result_type};
  return {{"pad channels", {{padding, {Operand::input(image.values)}}}}};
}

}  // namespace

StepKinds window_steps() {
  return {{ops::kConv, describe_window, false, infer_window},
          {ops::kPool, describe_window, false, infer_window},
          {ops::kPadChannels, describe_channel_padding, false, infer_channel_padding}};
}

}  // namespace planish::cuda
