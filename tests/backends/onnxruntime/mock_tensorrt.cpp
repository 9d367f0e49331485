// A libonnxruntime.so that claims to have TensorRT, and has the real library's CPU provider do the work. It
// shows what Planish asks for and how it takes the answers, and nothing about TensorRT itself.
//
//   MOCK_LIBRARY   the real library
//   MOCK_OPTIONS   a file that gets the provider's options, as key=value lines
//   MOCK_FAULT     "start" or "run", to fail there
//   MOCK_MODEL     a model that stands for any plan; the EPContext model that it was given is written beside
//   it
#include <dlfcn.h>
#include <onnxruntime_c_api.h>

#include <array>
#include <cstdlib>
#include <fstream>
#include <string>

namespace {

const OrtApiBase& real_base() {
  void* const library = dlopen(std::getenv("MOCK_LIBRARY"), RTLD_NOW);
  return *reinterpret_cast<decltype(&OrtGetApiBase)>(dlsym(library, "OrtGetApiBase"))();
}

const OrtApi& real() {
  static const OrtApi& api = *real_base().GetApi(ORT_API_VERSION);
  return api;
}

OrtStatus* fault_at(const std::string& stage, const char* message) {
  const char* const fault = std::getenv("MOCK_FAULT");
  return fault != nullptr && fault == stage ? real().CreateStatus(ORT_EP_FAIL, message) : nullptr;
}

OrtStatus* list_providers(char*** names, int* count) noexcept {
  static std::array<const char*, 4> providers{"TensorrtExecutionProvider", "XnnpackExecutionProvider",
                                              "DnnlExecutionProvider", "CPUExecutionProvider"};
  *names = const_cast<char**>(providers.data());
  *count = providers.size();
  return nullptr;
}

OrtStatus* take_options(OrtTensorRTProviderOptionsV2*, const char* const* keys, const char* const* values,
                        size_t count) noexcept {
  std::ofstream record(std::getenv("MOCK_OPTIONS"));
  for (size_t i = 0; i < count; ++i) {
    record << keys[i] << '=' << values[i] << '\n';
    if (keys[i] == std::string("trt_engine_cache_path"))
      std::ofstream(values[i] + std::string("/a.engine")) << "plan";
  }
  return fault_at("start", "libnvinfer.so.10: cannot open shared object file");
}

/// As in ONNX Runtime 1.18, which knows only the short names.
OrtStatus* append(OrtSessionOptions*, const char* name, const char* const*, const char* const*,
                  size_t) noexcept {
  return name == std::string("XNNPACK") ? nullptr
                                        : real().CreateStatus(ORT_INVALID_ARGUMENT, "Unknown provider name");
}

OrtStatus* open(const OrtEnv* env, const void* model, size_t size, const OrtSessionOptions* options,
                OrtSession** session) noexcept {
  const char* const stand_in = std::getenv("MOCK_MODEL");
  if (stand_in == nullptr) return real().CreateSessionFromArray(env, model, size, options, session);
  std::ofstream(stand_in + std::string(".given")) << std::string_view(static_cast<const char*>(model), size);
  return real().CreateSession(env, stand_in, options, session);
}

OrtStatus* run(OrtSession* session, const OrtRunOptions* options, const char* const* input_names,
               const OrtValue* const* inputs, size_t input_count, const char* const* output_names,
               size_t output_count, OrtValue** outputs) noexcept {
  if (OrtStatus* const status = fault_at("run", "the device was lost")) return status;
  return real().Run(session, options, input_names, inputs, input_count, output_names, output_count, outputs);
}

/// Each node becomes a partition of TensorRT's.
OrtStatus* end_profiling(OrtSession* session, OrtAllocator* allocator, char** path) noexcept {
  if (OrtStatus* const status = real().SessionEndProfiling(session, allocator, path)) return status;
  std::string profile;
  std::getline(std::ifstream(*path), profile, '\0');
  for (size_t at = 0; (at = profile.find("CPUExecutionProvider")) != std::string::npos;) {
    profile.replace(at, 3, "Tensorrt");
  }
  std::ofstream(*path) << profile;
  return nullptr;
}

OrtApi mocked() {
  const auto accept = [](auto...) noexcept -> OrtStatus* { return nullptr; };
  OrtApi api = real();
  api.GetAvailableProviders = list_providers;
  api.ReleaseAvailableProviders = accept;
  api.CreateTensorRTProviderOptions = accept;
  api.UpdateTensorRTProviderOptions = take_options;
  api.SessionOptionsAppendExecutionProvider_TensorRT_V2 = accept;
  api.ReleaseTensorRTProviderOptions = [](OrtTensorRTProviderOptionsV2*) {};
  api.CreateCUDAProviderOptions = accept;
  api.UpdateCUDAProviderOptions = accept;
  api.SessionOptionsAppendExecutionProvider_CUDA_V2 = accept;
  api.ReleaseCUDAProviderOptions = [](OrtCUDAProviderOptionsV2*) {};
  api.SessionOptionsAppendExecutionProvider = append;
  api.CreateSessionFromArray = open;
  api.Run = run;
  api.SessionEndProfiling = end_profiling;
  return api;
}

}  // namespace

const OrtApiBase* OrtGetApiBase() noexcept {
  static const OrtApi kApi = mocked();
  static const OrtApiBase kBase{[](uint32_t) noexcept { return &kApi; }, real_base().GetVersionString};
  return &kBase;
}
