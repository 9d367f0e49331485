// MatMul, convolution, pooling and attention, with the descriptions that cuBLASLt and cuDNN are given.
#include <algorithm>
#include <cmath>

#include "backends/cuda/steps/chain.hpp"
#include "base/dtype.hpp"
#include "ops/math/matmul.hpp"
#include "ops/nn/window.hpp"
#include "ops/support/permuted.hpp"
#include "passes/analysis/queries.hpp"

namespace planish::cuda {
namespace {

/// In the order `kData` to `kResidual`.
std::vector<Operand> operands_of(const LayerParams& layer) {
  return {Operand::input(layer.data), Operand::input(layer.weights), Operand::input(layer.post_ops.bias),
          Operand::input(layer.post_ops.residual)};
}

/// Adds a launch for the post-operations that `done` lacks.
void finish(Recipe& recipe, const BindRequest& request, const PostOps& post_ops, const LibraryOptions& done,
            Operand sums, const Fact& sums_fact) {
  std::vector<Operand> inputs{sums};
  std::vector<const Fact*> facts{&sums_fact};
  for (const auto& [addend, is_done] :
       {std::pair{post_ops.bias, done.has_bias}, std::pair{post_ops.residual, done.has_residual}}) {
    if (!addend || is_done) continue;
    inputs.push_back(Operand::input(addend));
    facts.push_back(request.inputs[addend.index]);
  }
  Program program{std::vector<InputRef>(inputs.size())};
  int result = 0;
  const auto append = [&](const Operation& operation, int second) {
    program.instructions.push_back({operation, {result, second, Program::kUnused}});
    result = static_cast<int>(inputs.size() + program.instructions.size() - 1);
  };
  for (int addend = 1; addend < std::ssize(inputs); ++addend) append({"Add"_fn}, addend);
  if (post_ops.activation.function != done.activation || sums.in != Operand::In::output)
    append(post_ops.activation, Program::kUnused);
  if (program.instructions.empty()) return;
  recipe.launches.push_back({Chain{program}.over(facts, request.outputs[0]), inputs});
  recipe.kernel += ", map";
}

/// Whether a library's form of the activation gives our answers. cuBLASLt's ReLU turns NaN into 0. cuDNN's
/// clips at the largest float32, and cuBLASLt promises no accuracy for its GELU; 16-bit types round both
/// away.
bool suits_library(const Operation& activation, const BindRequest& request) {
  if (request.outputs[0].dtype == DType::float32) return false;
  if (request.node.is(ops::kMatMul)) return activation.function == "GeluTanh"_fn;
  return activation.function == "Clip"_fn && activation.alpha == 0 && activation.beta == INFINITY;
}

/// Recipes that ask the library for all the post-operations that suit it, and then for fewer and fewer.
template <class Call>
Recipes with_epilogues(const BindRequest& request, const LayerParams& layer, const Recipe& start, Call call,
                       const std::vector<Operand>& inputs) {
  const auto& [bias, residual, activation] = layer.post_ops;
  call.options = {request.outputs[0].dtype, static_cast<bool>(bias), static_cast<bool>(residual),
                  suits_library(activation, request) ? activation.function : "Identity"_fn,
                  layer.allows_tf32};
  Recipes recipes;
  for (LibraryOptions& options = call.options;;) {
    Recipe& recipe = recipes.emplace_back(start);
    recipe.launches.push_back({call, inputs});
    finish(recipe, request, layer.post_ops, options, Operand::output(), request.outputs[0]);
    if (options.activation != "Identity"_fn) {
      options.activation = "Identity"_fn;
    } else if (options.has_bias || options.has_residual) {
      options.has_bias = options.has_residual = false;
    } else {
      return recipes;
    }
  }
}

void set_layer_shape(InferContext& ctx, const LayerParams& layer, Dims shape) {
  const PostOps& post_ops = layer.post_ops;
  ctx.require_same_dtype(
      {layer.data.index, layer.weights.index, post_ops.bias.index, post_ops.residual.index});
  if (post_ops.bias) unify(ctx.shape(post_ops.bias, 1)[0], shape.back(), "the bias and the columns");
  set_result_shape(ctx, post_ops, std::move(shape));
}

void infer_matmul(InferContext& ctx) {
  const LayerParams layer = ops::kMatMul.params(ctx.node());
  set_layer_shape(ctx, layer, matmul_shape(ctx.shape(layer.data), ctx.shape(layer.weights)));
}

Recipes describe_matmul(const BindRequest& request) {
  const LayerParams layer = ops::kMatMul.params(request.node);
  const Shape result = request.output_shape();
  const DType dtype = request.outputs[0].dtype;
  const int64_t depth = request.input_shape(layer.data).back(), columns = result.back();
  Recipe recipe{.kernel = "cuBLASLt",
                .flops = 2 * static_cast<double>(element_count(result)) * static_cast<double>(depth)};
  if (depth == 0) {
    finish(recipe, request, layer.post_ops, {}, recipe.add_table(Tensor::zeros(dtype, {})),
           Fact::tensor(dtype, Dims()));
    return {recipe};
  }
  // With one matrix of weights, the whole stack is one tall matrix.
  const bool shares_weights = element_count(request.input_shape(layer.weights)) == depth * columns;
  const int64_t batch = shares_weights ? 1 : product(result, 0, result.size() - 2);
  const int64_t rows = element_count(result) / columns / batch;
  std::vector<Operand> inputs = operands_of(layer);
  const auto matrix_of = [&](InputRef input, Operand& operand, int64_t height,
                             int64_t width) -> LibraryMatMul::Matrix {
    const Shape stored = request.input_shape(input);
    const int64_t count = element_count(stored) / (height * width);
    if (count != 1 && count != batch) {
      Shape full = result;
      std::copy(stored.end() - 2, stored.end(), full.end() - 2);
      operand = recipe.add_scratch(element_count(full), dtype);
      recipe.launches.push_back({copy_of(dtype, full, broadcast_strides(stored, full), strides_of(full)),
                                 {Operand::input(input)},
                                 operand});
    }
    return {width, height, count == 1 ? 0 : height * width};
  };
  const LibraryMatMul call{.options = {dtype},
                           .a = matrix_of(layer.weights, inputs[kWeights], depth, columns),
                           .b = matrix_of(layer.data, inputs[kData], rows, depth),
                           .d = {columns, rows, rows * columns},
                           .batch = static_cast<int32_t>(batch),
                           .scale = layer.scale};
  Recipes recipes = with_epilogues(request, layer, recipe, call, inputs);
  recipe.kernel = "direct product";
  recipe.launches.push_back({DirectMatMul{call}, inputs});
  finish(recipe, request, layer.post_ops, {}, Operand::output(), request.outputs[0]);
  recipes.push_back(std::move(recipe));
  return recipes;
}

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
  sliding.has_lanes = sliding.kind <= SlidingWindow::Kind::depthwise && sliding.channels % kLanes == 0;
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
  LibraryConvolution call{.spatial_rank = std::max<int64_t>(spatial_rank, 2)};
  const std::span axes = std::span(sliding.axes).last(call.spatial_rank);
  const auto channels_last = [&](int64_t count, int64_t channels, int32_t WindowAxis::* size) {
    LibraryConvolution::Layout layout{{count, channels}, {channels, 1}};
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
    recipes = with_epilogues(request, layer, {.kernel = "cuDNN", .flops = flops},
                             convolution_of(sliding, std::ssize(image) - 2), inputs);
  }
  recipes.push_back({sliding.kind == SlidingWindow::Kind::depthwise ? "depthwise" : "direct convolution",
                     {{sliding, inputs}},
                     flops});
  return recipes;
}

Recipes describe_attention(const BindRequest& request) {
  const AttentionParams params = ops::kAttention.params(request.node);
  // In the order `Attention::kQueries` to `kMask`.
  const std::array inputs{params.queries, params.keys, params.values, StridedInput{params.mask}};
  const auto shape_of = [&](const StridedInput& input) {
    return permuted(request.input_shape(input.values), input.permutation);
  };
  const Ints& order = params.result_permutation;
  const Shape result = permuted(request.output_shape(), inverse_permutation(order));
  const size_t batch_rank = result.size() - 2;
  const int64_t queries = result[batch_rank], depth = shape_of(params.queries).back(),
                keys = shape_of(params.values).end()[-2];
  require(std::max(depth, result.back()) <= Attention::kMaxDepth, "the heads are too deep");

  std::vector<Ints> strides(Attention::kResult + 1, Ints(result.size()));
  std::vector<Operand> operands;
  for (size_t i = 0; i < inputs.size() && inputs[i].values; ++i) {
    const Shape stored = request.input_shape(inputs[i].values);
    std::ranges::copy_backward(permuted(broadcast_strides(stored, stored), inputs[i].permutation),
                               strides[i].end());
    operands.push_back(Operand::input(inputs[i].values));
  }
  std::swap(strides[Attention::kKeys][batch_rank], strides[Attention::kKeys].back());
  const Ints written = strides_of(request.output_shape());
  for (size_t axis = 0; axis < written.size(); ++axis)
    strides[Attention::kResult][order.empty() ? axis : order[axis]] = written[axis];

  Attention attention{.grid = grid_of(IntSpan(result).first(batch_rank), strides),
                      .dtype = request.outputs[0].dtype,
                      .mask_type = params.mask ? request.input_type(params.mask) : DType::float32,
                      .scale = params.scale,
                      .zeroes_nan = params.zeroes_nan};
  const int64_t sizes[][2]{{queries, depth},
                           {keys, depth},
                           {keys, result.back()},
                           {params.mask ? queries : 0, keys},
                           {queries, result.back()}};
  for (size_t i = 0; i < strides.size(); ++i) {
    attention.matrices[i] = {static_cast<int32_t>(sizes[i][0]), static_cast<int32_t>(sizes[i][1]),
                             static_cast<int32_t>(strides[i][batch_rank]),
                             static_cast<int32_t>(strides[i].back()),
                             strides[i].back() == 1 && sizes[i][1] % kLanes == 0};
  }
  const double scores = static_cast<double>(attention.grid.count) * static_cast<double>(queries * keys);
  return {{"attention", {{attention, operands}}, 2 * scores * static_cast<double>(depth + result.back())}};
}

}  // namespace

StepKinds layer_steps() {
  return {{ops::kMatMul, describe_matmul, false, infer_matmul},
          {ops::kConv, describe_window, false, infer_window},
          {ops::kPool, describe_window, false, infer_window},
          {ops::kAttention, describe_attention, false, infer_attention}};
}

}  // namespace planish::cuda
