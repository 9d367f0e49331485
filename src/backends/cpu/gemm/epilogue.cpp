#include "backends/cpu/gemm/epilogue.hpp"

namespace planish::cpu {

Epilogue::Epilogue(const Attributes& attrs, const std::string& prefix) {
  const std::vector<float>& stored = attrs.get_floats(prefix + "activation");
  if (stored.empty()) return;
  const Operation operation{static_cast<Function>(stored.at(0)), stored.at(1), stored.at(2)};
  if (operation.function == Function::clamp) {
    clamp = {operation.alpha, operation.beta};
  } else {
    activation = operation;
  }
}

void Epilogue::set_activation(Attributes& attrs, const Operation& operation) {
  attrs.set({"activation",
             std::vector<float>{static_cast<float>(operation.function), operation.alpha, operation.beta}});
}

void Epilogue::set_shape(InferContext& ctx, Dims shape, size_t residual_input) {
  ctx.set_shape(0, std::move(shape));
  if (!ctx.has_input(residual_input)) return;
  const Dims& result = *ctx.output(0).shape;
  const Dims& residual = ctx.shape(residual_input, result.size());
  for (size_t axis = 0; axis < result.size(); ++axis) {
    require(!differ(result[axis], residual[axis]), "cannot add {} to {}", residual, result);
  }
}

Call Epilogue::in_place(Call call, const BindRequest& request, size_t residual_input) {
  if (request.has_input(residual_input)) call.overwritable = {residual_input};
  return call;
}

void Epilogue::finish(float* values, int64_t rows, int64_t columns, int64_t stride) const {
  if (activation.function == Function::identity) return;
  const MapKernels& kernels = map_kernels();
  if (columns == stride) return kernels.apply(activation, values, rows * columns);
  for (int64_t row = 0; row < rows; ++row) kernels.apply(activation, values + row * stride, columns);
}

void Epilogue::multiply(Gemm& gemm) const {
  multiply(gemm, [&] { gemm_kernels().multiply(gemm); });
}

}  // namespace planish::cpu
