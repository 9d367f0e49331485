// What a run costs through ONNX Runtime's C API and the provider, and in a context of Planish's own. It takes
// a model of float inputs, and prints the seconds of each on one thread at batch 1:
//
//   provider_cost LIBONNXRUNTIME PROVIDER MODEL   ->   inside, alone
#include <dlfcn.h>

#include <cstdio>
#include <planish/engine.hpp>
#include <planish/epcontext.hpp>

#include "ort.hpp"
#include "timing.hpp"

namespace {

using namespace planish;
using namespace planish::bench;
using namespace planish::provider;

constexpr int kRounds = 41;
constexpr int kRunsPerTurn = 100;

/// The session and its environment last until the program ends.
OrtSession* open_session(const char* provider_path, const char* model) {
  auto* const environment = ask<OrtEnv*>(ort->CreateEnv, ORT_LOGGING_LEVEL_ERROR, "bench");
  succeed(ort->RegisterExecutionProviderLibrary(environment, kProviderName, provider_path));
  const OrtEpDevice* const* devices = nullptr;
  const auto count = ask<size_t>(ort->GetEpDevices, environment, &devices);
  const auto* const ours = std::find_if(devices, devices + count, [](const OrtEpDevice* device) {
    return std::string_view(ort->EpDevice_EpName(device)) == kProviderName;
  });
  const Owned<OrtSessionOptions> options(ask<OrtSessionOptions*>(ort->CreateSessionOptions),
                                         ort->ReleaseSessionOptions);
  const char* const key = "threads";
  const char* const value = "1";
  succeed(ort->SetIntraOpNumThreads(options.get(), 1));
  succeed(ort->AddSessionConfigEntry(options.get(), "session.disable_cpu_ep_fallback", "1"));
  succeed(
      ort->SessionOptionsAppendExecutionProvider_V2(options.get(), environment, ours, 1, &key, &value, 1));
  return ask<OrtSession*>(ort->CreateSession, environment, model, options.get());
}

Tensor observation(const TensorInfo& input) {
  Shape shape;
  for (const Dimension& dim : *input.shape) shape.push_back(dim.is_fixed() ? dim.size : 1);
  Tensor tensor(DType::float32, shape);
  for (size_t i = 0; float& value : tensor.values<float>()) value = static_cast<float>(i++ % 19) / 100;
  return tensor;
}

}  // namespace

int main(int count, char** arguments) {
  void* const library = count == 4 ? dlopen(arguments[1], RTLD_NOW) : nullptr;
  if (library == nullptr) return 2;
  ort =
      reinterpret_cast<decltype(&OrtGetApiBase)>(dlsym(library, "OrtGetApiBase"))()->GetApi(ORT_API_VERSION);
  OrtSession* const session = open_session(arguments[2], arguments[3]);
  const Engine engine = load(arguments[3]);
  Context context = engine.context({.threads = 1});

  const auto* const memory =
      ask<OrtMemoryInfo*>(ort->CreateCpuMemoryInfo, OrtArenaAllocator, OrtMemTypeDefault);
  std::vector<Input> inputs;
  std::vector<const OrtValue*> feeds;
  std::vector<const char*> input_names;
  std::vector<const char*> output_names;
  for (const TensorInfo& input : engine.inputs()) {
    Tensor tensor = observation(input);
    inputs.emplace_back(input.name, tensor);
    input_names.push_back(input.name.c_str());
    feeds.push_back(ask<OrtValue*>(ort->CreateTensorWithDataAsOrtValue, memory, tensor.raw(),
                                   tensor.byte_size(), tensor.shape().data(), tensor.rank(),
                                   ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT));
  }
  for (const TensorInfo& output : engine.outputs()) output_names.push_back(output.name.c_str());

  // Both take inputs by name, and give outputs that the caller owns.
  const auto run_inside = [&] {
    std::vector<OrtValue*> outputs(output_names.size());
    succeed(ort->Run(session, nullptr, input_names.data(), feeds.data(), feeds.size(), output_names.data(),
                     outputs.size(), outputs.data()));
    std::ranges::for_each(outputs, ort->ReleaseValue);
  };
  std::vector<double> inside;
  std::vector<double> alone;
  for (int round = 0; round < kRounds; ++round) {
    inside.push_back(seconds_each(kRunsPerTurn, run_inside));
    alone.push_back(seconds_each(kRunsPerTurn, [&] { context.run(inputs); }));
  }
  std::printf("%g %g\n", median(inside), median(alone));
}
