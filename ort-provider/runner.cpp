#include "runner.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

namespace planish::provider {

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

Runner::Runner(const WiredEngine& wired, const Wiring& node, ContextOptions options)
    : engine_(wired.engine),
      options_(std::move(options)),
      node_inputs_(positions(wired.wiring.inputs, node.inputs)),
      engine_outputs_(positions(node.outputs, wired.wiring.outputs)) {}

// There are as many contexts as there have been callers at once. One whose run fails is dropped.
void Runner::run(OrtKernelContext* call) {
  std::unique_lock lock(mutex_);
  if (idle_.empty()) idle_.emplace_back(engine_, options_);
  Context context = std::move(idle_.back());
  idle_.pop_back();
  lock.unlock();
  run_on(context, call);
  lock.lock();
  idle_.push_back(std::move(context));
}

void Runner::run_on(Context& context, OrtKernelContext* call) const {
  for (size_t i = 0; i < node_inputs_.size(); ++i) {
    context.set_input(i, view_of(ask<const OrtValue*>(ort->KernelContext_GetInput, call, node_inputs_[i])));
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
