// Engines that ONNX Runtime's TensorRT provider built, on their way into EPContext models.
#include "tools/tensorrt_export.hpp"

#include "backends/onnxruntime/backend.hpp"
#include "backends/onnxruntime/profiled_engine.hpp"
#include "base/scratch_folder.hpp"
#include "compiler/engine_impl.hpp"
#include "ops/evaluate.hpp"
#include "planish/epcontext.hpp"
#include "runtime/signature.hpp"

namespace planish {

std::optional<Bytes> tensorrt_plan(const Engine& engine, FunctionRef<std::vector<Input>()> inputs) {
  const Engine::Impl& current = Fallback::current(engine.impl());
  if (current.target != ort::kTensorRtProvider) return std::nullopt;
  for (const TensorInfo& input : engine.inputs()) {
    if (fixed_shape(input) || engine.options().shapes.contains(input.name)) continue;
    // The provider would build for the one shape that it met, and an exported plan cannot be built again.
    fail(ErrorCode::invalid_option,
         "input \"{}\" is {}, and a TensorRT plan serves only the shapes that it was built for; give it "
         "shapes",
         input.name, input);
  }
  std::vector<Value> values(engine.inputs().size());
  for (const Input& input : inputs()) values[engine.input_index(input.name)] = input.value;

  const ScratchFolder folder;
  ort::SessionSettings settings = ort::settings_of(*current.external);
  settings.provider_options["trt_engine_cache_enable"] = "1";
  settings.provider_options["trt_engine_cache_path"] = folder.path();
  settings.profile_prefix = folder.path() + "/profile";
  const std::unique_ptr<ort::Session> session = ort::open_session(settings);
  Interpreter environment;
  session->run(values, environment);
  return ort::profiled_engine(folder.path(), session->end_profiling());
}

std::vector<std::byte> wrap_profiled(const Source& model, const std::string& folder,
                                     const std::string& profile, const InspectOptions& options) {
  const Bytes plan = checking_memory([&] { return ort::profiled_engine(folder, profile); });
  return wrap_engine(model, plan.span(), ort::kTensorRtProvider, options);
}

}  // namespace planish
