// MatMul, in floats and in int8.
#include "ops/math/matmul.hpp"

#include <algorithm>

#include "backends/cuda/steps/epilogue.hpp"

namespace planish::cuda {
namespace {

void infer_matmul(InferContext& ctx) {
  const LayerParams layer = ops::kMatMul.params(ctx.node());
  Dims weights = ctx.shape(layer.weights);
  require(weights.size() >= 2, "the weights must be matrices");
  if (layer.transposes_weights) std::swap(weights.back(), weights.end()[-2]);
  set_layer_shape(ctx, layer, matmul_shape(ctx.shape(layer.data), weights));
}

/// The same as a 1 by 1 convolution of an image that has a pixel for each row, since cuDNN has more
/// activations.
LibraryConvolution pointwise_convolution(const Gemm& gemm) {
  const auto column_of_pixels = [](int64_t count, int64_t channels, int64_t pixels) {
    return LibraryLayout{{count, channels, pixels, 1}, {pixels * channels, 1, channels, channels}};
  };
  const int64_t depth = gemm.b.rows, rows = gemm.d.columns, columns = gemm.d.rows;
  return {.dtype = gemm.dtype,
          .image = column_of_pixels(1, depth, rows),
          .weights = column_of_pixels(columns, depth, 1),
          .bias = column_of_pixels(1, columns, 1),
          .result = column_of_pixels(1, columns, rows),
          .strides = {1, 1},
          .dilations = {1, 1}};
}

Recipes describe_matmul(const BindRequest& request) {
  const LayerParams layer = ops::kMatMul.params(request.node);
  const Shape result = request.output_shape();
  const DType dtype = request.input_type(layer.data), result_type = request.outputs[0].dtype;
  const int64_t depth = request.input_shape(layer.data).back(), columns = result.back();
  Recipe recipe{.kernel = "direct MatMul",
                .flops = 2 * static_cast<double>(element_count(result)) * static_cast<double>(depth)};
  if (depth == 0) {
    const Fact zero = Fact::tensor(dtype, Dims());
    finish_layer(recipe, request, layer.post_ops, {}, recipe.add_table(Tensor::zeros(dtype, {})), &zero);
    return {recipe};
  }
  // With one matrix of weights, the whole stack is one tall matrix.
  const bool shares_weights = element_count(request.input_shape(layer.weights)) == depth * columns;
  const int64_t batch = shares_weights ? 1 : product(result, 0, result.size() - 2);
  const int64_t rows = element_count(result) / columns / batch;
  std::vector<Operand> inputs = operands_of(layer);
  const auto matrix_of = [&](InputRef input, Operand& operand, int64_t height,
                             int64_t width) -> Gemm::Matrix {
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
  const bool transposes = layer.transposes_weights;
  const Gemm gemm{.a = matrix_of(layer.weights, inputs[kWeights], transposes ? columns : depth,
                                 transposes ? depth : columns),
                  .b = matrix_of(layer.data, inputs[kData], rows, depth),
                  .d = {columns, rows, rows * columns},
                  .transposes_a = transposes,
                  .batch = static_cast<int32_t>(batch),
                  .scale = layer.scale,
                  .dtype = dtype,
                  .result_type = result_type};
  LibraryRecipes library(request, layer, recipe, inputs);
  library.add_activated(LibraryGemm{.gemm = gemm});
  if (transposes && batch == 1 && layer.scale == 1 && dtype == result_type)
    library.add_activated(pointwise_convolution(gemm));
  library.add_unactivated(LibraryGemm{.gemm = gemm});
  recipe.launches.push_back({gemm, inputs});
  finish_layer(recipe, request, layer.post_ops);
  library.recipes.push_back(std::move(recipe));
  return std::move(library.recipes);
}

void infer_integer_matmul(InferContext& ctx) {
  const IntegerMatMulParams layer = ops::kIntegerMatMul.params(ctx.node());
  ctx.set_dtype(0, layer.scale ? DType::float32 : DType::int32);
  set_result_shape(ctx, layer.post_ops,
                   matmul_shape(ctx.shape(layer.data), {ctx.shape(layer.weights, 2)[1], layer.columns}));
}

Recipes describe_integer_matmul(const BindRequest& request) {
  const IntegerMatMulParams layer = ops::kIntegerMatMul.params(request.node);
  const Shape weights = request.input_shape(layer.weights);
  const int64_t pitch = weights[0], depth = weights[1],
                rows = element_count(request.output_shape()) / layer.columns;
  const Gemm gemm{.a = {depth, pitch},
                  .b = {depth, rows},
                  .d = {pitch, rows},
                  .transposes_a = true,
                  .dtype = DType::int8,
                  .result_type = DType::int32};
  const IntegerEpilogue epilogue{
      static_cast<uint32_t>(rows),  static_cast<uint32_t>(layer.columns),
      static_cast<uint32_t>(pitch), layer.data_shift,
      layer.has_weight_zero_points, layer.scale && element_count(request.input_shape(layer.scale)) > 1,
      layer.post_ops.activation};
  const auto recipe_with = [&](const std::string& kernel, const Work& multiplication) {
    Recipe recipe{.kernel = kernel + ", int8 epilogue",
                  .flops = 2 * static_cast<double>(rows * layer.columns) * static_cast<double>(depth)};
    const Operand sums = recipe.add_scratch(rows * pitch, DType::int32);
    recipe.launches = {{multiplication, {Operand::input(layer.data), Operand::input(layer.weights)}, sums},
                       {epilogue,
                        {sums, Operand::input(layer.terms), Operand::input(layer.post_ops.bias),
                         Operand::input(layer.post_ops.residual), Operand::input(layer.zero_point),
                         Operand::input(layer.scale)}}};
    return recipe;
  };
  Recipes recipes;
  // cuBLASLt multiplies int8 only where every column is a multiple of 4 bytes.
  if (depth % 4 == 0) recipes.push_back(recipe_with("cuBLASLt", LibraryGemm{.gemm = gemm}));
  recipes.push_back(recipe_with("direct MatMul", gemm));
  return recipes;
}

}  // namespace

StepKinds matmul_steps() {
  return {{ops::kMatMul, describe_matmul, false, infer_matmul},
          {ops::kIntegerMatMul, describe_integer_matmul, true, infer_integer_matmul}};
}

}  // namespace planish::cuda
