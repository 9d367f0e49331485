#include "kernel.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

namespace planish::provider {
namespace {

// Comparing less than this costs too little to be worth avoiding.
constexpr size_t kMinRememberedBytes = 4096;

}  // namespace

Kernel::Default::Default(size_t node_input, const TensorView& initializer)
    : node_input_(node_input), content_(initializer), home_(initializer.raw()) {}

// ONNX Runtime does not say whether an input was fed. It keeps a large initializer in one place for the life
// of the session, so that needs comparing only once; anything elsewhere is compared at every run.
bool Kernel::Default::is_overridden(OrtKernelContext* call) {
  const TensorView given = view_of(ask<const OrtValue*>(ort->KernelContext_GetInput, call, node_input_));
  if (!std::ranges::equal(given.shape(), content_.shape())) return true;
  const size_t bytes = content_.byte_size();
  const bool is_home = given.raw() == home_ && bytes >= kMinRememberedBytes;
  if (bytes == 0 || (is_home && stays_home_)) return false;
  if (std::memcmp(given.raw(), content_.raw(), bytes) != 0) return true;
  if (is_home) stays_home_ = true;
  return false;
}

Kernel::Kernel(const WiredEngine& wired, const OrtNode* fused_node, const ContextOptions& options)
    : OrtNodeComputeInfo{},
      node_{names_of(inputs_of(fused_node)), names_of(outputs_of(fused_node))},
      options_(options),
      usual_(wired, node_, options) {
  ort_version_supported = ORT_API_VERSION;
  CreateState = [](OrtNodeComputeInfo*, OrtNodeComputeContext*, void** state) -> OrtStatus* {
    *state = nullptr;
    return nullptr;
  };
  Compute = [](OrtNodeComputeInfo* self, void*, OrtKernelContext* call) {
    return guarded([&] { static_cast<Kernel*>(self)->runner_for(call).run(call); });
  };
  ReleaseState = [](OrtNodeComputeInfo*, void*) {};
}

void Kernel::watch_defaults(const Values& initializers, Builder build_general) {
  const std::vector<size_t> inputs = positions(names_of(initializers), node_.inputs);
  for (size_t i = 0; i < inputs.size(); ++i)
    defaults_.emplace_back(inputs[i], view_of(content_of(initializers[i])));
  build_general_ = std::move(build_general);
}

Runner& Kernel::runner_for(OrtKernelContext* call) {
  if (std::ranges::none_of(defaults_, [&](Default& each) { return each.is_overridden(call); })) return usual_;
  const std::lock_guard lock(general_mutex_);
  if (!general_) general_.emplace(build_general_(), node_, options_);
  return *general_;
}

}  // namespace planish::provider
