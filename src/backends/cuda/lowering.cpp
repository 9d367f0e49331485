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
  Ids fused = node.is("MatMul") && is_float_tensor(builder, node.output())
                  ? fuse_attention_as(ops::kAttention, builder, node)
                  : Ids();
  if (fused.empty()) return {};
  const Dim depth =
      max(builder.shape(builder.producer(fused[0])->inputs[0]).back(), builder.shape(fused[0]).back());
  return depth.value() <= Attention::kMaxDepth ? fused : Ids();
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
  const ValueId product = builder.op(ops::kMatMul, inputs);
  return added_axes.empty() ? product : builder.op("Squeeze", {product, builder.add_ints(added_axes)});
}

/// Only narrow floats keep their Gemm this long, since scaling its rounded product could overflow.
ValueId lower_gemm(Builder& builder, const Node& node) {
  Ids inputs{node.inputs[0], node.inputs[1]};
  if (node.attrs.get_bool("transA")) inputs[0] = matrix_transposed(builder, inputs[0]);
  if (node.attrs.get_bool("transB")) inputs[1] = matrix_transposed(builder, inputs[1]);
  const ValueId product = builder.op(ops::kMatMul, inputs, {{"scale", node.attrs.get_float("alpha", 1)}});
  const float beta = node.input(2) != kNoValue ? node.attrs.get_float("beta", 1) : 0;
  if (beta == 0) return product;
  if (beta == 1) return builder.op("Add", {product, node.inputs[2]});
  const ValueId addend = scaled_by(builder, widened(builder, node.inputs[2]), beta);
  return cast_to(builder, builder.op("Add", {widened(builder, product), addend}), builder.dtype(product));
}

Ids lower_product(Builder& builder, const Node& node) {
  if (!is_any_of(node, {"MatMul", "Gemm"}) || !is_float_tensor(builder, node.output())) return {};
  return {node.is("MatMul") ? lower_matmul(builder, node) : lower_gemm(builder, node)};
}

/// The common passes leave those of narrow floats, and those whose parameters are inputs. In float32, as one
/// chain, it rounds only at its end.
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
    Attributes attrs = window_settings(node.attrs);
    for (const Attribute& added : Attributes{
             {"kernel_shape", window.kernel}, {"channels", channels}, {"columns", columns}, {"kind", kind}})
      attrs.set(added);
    return {layout.leave(
        builder,
        builder.op(ops::kConv, {image, rearranged(builder, weights, view, order), node.input(2)}, attrs))};
  };
  if (is_transposed)
    return convolve(SlidingWindow::Kind::transposed_convolution, {groups, channels / groups, shape[1], taps},
                    {0, 2, 3, 1});
  if (groups == columns && groups == channels)
    return convolve(SlidingWindow::Kind::depthwise, {columns, taps}, {1, 0});
  if (groups > 1 || taps > 1 || !all_are(window.strides, 1) || !all_are(window.pads, 0)) {
    return convolve(SlidingWindow::Kind::convolution, {columns, shape[1], taps}, {0, 2, 1});
  }
  return {layout.leave(
      builder, builder.op(ops::kMatMul, {image, rearranged(builder, weights, {columns, channels}, {1, 0}),
                                         node.input(2)}))};
}

Ids lower_pool(Builder& builder, const Node& node, ChannelsLast& layout) {
  if (!is_any_of(node, {"MaxPool", "AveragePool"}) || !is_float_tensor(builder, node.inputs[0]) ||
      builder.reader_count(node.output(1)) > 0 || !fits_kernel(Window::of_pool(node.attrs)))
    return {};
  using Kind = SlidingWindow::Kind;
  Attributes attrs = window_settings(node.attrs);
  attrs.set({"kind", node.is("MaxPool")                    ? Kind::max
                     : attrs.get_bool("count_include_pad") ? Kind::mean_with_pads
                                                           : Kind::mean});
  const ValueId image = layout.enter(builder, node.inputs[0], builder.rank(node.inputs[0]));
  return {layout.leave(builder, builder.op(ops::kPool, {image}, attrs))};
}

/// Attention reads and writes through any strides.
Ids absorb_transposes(Builder& builder, const Node& node) {
  if (node.is("Transpose")) {
    const Node* const earlier = sole_producer(builder, node.inputs[0]);
    if (earlier == nullptr || !earlier->is(ops::kAttention) || earlier->attrs.has("perm")) return {};
    Node attention = *earlier;
    attention.attrs.set({"perm", permutation_of(builder, node)});
    return builder.copy(attention, attention.inputs);
  }
  if (!node.is(ops::kAttention)) return {};
  Node attention = node;
  for (int input = 0; input < Attention::kMask; ++input) {
    const Node* const transpose = builder.producer(node.inputs[input]);
    if (transpose == nullptr || !transpose->is("Transpose")) continue;
    attention.attrs.set({text("perm{}", input), permutation_of(builder, *transpose)});
    attention.inputs[input] = transpose->inputs[0];
  }
  return attention.inputs == node.inputs ? Ids() : builder.copy(attention, attention.inputs);
}

/// The product that makes this value for one reader alone, if it has no activation yet.
std::optional<Node> open_product(const Builder& builder, ValueId id) {
  const Node* const node = sole_producer(builder, id);
  if (node == nullptr || !(node->is(ops::kMatMul) || node->is(ops::kConv)) || node->attrs.has("activation"))
    return std::nullopt;
  Node product = *node;
  product.inputs.resize(kResidual + 1, kNoValue);
  return product;
}

