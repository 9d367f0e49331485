// The rewrites that turn standard operators into the backend's own.
#include "backends/cuda/lowering.hpp"

#include <algorithm>

#include "backends/cuda/steps/chain.hpp"
#include "ops/nn/window.hpp"
#include "ops/support/input_facts.hpp"
#include "ops/support/permuted.hpp"
#include "ops/support/spelling.hpp"
#include "passes/analysis/queries.hpp"
#include "passes/fusion/attention.hpp"
#include "passes/fusion/channels_last.hpp"

namespace planish::cuda {
namespace {

// Keeps a window's arithmetic in 32 bits, and a thread's work bounded.
constexpr int64_t kWidestWindow = 1 << 16;

bool is_float_tensor(const Builder& builder, ValueId id) {
  return is_gpu_float(builder.dtype(id)) && builder.rank(id) <= kMaxAxes;
}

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

Ids fuse_attention(Builder& builder, const Node& node) {
  const std::optional<AttentionParams> params = node.is("MatMul") && is_float_tensor(builder, node.output())
                                                    ? match_attention(builder, node)
                                                    : std::nullopt;
  if (!params) return {};
  const Dim depth = max(builder.shape(params->queries.values.id).back(), builder.shape(node.output()).back());
  return depth.value() <= Attention::kMaxDepth ? ops::kAttention.emit(builder, *params) : Ids();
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
  const ValueId product = ops::kMatMul.emit(builder, {inputs[kData], inputs[kWeights]}).front();
  return added_axes.empty() ? product : builder.op("Squeeze", {product, builder.add_ints(added_axes)});
}

/// A Gemm gets this far only in 16-bit floats, where scaling the rounded result of a MatMul could overflow.
ValueId lower_gemm(Builder& builder, const Node& node) {
  Ids inputs{node.inputs[0], node.inputs[1]};
  if (node.attrs.get_bool("transA")) inputs[0] = matrix_transposed(builder, inputs[0]);
  if (node.attrs.get_bool("transB")) inputs[1] = matrix_transposed(builder, inputs[1]);
  const ValueId product =
      ops::kMatMul
          .emit(builder, {.data = inputs[0], .weights = inputs[1], .scale = node.attrs.get_float("alpha", 1)})
          .front();
  const float beta = node.input(2) != kNoValue ? node.attrs.get_float("beta", 1) : 0;
  if (beta == 0) return product;
  if (beta == 1) return builder.op("Add", {product, node.inputs[2]});
  const ValueId addend = scaled_by(builder, widened(builder, node.inputs[2]), beta);
  return cast_to(builder, builder.op("Add", {widened(builder, product), addend}), builder.dtype(product));
}

Ids lower_matmul_or_gemm(Builder& builder, const Node& node) {
  if (!is_any_of(node, {"MatMul", "Gemm"}) || !is_float_tensor(builder, node.output())) return {};
  return {node.is("MatMul") ? lower_matmul(builder, node) : lower_gemm(builder, node)};
}

/// The shared passes leave a BatchNormalization alone if it is in 16-bit floats or its parameters are inputs.
/// Spelt out in float32 it becomes one chain, which rounds only at its end.
Ids spell_out_batch_norm(Builder& builder, const Node& node) {
  const auto is_float = [&](ValueId id) { return is_float_tensor(builder, id); };
  if (!node.is("BatchNormalization") || node.attrs.get_bool("training_mode") ||
      !std::ranges::all_of(node.inputs, is_float))
    return {};
  const ValueId x = node.inputs[0];
  const int64_t spatial_rank = std::ssize(builder.shape(x)) - 2;
  Ids parameters(node.inputs.begin() + 1, node.inputs.end());
  for (ValueId& id : parameters) {
    if (spatial_rank < 0 || builder.rank(id) != 1) return {};
    id = with_trailing_units(builder, widened(builder, id), spatial_rank);
  }
  const ValueId scale = parameters[0], bias = parameters[1], mean = parameters[2], variance = parameters[3];
  const ValueId epsilon = builder.add_scalar(node.attrs.get_float("epsilon", 1e-5F), DType::float32);
  const ValueId deviation = builder.op("Sqrt", {builder.op("Add", {variance, epsilon})});
  const ValueId standard = builder.op("Div", {builder.op("Sub", {widened(builder, x), mean}), deviation});
  return {
      cast_to(builder, builder.op("Add", {builder.op("Mul", {standard, scale}), bias}), builder.dtype(x))};
}

/// Constant weights are rearranged once, as the builder folds these nodes.
ValueId rearranged(Builder& builder, ValueId weights, const Shape& view, const Ints& order) {
  return builder.op("Transpose", {builder.op("Reshape", {weights, builder.add_ints(view)})},
                    {{"perm", order}});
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
  const LayerParams dense{
      image, rearranged(builder, weights, {columns, channels}, {1, 0}), {.bias = node.input(2)}};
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

constexpr std::string_view kAttention = "cuda-attention", kProducts = "cuda-products",
                           kConvolution = "cuda-convolution", kPooling = "cuda-pooling",
                           kChannelsLast = "cuda-channels-last", kEpilogues = "cuda-epilogues",
                           kElementwise = "cuda-elementwise";

}  // namespace

std::vector<std::string> lowering_switches() {
  const auto names = {kAttention, kProducts, kConvolution, kPooling, kChannelsLast, kEpilogues, kElementwise};
  return {names.begin(), names.end()};
}

void lower_graph(Graph& graph, const LowerOptions& options) {
  const auto is_on = [&](std::string_view name) { return std::ranges::count(options.disabled, name) == 0; };
  const auto apply = [&](std::string_view name, Ids (*rule)(Builder&, const Node&)) {
    if (is_on(name)) rewrite(graph, rule);
  };
  apply(kAttention, fuse_attention);
  apply(kProducts, lower_matmul_or_gemm);
  rewrite(graph, spell_out_batch_norm);
  ChannelsLast layout;
  rewrite(graph, [&](Builder& builder, const Node& node) {
    Ids results = is_on(kConvolution) ? lower_convolution(builder, node, layout) : Ids();
    if (results.empty() && is_on(kPooling)) results = lower_pool(builder, node, layout);
    return results.empty() && is_on(kChannelsLast) ? layout.carry(builder, node) : results;
  });
  apply_precision(graph, options.precision);
  apply(kAttention, [](Builder& builder, const Node& node) {
    return absorb_transposes(builder, node, ops::kAttention, false);
  });
  apply(kEpilogues, fuse_epilogue);
  apply(kElementwise, fuse_chain);
  apply(kElementwise, read_past_casts);
  edit_subgraphs(graph, [&](Graph& subgraph) { lower_graph(subgraph, options); });
}

}  // namespace planish::cuda
