#include "backends/cuda/steps/epilogue.hpp"

#include <cmath>

#include "backends/cuda/steps/chain.hpp"

namespace planish::cuda {

std::vector<Operand> operands_of(const LayerParams& layer) {
  return {Operand::input(layer.data), Operand::input(layer.weights), Operand::input(layer.post_ops.bias),
          Operand::input(layer.post_ops.residual)};
}

void set_layer_shape(InferContext& ctx, const LayerParams& layer, Dims shape) {
  const PostOps& post_ops = layer.post_ops;
  ctx.require_same_dtype({layer.data.index, layer.weights.index});
  const DType dtype = layer.widens ? DType::float32 : ctx.dtype(layer.data.index);
  for (const InputRef addend : {post_ops.bias, post_ops.residual})
    require(!addend || ctx.dtype(addend.index) == dtype, "the bias and the residual must be {}", dtype);
  ctx.set_dtype(0, dtype);
  if (post_ops.bias) unify(ctx.shape(post_ops.bias, 1)[0], shape.back(), "the bias and the columns");
  set_result_shape(ctx, post_ops, std::move(shape));
}

void finish_layer(Recipe& recipe, const BindRequest& request, const PostOps& post_ops,
                  const LibraryOptions& done, Operand sums, const Fact* sums_fact) {
  std::vector<Operand> inputs{sums};
  std::vector<const Fact*> facts{sums_fact != nullptr ? sums_fact : request.outputs.data()};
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
  if (post_ops.activation.function != done.activation.function || sums.in != Operand::In::output)
    append(post_ops.activation, Program::kUnused);
  if (program.instructions.empty()) return;
  recipe.launches.push_back({Chain{program}.over(facts, request.outputs[0]), inputs});
  recipe.kernel += ", map";
}

LibraryRecipes::LibraryRecipes(const BindRequest& request, const LayerParams& layer, Recipe start,
                               std::vector<Operand> inputs)
    : request_(request),
      layer_(layer),
      start_(std::move(start)),
      inputs_(std::move(inputs)),
      options_{static_cast<bool>(layer.post_ops.bias), static_cast<bool>(layer.post_ops.residual),
               layer.post_ops.activation, layer.allows_tf32} {}

void LibraryRecipes::add(LibraryCall call, const LibraryOptions& options) {
  const bool is_activated = options.activation.function != "Identity"_fn;
  const int64_t columns = request_.output_shape().back();
  // An activation is tested through the bias, with NaN in one column and infinity in another.
  if (is_activated && columns < 2) return;
  Recipe& recipe = recipes.emplace_back(start_);
  std::vector<Operand> inputs = inputs_;
  if (is_activated && !options.has_bias)
    inputs[kBias] = recipe.add_table(Tensor::zeros(request_.outputs[0].dtype, {columns}));
  auto* const gemm = std::get_if<LibraryGemm>(&call);
  LibraryOptions& asked = gemm != nullptr ? gemm->options : std::get<LibraryConvolution>(call).options;
  asked = options;
  asked.has_bias |= is_activated;
  recipe.kernel = gemm != nullptr ? "cuBLASLt" : "cuDNN";
  recipe.may_compile = gemm == nullptr && is_activated && layer_.may_compile;
  recipe.launches.push_back({call, inputs});
  finish_layer(recipe, request_, layer_.post_ops, options);
}

// Neither library states the accuracy of its GELU, so that is taken only where the inputs were rounded.
// cuBLASLt has only the tanh form. In place of the exact one, it makes the errors of BERT in fp16 ten times
// larger.
void LibraryRecipes::add_activated(LibraryGemm call) {
  const Operation& activation = options_.activation;
  if (activation == Operation{"Clip"_fn, 0, INFINITY} ||
      (activation.function == "GeluTanh"_fn && call.gemm.dtype != DType::float32))
    add(call, options_);
}

void LibraryRecipes::add_activated(LibraryConvolution call) {
  const auto& [function, low, high] = options_.activation;
  const bool is_rounded = call.dtype != DType::float32 || options_.allows_tf32;
  if (function == "Clip"_fn ? low == 0 && high > 0
                            : is_rounded && (function == "Gelu"_fn || function == "GeluTanh"_fn))
    add(call, options_);
}

void LibraryRecipes::add_unactivated(const LibraryCall& call) {
  LibraryOptions options = options_;
  options.activation = {};
  add(call, options);
  if (options.has_bias || options.has_residual) add(call, {.allows_tf32 = options.allows_tf32});
}

}  // namespace planish::cuda
