// The rewrites that turn MatMuls, convolutions and pools into the backend's own.
#include <algorithm>

#include "backends/cuda/rules/rules.hpp"
#include "ops/support/spelling.hpp"
#include "passes/analysis/queries.hpp"

namespace planish::cuda {
namespace {

// Keeps a window's arithmetic in 32 bits, and a thread's work bounded.
constexpr int64_t kWidestWindow = 1 << 16;

bool all_are(IntSpan values, int64_t wanted) {
  return std::ranges::count(values, wanted) == std::ssize(values);
}

bool fits_kernel(const Window& window) {
  const auto is_modest = [](const Ints& sizes) {
    return std::ranges::all_of(sizes, [](int64_t size) { return size <= kWidestWindow; });
  };
  bool fits = window.rank() <= 3 && is_modest(window.strides) && is_modest(window.pads) &&
              element_count(window.kernel) <= kWidestWindow;
  for (size_t axis = 0; axis < window.rank(); ++axis) fits = fits && window.extent(axis) <= kWidestWindow;
  return fits;
}

/// Constant weights are stored transposed, and others are read through a Transpose of their last two axes.
ValueId emit_matmul(Builder& builder, LayerParams layer) {
  const ValueId weights = layer.weights.id;
  const Node* const transpose = builder.producer(weights);
  Ints swapped = axis_range(0, builder.rank(weights));
  std::swap(swapped.back(), swapped.end()[-2]);
  if (transpose != nullptr && transpose->is("Transpose") && permutation_of(builder, *transpose) == swapped) {
    layer.weights = transpose->inputs[0];
  } else if (builder.constant(weights) != nullptr) {
    layer.weights = matrix_transposed(builder, weights);
  }
  layer.transposes_weights = layer.weights.id != weights;
  return ops::kMatMul.emit(builder, layer).front();
}

/// A vector is a matrix of one row on the left, and of one column on the right.
ValueId lower_matmul(Builder& builder, const Node& node) {
  Ids inputs = node.inputs;
  Ints added_axes;
  for (const auto& [side, axis] : {std::pair{kData, -2}, std::pair{kWeights, -1}}) {
    if (builder.rank(inputs[side]) > 1) continue;
    inputs[side] = builder.op("Unsqueeze", {inputs[side], builder.add_ints({axis})});
    added_axes.push_back(axis);
  }
  const ValueId product = emit_matmul(builder, {inputs[kData], inputs[kWeights]});
  return added_axes.empty() ? product : builder.op("Squeeze", {product, builder.add_ints(added_axes)});
}

/// A Gemm gets this far only in 16-bit floats, where scaling the rounded result of a MatMul could overflow.
ValueId lower_gemm(Builder& builder, const Node& node) {
  Ids inputs{node.inputs[0], node.inputs[1]};
  if (node.attrs.get_bool("transA")) inputs[0] = matrix_transposed(builder, inputs[0]);
  if (node.attrs.get_bool("transB")) inputs[1] = matrix_transposed(builder, inputs[1]);
  const ValueId product = emit_matmul(
      builder, {.data = inputs[0], .weights = inputs[1], .scale = node.attrs.get_float("alpha", 1)});
  const float beta = node.input(2) != kNoValue ? node.attrs.get_float("beta", 1) : 0;
  if (beta == 0) return product;
  if (beta == 1) return builder.op("Add", {product, node.inputs[2]});
  const ValueId addend = scaled_by(builder, widened(builder, node.inputs[2]), beta);
  return cast_to(builder, builder.op("Add", {widened(builder, product), addend}), builder.dtype(product));
}

/// Constant weights are rearranged once, as the builder folds these nodes.
ValueId rearranged(Builder& builder, ValueId weights, const Shape& view, const Ints& order) {
  return builder.op("Transpose", {builder.op("Reshape", {weights, builder.add_ints(view)})},
                    {{"perm", order}});
}

}  // namespace

bool is_float_tensor(const Builder& builder, ValueId id) {
  return is_gpu_float(builder.dtype(id)) && builder.rank(id) <= kMaxAxes;
}

Ids lower_matmul_or_gemm(Builder& builder, const Node& node) {
  if (!is_any_of(node, {"MatMul", "Gemm"}) || !is_float_tensor(builder, node.output())) return {};
  return {node.is("MatMul") ? lower_matmul(builder, node) : lower_gemm(builder, node)};
}

Ids lower_convolution(Builder& builder, const Node& node, ChannelsLast& layout) {
  if (!is_any_of(node, {"Conv", "ConvTranspose"}) || !is_float_tensor(builder, node.inputs[1])) return {};
  const bool is_transposed = node.is("ConvTranspose");
  const Shape shape = to_shape(builder.shape(node.inputs[1]));
  const IntSpan kernel = spatial_sizes(shape);
  const Window window = is_transposed ? Window::of_transposed_convolution(node.attrs, kernel)
                                      : Window::of_convolution(node.attrs, kernel);
  if (!fits_kernel(window) || element_count(shape) == 0) return {};
  const int64_t groups = node.attrs.get_int("group", 1), taps = element_count(kernel);
  const int64_t channels = is_transposed ? shape[0] : shape[1] * groups,
                columns = is_transposed ? shape[1] * groups : shape[0];
  const ValueId image = layout.enter(builder, node.inputs[0], shape.size()), weights = node.inputs[1];
  const auto convolve = [&](SlidingWindow::Kind kind, const Shape& view, const Ints& order) -> Ids {
    const LayerParams layer{image,
                            rearranged(builder, weights, view, order),
                            {.bias = node.input(2)},
                            WindowParams{kind, window, groups, channels, columns}};
    return {layout.leave(builder, ops::kConv.emit(builder, layer).front())};
  };
  if (is_transposed)
    return convolve(SlidingWindow::Kind::transposed_convolution, {groups, channels / groups, shape[1], taps},
                    {0, 2, 3, 1});
  if (groups == columns && groups == channels)
    return convolve(SlidingWindow::Kind::depthwise, {columns, taps}, {1, 0});
  if (groups > 1 || taps > 1 || !all_are(window.strides, 1) || !all_are(window.pads, 0)) {
    return convolve(SlidingWindow::Kind::convolution, {columns, shape[1], taps}, {0, 2, 1});
  }
  const LayerParams dense{.data = image,
                          .weights = builder.op("Reshape", {weights, builder.add_ints({columns, channels})}),
                          .post_ops = {.bias = node.input(2)},
                          .transposes_weights = true};
  return {layout.leave(builder, ops::kMatMul.emit(builder, dense).front())};
}

Ids lower_pool(Builder& builder, const Node& node, ChannelsLast& layout) {
  if (!is_any_of(node, {"MaxPool", "AveragePool"}) || !is_float_tensor(builder, node.inputs[0]) ||
      builder.reader_count(node.output(1)) > 0 || !fits_kernel(Window::of_pool(node.attrs)))
    return {};
  using Kind = SlidingWindow::Kind;
  const Kind kind = node.is("MaxPool")                         ? Kind::max
                    : node.attrs.get_bool("count_include_pad") ? Kind::mean_with_pads
                                                               : Kind::mean;
  const LayerParams pool{.data = layout.enter(builder, node.inputs[0], builder.rank(node.inputs[0])),
                         .window = WindowParams{kind, Window::of_pool(node.attrs)}};
  return {layout.leave(builder, ops::kPool.emit(builder, pool).front())};
}

/// A convolution of an image with few channels, such as RGB, gets tensor cores only if those are padded.
/// NVIDIA asks for 8 in a 16-bit type, but has kernels for 4 at a stride of 2.
Ids pad_stem(Builder& builder, const Node& node) {
  std::optional<LayerParams> layer = ops::kConv.match(&node);
  if (!layer || layer->window->kind != SlidingWindow::Kind::convolution || layer->window->groups > 1)
    return {};
  WindowParams& window = *layer->window;
  const DType dtype = builder.dtype(layer->data.id);
  const bool takes_four = dtype == DType::float32 || all_are(window.window.strides, 2);
  const int64_t padded = takes_four && window.channels <= kLanes ? kLanes : kVector;
  if ((dtype == DType::float32 && !layer->allows_tf32) || window.channels >= padded) return {};

  // The same pass changes the type and the layout.
  StridedInput image{layer->data};
  const Node* const cast = sole_producer(builder, image.values.id);
  if (cast != nullptr && cast->is("Cast") && is_gpu_float(builder.dtype(cast->inputs[0])))
    image.values = cast->inputs[0];
  read_through_transpose(builder, image, false);
  layer->data = ops::kPadChannels.emit(builder, {image, padded, dtype}).front();
  layer->weights =
      builder.op("Pad", {layer->weights.id, builder.add_ints({0, 0, 0, 0, 0, padded - window.channels})});
  window.channels = padded;
  return ops::kConv.emit_again(builder, node, *layer);
}

}  // namespace planish::cuda
