// Matrix products, windows and attention, with the descriptions that cuBLASLt and cuDNN are given.
#include <algorithm>
#include <cmath>

#include "backends/cuda/steps/chain.hpp"
#include "base/dtype.hpp"
#include "ops/math/matmul.hpp"
#include "ops/nn/window.hpp"
#include "ops/support/permuted.hpp"

namespace planish::cuda {
namespace {

/// Adds and applies to the sums whatever the node asks for and `done` lacks.
void finish(Recipe& recipe, const BindRequest& request, const LibraryOptions& done, Operand sums,
            const Fact& sums_fact) {
  Chain chain;
  const auto append = [&](const Operation& operation, int8_t second) {
    chain.instructions.push_back(
        {operation, {chain.instructions.empty() ? int8_t{0} : kLastResult, second, kNoArgument}});
  };
  if (request.has_input(kBias) && !done.has_bias) append({Function::add}, kBias);
  if (request.has_input(kResidual) && !done.has_residual) append({Function::add}, kResidual);
  const Operation activation = activation_of(request.node.attrs);
  if (activation.function != done.activation || sums.in != Operand::In::output)
    append(activation, kNoArgument);
  if (chain.instructions.empty()) return;
  std::vector<const Fact*> facts(request.inputs.begin(), request.inputs.end());
  std::vector<Operand> inputs = inputs_of(request);
  facts[0] = &sums_fact;
  inputs[0] = sums;
  inputs[kWeights] = {};
  recipe.launches.push_back({chain.over(facts, request.outputs[0]), inputs});
  recipe.kernel += ", map";
}

/// Whether a library's form of the activation gives our answers. cuBLASLt's ReLU turns NaN into 0. cuDNN's
/// clips at the largest float32, and cuBLASLt promises no accuracy for its GELU; narrow types round both
/// away.
bool suits_library(const Operation& activation, const BindRequest& request) {
  if (request.outputs[0].dtype == DType::float32) return false;
  if (request.node.is(ops::kMatMul)) return activation.function == Function::gelu_by_tanh;
  return activation.function == Function::clip && activation.alpha == 0 && activation.beta == INFINITY;
}

/// The library is offered all the epilogue that suits it, and then less and less.
template <class Call>
Recipes with_epilogues(const BindRequest& request, const Recipe& start, Call call,
                       const std::vector<Operand>& inputs) {
  const Operation activation = activation_of(request.node.attrs);
  call.options = {request.outputs[0].dtype, request.has_input(kBias), request.has_input(kResidual),
                  suits_library(activation, request) ? activation.function : Function::copy,
                  request.node.attrs.get_bool("tf32")};
  Recipes recipes;
  for (LibraryOptions& options = call.options;;) {
    Recipe& recipe = recipes.emplace_back(start);
    recipe.launches.push_back({call, inputs});
    finish(recipe, request, options, Operand::output(), request.outputs[0]);
    if (options.activation != Function::copy) {
      options.activation = Function::copy;
    } else if (options.has_bias || options.has_residual) {
      options.has_bias = options.has_residual = false;
    } else {
      return recipes;
    }
  }
}

void infer_epilogue(InferContext& ctx, Dims shape) {
  ctx.require_same_dtype({kData, kWeights, kBias, kResidual});
  if (ctx.has_input(kBias)) unify(ctx.shape(kBias, 1)[0], shape.back(), "the bias and the columns");
  for (size_t axis = 0; ctx.has_input(kResidual) && axis < shape.size(); ++axis) {
    unify(ctx.shape(kResidual, shape.size())[axis], shape[axis], "the residual and the result");
  }
  ctx.set_shape(0, std::move(shape));
}

void infer_product(InferContext& ctx) {
  infer_epilogue(ctx, matmul_shape(ctx.shape(kData), ctx.shape(kWeights)));
}

Recipes describe_product(const BindRequest& request) {
  const Shape result = request.output_shape();
  const DType dtype = request.outputs[0].dtype;
  const int64_t depth = request.input_shape(kData).back(), columns = result.back();
  Recipe recipe{.kernel = "cuBLASLt",
                .flops = 2 * static_cast<double>(element_count(result)) * static_cast<double>(depth)};
  if (depth == 0) {
    finish(recipe, request, {}, recipe.add_table(Tensor::zeros(dtype, {})), Fact::tensor(dtype, Dims()));
    return {recipe};
  }
  // With one matrix of weights, the whole stack is one tall matrix.
  const bool shares_weights = element_count(request.input_shape(kWeights)) == depth * columns;
  const int64_t batch = shares_weights ? 1 : product(result, 0, result.size() - 2);
  const int64_t rows = element_count(result) / columns / batch;
  std::vector<Operand> inputs = inputs_of(request);
  const auto matrix_of = [&](int input, int64_t height, int64_t width) -> LibraryMatMul::Matrix {
    const Shape stored = request.input_shape(input);
    const int64_t count = element_count(stored) / (height * width);
    if (count != 1 && count != batch) {
      Shape full = result;
      std::copy(stored.end() - 2, stored.end(), full.end() - 2);
      inputs[input] = recipe.add_scratch(element_count(full), dtype);
      recipe.launches.push_back({copy_of(dtype, full, broadcast_strides(stored, full), strides_of(full)),
                                 {Operand::input(input)},
                                 inputs[input]});
    }
    return {width, height, count == 1 ? 0 : height * width};
  };
  const LibraryMatMul call{.options = {dtype},
                           .a = matrix_of(kWeights, depth, columns),
                           .b = matrix_of(kData, rows, depth),
                           .d = {columns, rows, rows * columns},
                           .batch = static_cast<int32_t>(batch),
                           .scale = request.node.attrs.get_float("scale", 1)};
  Recipes recipes = with_epilogues(request, recipe, call, inputs);
  recipe.kernel = "direct product";
  recipe.launches.push_back({DirectMatMul{call}, inputs});
  finish(recipe, request, {}, Operand::output(), request.outputs[0]);
  recipes.push_back(std::move(recipe));
  return recipes;
}

SlidingWindow::Kind kind_of(const Attributes& attrs) {
  return static_cast<SlidingWindow::Kind>(attrs.get_int("kind"));
}

Window window_of(const Attributes& attrs) {
  const Ints& kernel = attrs.get_ints("kernel_shape");
  if (kind_of(attrs) < SlidingWindow::Kind::depthwise) return Window::of_pool(attrs);
  return kind_of(attrs) == SlidingWindow::Kind::transposed_convolution
             ? Window::of_transposed_convolution(attrs, kernel)
             : Window::of_convolution(attrs, kernel);
}

void infer_window(InferContext& ctx) {
  const Window window = window_of(ctx.attrs());
  const Dims& image = ctx.shape(kData, window.rank() + 2);
  Dims shape{image.front()};
  for (size_t axis = 0; axis < window.rank(); ++axis)
    shape.push_back(window.output_size(axis, image[axis + 1]));
  const bool is_pool = ctx.node().is(ops::kPool);
  if (!is_pool)
    unify(image.back(), ctx.attrs().get_int("channels"), "the channels of the input and of the weights");
  shape.push_back(is_pool ? image.back() : ctx.attrs().get_int("columns"));
  infer_epilogue(ctx, std::move(shape));
}

SlidingWindow sliding_window_of(const BindRequest& request) {
  const Attributes& attrs = request.node.attrs;
  const Window window = window_of(attrs);
  const Shape image = request.input_shape(kData), result = request.output_shape();
  const size_t rank = window.rank();
  const Ints pads = window.resolved_pads(IntSpan(image).subspan(1, rank));
  SlidingWindow sliding{.kind = kind_of(attrs),
                        .dtype = request.outputs[0].dtype,
                        .batch = static_cast<uint32_t>(image.front()),
                        .channels = static_cast<uint32_t>(image.back()),
                        .output_channels = static_cast<uint32_t>(result.back()),
                        .groups = static_cast<uint32_t>(attrs.get_int("group", 1)),
                        .activation = activation_of(attrs)};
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

/// A convolution along one axis is one of a single line along two.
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
  const SlidingWindow sliding = sliding_window_of(request);
  const std::vector<Operand> inputs = inputs_of(request);
  if (request.node.is(ops::kPool)) return {{"pool", {{sliding, inputs}}}};
  const Shape image = request.input_shape(kData);
  const int64_t pixels = sliding.kind == SlidingWindow::Kind::transposed_convolution
                             ? element_count(image) / sliding.channels
                             : element_count(request.output_shape()) / sliding.output_channels;
  const double flops =
      2 * static_cast<double>(pixels) * static_cast<double>(element_count(request.input_shape(kWeights)));
  Recipes recipes;
  if (sliding.kind == SlidingWindow::Kind::convolution && element_count(image) > 0) {
    recipes = with_epilogues(request, {.kernel = "cuDNN", .flops = flops},
                             convolution_of(sliding, std::ssize(image) - 2), inputs);
  }
  recipes.push_back({sliding.kind == SlidingWindow::Kind::depthwise ? "depthwise" : "direct convolution",
                     {{sliding, inputs}},
                     flops});
  return recipes;
}

const Ints& permutation_of(const Attributes& attrs, int input) {
  return attrs.get_ints(text("perm{}", input));
}

/// Before `perm`.
Dims attended_shape(const InferContext& ctx) {
  const auto shape_of = [&](int input) {
    return permuted(ctx.shape(input), permutation_of(ctx.attrs(), input));
  };
  Dims scores = matmul_shape(shape_of(Attention::kQueries), shape_of(Attention::kKeys));
  if (ctx.has_input(Attention::kMask)) scores = broadcast(scores, ctx.shape(Attention::kMask));
  return matmul_shape(scores, shape_of(Attention::kValues));
}

void infer_attention(InferContext& ctx) {
  ctx.require_same_dtype({Attention::kQueries, Attention::kKeys, Attention::kValues});
  ctx.set_shape(0, permuted(attended_shape(ctx), ctx.attrs().get_ints("perm")));
}

Recipes describe_attention(const BindRequest& request) {
  const Attributes& attrs = request.node.attrs;
  const Shape result = to_shape(attended_shape(request.facts()));
  const size_t batch_rank = result.size() - 2;
  const int64_t queries = result[batch_rank];
  const int64_t depth =
      permuted(request.input_shape(Attention::kQueries), permutation_of(attrs, Attention::kQueries)).back();
  const int64_t keys =
      permuted(request.input_shape(Attention::kValues), permutation_of(attrs, Attention::kValues)).end()[-2];
  require(std::max(depth, result.back()) <= Attention::kMaxDepth, "the heads are too deep");

  std::vector<Ints> strides(Attention::kResult + 1, Ints(result.size()));
  for (int input = 0; input < Attention::kResult && request.has_input(input); ++input) {
    const Shape stored = request.input_shape(input);
    const Ints own = permuted(broadcast_strides(stored, stored), permutation_of(attrs, input));
    std::ranges::copy_backward(own, strides[input].end());
  }
  std::swap(strides[Attention::kKeys][batch_rank], strides[Attention::kKeys].back());
  const Ints written = strides_of(request.output_shape());
  const Ints& order = attrs.get_ints("perm");
  for (size_t axis = 0; axis < written.size(); ++axis)
    strides[Attention::kResult][order.empty() ? axis : order[axis]] = written[axis];

  const bool has_mask = request.has_input(Attention::kMask);
  Attention attention{.grid = grid_of(IntSpan(result).first(batch_rank), strides),
                      .dtype = request.outputs[0].dtype,
                      .mask_type = has_mask ? request.inputs[Attention::kMask]->dtype : DType::float32,
                      .scale = attrs.get_float("scale"),
                      .zeroes_nan = attrs.get_bool("zeroes_nan")};
  const int64_t sizes[][2]{{queries, depth},
                           {keys, depth},
                           {keys, result.back()},
                           {has_mask ? queries : 0, keys},
                           {queries, result.back()}};
  for (size_t i = 0; i < strides.size(); ++i) {
    attention.matrices[i] = {static_cast<int32_t>(sizes[i][0]), static_cast<int32_t>(sizes[i][1]),
                             static_cast<int32_t>(strides[i][batch_rank]),
                             static_cast<int32_t>(strides[i].back()),
                             strides[i].back() == 1 && sizes[i][1] % kLanes == 0};
  }
  const double scores = static_cast<double>(attention.grid.count) * static_cast<double>(queries * keys);
  return {{"attention",
           {{attention, inputs_of(request)}},
           2 * scores * static_cast<double>(depth + result.back())}};
}

}  // namespace

StepKinds product_steps() {
  return {{ops::kMatMul, describe_product, false, infer_product},
          {ops::kConv, describe_window, false, infer_window},
          {ops::kPool, describe_window, false, infer_window},
          {ops::kAttention, describe_attention, false, infer_attention}};
}

}  // namespace planish::cuda
