// Convolution and its transpose, as GEMMs over tiles of window positions.
#include "ops/nn/convolution.hpp"

#include <algorithm>

#include "base/cancellation.hpp"
#include "base/convert.hpp"
#include "ops/families.hpp"
#include "ops/math/matmul.hpp"
#include "ops/nn/window.hpp"
#include "ops/support/axis_maps.hpp"
#include "ops/support/elementwise.hpp"

namespace planish {
namespace {

// Positions in a tile: few enough that the columns of a deep layer stay in cache.
constexpr int64_t kTile = 64;

/// Takes the kernel from the attributes if the weights' shape is not yet known.
Ints kernel_of(const Attributes& attrs, const Dims& weights) {
  const Dims kernel(weights.begin() + 2, weights.end());
  if (is_concrete(kernel) || attrs.get_ints("kernel_shape").size() != kernel.size()) return to_shape(kernel);
  return attrs.get_ints("kernel_shape");
}

void infer_shape(InferContext& ctx, size_t weights_input, size_t bias_input, bool is_transposed) {
  const int64_t groups = ctx.attrs().get_int("group", 1);
  require(groups > 0, "group must be positive, but is {}", groups);
  const size_t rank = ctx.rank(ctx.fact(0).shape ? 0 : weights_input);
  const Dims x = ctx.fact(0).shape.value_or(Dims(rank));
  const Dims weights = ctx.fact(weights_input).shape.value_or(Dims(rank));
  require(rank >= 3 && weights.size() == rank,
          "the input and the weights must have the same rank, of at least 3, but their shapes are {} and {}",
          x, weights);
  const Dim takes = is_transposed ? weights[0] : weights[1] * groups;
  require(!differ(x[1], takes), "the input has {} channels, but weights of shape {} with group={} take {}",
          x[1], weights, groups, takes);
  require(!weights[0].is_constant() || weights[0].value() % groups == 0,
          "weights of shape {} cannot be split into {} groups", weights, groups);

  Dims shape(rank);
  shape[0] = x[0];
  shape[1] = is_transposed ? weights[1] * groups : weights[0];
  ctx.set_shape(0, shape);
  const Ints kernel = kernel_of(ctx.attrs(), weights);
  const Window window = is_transposed ? Window::of_transposed_convolution(ctx.attrs(), kernel)
                                      : Window::of_convolution(ctx.attrs(), kernel);
  for (size_t axis = 2; axis < rank; ++axis) shape[axis] = window.output_size(axis - 2, x[axis]);
  ctx.set_shape(0, shape);
  if (ctx.has_input(bias_input)) {
    unify(ctx.shape(bias_input, 1)[0], shape[1], "the sizes of the bias and of the output channels");
  }
}

template <bool kIsTransposed>
void infer_conv(InferContext& ctx) {
  ctx.require_float(0);
  ctx.require_same_dtype({0, 1, 2});
  infer_shape(ctx, 1, 2, kIsTransposed);
}

void run_conv(KernelContext& ctx) {
  store_with_bias(ctx, wide_convolution(ctx, ctx.input(0), ctx.input(1)), 2);
}

/// Calls `visit(part, first, count, offsets)` for each tile of the grid, in each group of each image.
void for_each_tile(const Window& window, IntSpan pads, IntSpan image, IntSpan grid, int64_t parts,
                   FunctionRef<void(int64_t, int64_t, int64_t, const Ints&)> visit) {
  const int64_t positions = element_count(grid);
  Ints offsets;
  for (int64_t first = 0; first < positions; first += kTile) {
    const int64_t count = std::min(kTile, positions - first);
    locate_taps(window, pads, image, grid, first, count, offsets);
    for (int64_t part = 0; part < parts; ++part) {
      check_cancelled();
      visit(part, first, count, offsets);
    }
  }
}

void run_conv_transpose(KernelContext& ctx) {
  Tensor sums = Tensor::zeros(DType::float64, ctx.output(0).shape());
  if (sums.size() == 0 || ctx.input(0).size() == 0) return store_with_bias(ctx, sums, 2);
  const Tensor x = converted(ctx.input(0), DType::float64);
  const Window window = Window::of_transposed_convolution(ctx.attrs(), spatial_sizes(ctx.input(1).shape()));
  const int64_t groups = ctx.attrs().get_int("group", 1);
  const int64_t inputs = x.dim(1) / groups;
  const int64_t outputs = sums.dim(1) / groups;
  const int64_t rows = outputs * element_count(window.kernel);
  const Tensor weights =
      transposed(converted(ctx.input(1), DType::float64).reshaped({groups, inputs, rows}), Ints{0, 2, 1});
  const IntSpan grid = spatial_sizes(x.shape());
  const IntSpan image = spatial_sizes(sums.shape());
  const Rows<const double> sources{x.data<double>(), element_count(grid)};
  const Rows<double> planes{sums.data<double>(), element_count(image)};

  std::vector<double> columns;
  const auto scatter = [&](int64_t part, int64_t first, int64_t count, const Ints& offsets) {
    columns.assign(static_cast<size_t>(rows * count), 0);
    multiply_add<double>(rows, count, inputs,
                         {weights.data<double>() + part % groups * rows * inputs, inputs},
                         {sources[part * inputs] + first, sources.stride}, {columns.data(), count});
    const double* term = columns.data();
    for (int64_t channel = part * outputs; channel < (part + 1) * outputs; ++channel) {
      for (const int64_t offset : offsets) {
        if (offset >= 0) planes[channel][offset] += *term;
        ++term;
      }
    }
  };
  for_each_tile(window, window.resolved_pads(grid), image, grid, x.dim(0) * groups, scatter);
  store_with_bias(ctx, sums, 2);
}

}  // namespace

void infer_convolution_shape(InferContext& ctx, size_t weights_input, size_t bias_input) {
  infer_shape(ctx, weights_input, bias_input, false);
}

Tensor wide_convolution(KernelContext& ctx, const Tensor& x, const Tensor& weights) {
  const Window window = Window::of_convolution(ctx.attrs(), spatial_sizes(weights.shape()));
  const IntSpan image = spatial_sizes(x.shape());
  const Shape grid = window.output_sizes(image);
  Shape shape = grid;
  shape.insert(shape.begin(), {x.dim(0), weights.dim(0)});
  Tensor sums = Tensor::zeros(DType::float64, shape);
  if (sums.size() == 0 || weights.size() == 0) return sums;

  const Tensor wide_x = converted(x, DType::float64);
  const Tensor wide_weights = converted(weights, DType::float64);
  const int64_t groups = ctx.attrs().get_int("group", 1);
  const int64_t inputs = weights.dim(1);
  const int64_t outputs = weights.dim(0) / groups;
  const Rows<const double> planes{wide_x.data<double>(), element_count(image)};
  const Rows<const double> filters{wide_weights.data<double>(), weights.size() / weights.dim(0)};
  const Rows<double> results{sums.data<double>(), element_count(grid)};

  Tensor columns(DType::float64, {filters.stride, std::min(kTile, results.stride)});
  const auto gather = [&](int64_t part, int64_t first, int64_t count, const Ints& offsets) {
    auto* term = columns.data<double>();
    for (int64_t channel = part * inputs; channel < (part + 1) * inputs; ++channel) {
      for (const int64_t offset : offsets) *term++ = offset >= 0 ? planes[channel][offset] : 0;
    }
    multiply_add<double>(outputs, count, filters.stride, {filters[part % groups * outputs], filters.stride},
                         {columns.data<double>(), count}, {results[part * outputs] + first, results.stride});
  };
  for_each_tile(window, window.resolved_pads(image), image, grid, x.dim(0) * groups, gather);
  return sums;
}

Tensor along_channels(const Tensor& vector, size_t rank) {
  Shape shape(std::max<size_t>(rank, 2) - 1, 1);
  shape[0] = vector.size();
  return vector.reshaped(shape);
}

void store_with_bias(KernelContext& ctx, const Tensor& sums, size_t bias_input) {
  if (!ctx.has_input(bias_input)) return ctx.set_output(0, sums);
  map_elements<double>(
      ctx.output(0), [](double sum, double bias) { return sum + bias; }, sums,
      along_channels(ctx.input(bias_input), sums.rank()));
}

OpList convolution_operators() {
  return {
      {.name = "Conv",
       .inputs = {2, 3},
       .attributes = "auto_pad dilations group kernel_shape pads strides",
       .infer = infer_conv<false>,
       .run = run_conv,
       .traits = trait::inexact,
       .map_axis = keeps_batch_axis},
      {.name = "ConvTranspose",
       .inputs = {2, 3},
       .attributes = "auto_pad dilations group kernel_shape output_padding output_shape pads strides",
       .infer = infer_conv<true>,
       .run = run_conv_transpose,
       .traits = trait::inexact,
       .map_axis = keeps_batch_axis},
  };
}

}  // namespace planish
