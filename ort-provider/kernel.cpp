#include "kernel.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

namespace planish::provider {
namespace {

std::vector<size_t> positions(const std::vector<std::string>& wanted, const std::vector<std::string>& names) {
  std::vector<size_t> found;
  for (const std::string& name : wanted) {
    found.push_back(std::ranges::find(names, name) - names.begin());
    if (name.empty() || found.back() == names.size()) {
      throw Error(ErrorCode::invalid_model, "the value \"" + name + "\" is not connected to the engine");
    }
  }
  return found;
}

}  // namespace

Kernel::Kernel(const WiredEngine& wired, const OrtNode* fused_node, ContextOptions options)
    : OrtNodeComputeInfo{},
      engine_(wired.engine),
      options_(std::move(options)),
      node_inputs_(positions(wired.inputs, names_of(inputs_of(fused_node)))),
      engine_outputs_(positions(names_of(outputs_of(fused_node)), wired.outputs)) {
  ort_version_supported = ORT_API_VERSION;
  CreateState = [](OrtNodeComputeInfo*, OrtNodeComputeContext*, void** state) -> OrtStatus* {
    *state = nullptr;
    return nullptr;
  };
  Compute = [](OrtNodeComputeInfo* self, void*, OrtKernelContext* call) {
    return guarded([&] { static_cast<Kernel*>(self)->run(call); });
  };
  ReleaseState = [](OrtNodeComputeInfo*, void*) {};
}

// There are as many contexts as there have been callers at once. One whose run fails is dropped.
void Kernel::run(OrtKernelContext* call) {
  std::unique_lock lock(mutex_);
  if (idle_.empty()) idle_.emplace_back(engine_, options_);
  Context context = std::move(idle_.back());
  idle_.pop_back();
  lock.unlock();
  run_on(context, call);
  lock.lock();
  idle_.push_back(std::move(context));
}

void Kernel::run_on(Context& context, OrtKernelContext* call) const {
  for (size_t i = 0; i < node_inputs_.size(); ++i) {
    const auto* const value = ask<const OrtValue*>(ort->KernelContext_GetInput, call, node_inputs_[i]);
    const TensorRef input(value);
    if (!is_exchangeable(input.dtype)) {
      throw Error(ErrorCode::invalid_input, "the input \"" + engine_.inputs()[i].name +
                                                "\" is of a type that " +
                                                "ONNX Runtime cannot pass to Planish");
    }
    context.set_input(
        i, TensorView(ask<const void*>(ort->GetTensorData, value), input.dtype, {input.dims, input.rank}));
  }
  context.run();
  // ONNX Runtime gives memory for an output only once its shape is known, which in general is after the run.
  for (size_t i = 0; i < engine_outputs_.size(); ++i) {
    const TensorView result = context.output(engine_outputs_[i]);
    auto* const value =
        ask<OrtValue*>(ort->KernelContext_GetOutput, call, i, result.shape().data(), result.rank());
    if (TensorRef(value).dtype != result.dtype() || !is_exchangeable(result.dtype())) {
      throw Error(ErrorCode::invalid_model,
                  "the output \"" + engine_.outputs()[engine_outputs_[i]].name + "\" is " +
                      std::string(to_string(result.dtype())) +
                      ", which ONNX Runtime does not expect or cannot take from Planish");
    }
    if (result.size() > 0)
      std::memcpy(ask<void*>(ort->GetTensorMutableData, value), result.raw(), result.byte_size());
  }
}

}  // namespace planish::provider