Ids fuse_addend(Builder& builder, ValueId sums, ValueId addend) {
  std::optional<Node> product = open_product(builder, sums);
  if (!product) return {};
  const Dims &whole = builder.shape(sums), &shape = builder.shape(addend);
  const bool is_row = !shape.empty() && shape.size() <= whole.size() && shape.back() == whole.back() &&
                      planish::product(shape, 0, shape.size() - 1) == 1;
  if (is_row && product->inputs[kBias] == kNoValue) {
    product->inputs[kBias] = builder.op("Reshape", {addend, builder.add_ints({-1})});
  } else if (shape == whole && product->inputs[kResidual] == kNoValue) {
    product->inputs[kResidual] = addend;
  } else {
    return {};
  }
  return builder.copy(*product, product->inputs);
}

/// Whether a result that has not been rounded to its type may stand in for one that has.
bool forgives_precision(const Builder& builder, const Node& reader) {
  return is_gpu_float(builder.dtype(reader.output())) && !reader.def->has(trait::discontinuous);
}

Ids fuse_epilogue(Builder& builder, const Node& node) {
  if (node.is("Add")) {
    const Ids fused = fuse_addend(builder, node.inputs[0], node.inputs[1]);
    return fused.empty() ? fuse_addend(builder, node.inputs[1], node.inputs[0]) : fused;
  }
  std::optional<Node> product = open_product(builder, node.input(0));
  const std::optional<Chain> chain = product ? Chain::of(InputFacts(builder, node)) : std::nullopt;
  if (!chain || node.is("Cast") || !forgives_precision(builder, node) ||
      chain->instructions[0].arguments[1] != kNoArgument)
    return {};
  product->attrs.set(activation_attribute(chain->instructions[0].operation));
  return builder.copy(*product, product->inputs);
}

/// Joins the instructions of several nodes, over the values that any of them reads.
class ChainJoiner {
 public:
  explicit ChainJoiner(const Builder& builder) : builder_(builder) {}

  /// `last_result` is the value that the instructions so far give.
  void append(const Node& node, const Chain& more, ValueId last_result) {
    for (Instruction instruction : more.instructions) {
      for (int8_t& argument : instruction.arguments) {
        if (argument >= 0)
          argument = node.inputs[argument] == last_result ? kLastResult : index_of(node.inputs[argument]);
      }
      chain.instructions.push_back(instruction);
    }
  }

  Chain chain;
  Ids inputs;
  bool skips_casts = false;

 private:
  /// A chain widens whatever it loads, so it reads past a Cast that only does that.
  int8_t index_of(ValueId id) {
    const Node* const cast = builder_.producer(id);
    if (cast != nullptr && cast->is("Cast") && builder_.dtype(id) == DType::float32 &&
        is_gpu_float(builder_.dtype(cast->inputs[0]))) {
      id = cast->inputs[0];
      skips_casts = true;
    }
    if (std::ranges::count(inputs, id) == 0) inputs.push_back(id);
    return static_cast<int8_t>(std::ranges::find(inputs, id) - inputs.begin());
  }

  const Builder& builder_;
};

/// Arithmetic on sizes must keep its reference kernels, which the binder runs.
std::optional<Chain> fusable_chain(const Builder& builder, const Node& node) {
  std::optional<Chain> chain = Chain::of(InputFacts(builder, node));
  if (!chain || chain->is_integral || builder.rank(node.output()) > kMaxAxes) return std::nullopt;
  const Dim count = product(builder.shape(node.output()));
  return count.is_constant() && count.value() <= kMaxSymbolicElements ? std::nullopt : chain;
}

Ids fuse_elementwise(Builder& builder, const Node& node) {
  const std::optional<Chain> last = fusable_chain(builder, node);
  if (!last) return {};
  const auto emit = [&](const ChainJoiner& joined) -> Ids {
    return {builder.op(ops::kMap, joined.inputs, joined.chain.attributes(builder.dtype(node.output())))};
  };
  for (const ValueId id : node.inputs) {
    const Node* const before = sole_producer(builder, id);
    const std::optional<Chain> first = before != nullptr ? fusable_chain(builder, *before) : std::nullopt;
    if (!first) continue;
    const DType between = builder.dtype(id);
    const bool ends_in_cast = first->instructions.back().operation.function == Function::copy;
    if (between != DType::float32 &&
        (ends_in_cast || (between != DType::boolean && !forgives_precision(builder, node))))
      continue;
    ChainJoiner joined(builder);
    joined.append(*before, *first, kNoValue);
    joined.append(node, *last, id);
    if (joined.inputs.size() <= kMaxInputs && joined.chain.instructions.size() <= kMaxInstructions)
      return emit(joined);
  }
  ChainJoiner alone(builder);
  alone.append(node, *last, kNoValue);
  return alone.skips_casts ? emit(alone) : Ids();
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
  apply(kProducts, lower_product);
  rewrite(graph, spell_out_batch_norm);
  ChannelsLast layout;
  rewrite(graph, [&](Builder& builder, const Node& node) {
    Ids results = is_on(kConvolution) ? lower_convolution(builder, node, layout) : Ids();
    if (results.empty() && is_on(kPooling)) results = lower_pool(builder, node, layout);
    return results.empty() && is_on(kChannelsLast) ? layout.carry(builder, node) : results;
  });
  apply_precision(graph, options.precision);
  apply(kAttention, absorb_transposes);
  apply(kEpilogues, fuse_epilogue);
  apply(kElementwise, fuse_elementwise);
  edit_subgraphs(graph, [&](Graph& subgraph) { lower_graph(subgraph, options); });
}

}  // namespace planish::cuda
