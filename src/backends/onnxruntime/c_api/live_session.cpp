#include <algorithm>
#include <future>

#include "backends/onnxruntime/c_api/values.hpp"
#include "backends/onnxruntime/session.hpp"
#include "base/cancellation.hpp"
#include "base/log.hpp"
#include "formats/onnx/writer.hpp"

namespace planish::ort {
namespace {

constexpr std::chrono::milliseconds kTimeBetweenChecks(1);

/// Errors also come back as a status, and its warnings are mostly about weights that it has dropped.
void forward_log(void*, OrtLoggingLevel, const char*, const char*, const char*, const char* message) {
  try {
    log_message(Severity::info, "ONNX Runtime: {}", message);
  } catch (...) {
    return;  // What a host's sink throws must not pass through C.
  }
}

/// Keys and values, as the two arrays that the C interface takes.
struct OptionArrays {
  explicit OptionArrays(const ProviderOptions& options) {
    for (const auto& [key, value] : options) {
      keys.push_back(key.c_str());
      values.push_back(value.c_str());
    }
  }

  std::vector<const char*> keys;
  std::vector<const char*> values;
};

bool has_own_function(std::string_view provider) {
  return provider == kCpuProvider || provider == kCudaProvider || provider == kTensorRtProvider;
}

void append_provider(const Library& library, OrtSessionOptions* session, const SessionSettings& settings) {
  const OrtApi& api = library.api;
  const OptionArrays given(settings.provider_options);
  if (settings.provider == kTensorRtProvider) {
    const auto options = library.make(api.ReleaseTensorRTProviderOptions, api.CreateTensorRTProviderOptions);
    library.check(api.UpdateTensorRTProviderOptions(options.get(), given.keys.data(), given.values.data(),
                                                    given.keys.size()));
    library.check(api.SessionOptionsAppendExecutionProvider_TensorRT_V2(session, options.get()));
  }
  // As ONNX Runtime recommends, CUDA takes the nodes that TensorRT leaves.
  if (settings.provider == kTensorRtProvider || settings.provider == kCudaProvider) {
    const auto options = library.make(api.ReleaseCUDAProviderOptions, api.CreateCUDAProviderOptions);
    const char* const key = "use_tf32";
    const char* const never_unasked = "0";
    library.check(api.UpdateCUDAProviderOptions(options.get(), &key, &never_unasked, 1));
    library.check(api.SessionOptionsAppendExecutionProvider_CUDA_V2(session, options.get()));
  } else if (!has_own_function(settings.provider)) {
    library.check(api.SessionOptionsAppendExecutionProvider(session, name_to_append(settings.provider),
                                                            given.keys.data(), given.values.data(),
                                                            given.keys.size()));
  }
}

Owned<OrtSessionOptions> session_options(const Library& library, const SessionSettings& settings) {
  const OrtApi& api = library.api;
  auto owned = library.make(api.ReleaseSessionOptions, api.CreateSessionOptions);
  OrtSessionOptions* const options = owned.get();
  library.check(api.SetUserLoggingFunction(options, forward_log, nullptr));
  library.check(api.SetIntraOpNumThreads(options, static_cast<int>(settings.threads)));
  if (!settings.optimize) library.check(api.SetSessionGraphOptimizationLevel(options, ORT_DISABLE_ALL));
  if (!settings.profile_prefix.empty())
    library.check(api.EnableProfiling(options, settings.profile_prefix.c_str()));
  for (const Blob& file : std::span(settings.files).subspan(1)) {
    const char* const name = file.name.c_str();
    char* const data = const_cast<char*>(file.bytes.data());
    const size_t size = file.bytes.size();
    library.check(api.AddExternalInitializersFromFilesInMemory(options, &name, &data, &size, 1));
  }
  // Nothing that could be installed would help one that cannot be added at all.
  if (!has_own_function(settings.provider)) name_to_append(settings.provider);
  try {
    append_provider(library, options, settings);
  } catch (const Error& error) {
    // A provider is listed even when the libraries or the device that it needs are missing.
    fail(ErrorCode::backend_unavailable, "{} does not start ({}). {}", settings.provider, error.what(),
         what_to_install(short_name(settings.provider)));
  }
  return owned;
}

Owned<OrtSession> create_session(const Library& library, const SessionSettings& settings) {
  const OrtApi& api = library.api;
  const Bytes& model = settings.files.front().bytes;
  OrtSession* session = nullptr;
  if (OrtStatus* const status = api.CreateSessionFromArray(
          library.env, model.data(), model.size(), session_options(library, settings).get(), &session)) {
    const bool lacks_kernel = api.GetErrorCode(status) == ORT_NOT_IMPLEMENTED;
    library.check(status, lacks_kernel ? ErrorCode::unsupported_operator : ErrorCode::invalid_model);
  }
  return {session, api.ReleaseSession};
}

/// A model with no input, whose output "empty" is an empty sequence.
Blob empty_sequence_model(DType dtype) {
  constexpr int64_t kIrVersion = 7, kOpset = 13;
  Model model;
  model.ir_version = kIrVersion;
  model.opsets[""] = kOpset;
  model.graph.name = "empty_sequence";
  Fact sequence = Fact::tensor(dtype);
  sequence.kind = Fact::Kind::sequence;
  Node& node = model.graph.nodes.emplace_back();
  node.op = "SequenceEmpty";
  node.opset = kOpset;
  node.attrs = {{"dtype", dtype}};
  model.graph.outputs = node.outputs = {model.graph.add_value(std::move(sequence), "empty")};
  return {"model.onnx", onnx::write_model(model, "").model.join()};
}

/// The C interface makes a sequence only from one item or more, but a model can give it an empty one.
Owned<OrtValue> empty_sequence(const Library& library, DType dtype) {
  const auto session = create_session(
      library, {.files = {empty_sequence_model(dtype)}, .provider = std::string(kCpuProvider)});
  const char* const name = "empty";
  OrtValue* value = nullptr;
  library.check(library.api.Run(session.get(), nullptr, nullptr, nullptr, 0, &name, 1, &value));
  return {value, library.api.ReleaseValue};
}

class LiveSession final : public Session {
 public:
  explicit LiveSession(const SessionSettings& settings)
      : library_(Library::find()),
        session_(create_session(library_, settings)),
        inputs_(settings.inputs),
        input_types_(settings.input_types),
        outputs_(settings.outputs) {}

  std::vector<Value> run(std::span<const Value> inputs, Environment& environment) const override {
    std::vector<Owned<OrtValue>> given;
    std::vector<const char*> names;
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (inputs[i].is_none()) continue;
      const bool is_empty = inputs[i].kind() == Value::Kind::sequence && inputs[i].items().empty();
      given.push_back(is_empty ? empty_sequence(library_, input_types_.at(i)) : to_ort(library_, inputs[i]));
      names.push_back(inputs_[i].c_str());
    }
    const auto options = library_.make(library_.api.ReleaseRunOptions, library_.api.CreateRunOptions);
    library_.check(library_.api.RunOptionsSetRunLogSeverityLevel(options.get(), ORT_LOGGING_LEVEL_FATAL));

    // ONNX Runtime calls nothing back during a run, so another thread has to be inside it while this one
    // watches the clock and polls. The future waits for that thread on every way out.
    auto pending = std::async(std::launch::async, [&] { return call(options.get(), names, given); });
    try {
      do {
        check_cancelled();
      } while (pending.wait_for(kTimeBetweenChecks) != std::future_status::ready);
    } catch (...) {
      library_.check(library_.api.RunOptionsSetTerminate(options.get()));
      throw;
    }
    std::vector<Value> outputs;
    for (const Owned<OrtValue>& result : pending.get()) {
      outputs.push_back(from_ort(library_, result.get(), environment));
    }
    return outputs;
  }

  std::string end_profiling() override {
    char* const path =
        library_.get<char*>(library_.api.SessionEndProfiling, session_.get(), library_.allocator);
    std::string copy = path;
    library_.check(library_.api.AllocatorFree(library_.allocator, path));
    return copy;
  }

 private:
  std::vector<Owned<OrtValue>> call(const OrtRunOptions* options, const std::vector<const char*>& input_names,
                                    const std::vector<Owned<OrtValue>>& given) const {
    const OrtApi& api = library_.api;
    std::vector<const OrtValue*> inputs(given.size());
    std::ranges::transform(given, inputs.begin(), &Owned<OrtValue>::get);
    std::vector<const char*> names(outputs_.size());
    std::ranges::transform(outputs_, names.begin(), &std::string::c_str);
    std::vector<OrtValue*> outputs(names.size());
    if (OrtStatus* const status = api.Run(session_.get(), options, input_names.data(), inputs.data(),
                                          inputs.size(), names.data(), names.size(), outputs.data())) {
      const bool is_input = api.GetErrorCode(status) == ORT_INVALID_ARGUMENT;
      library_.check(status, is_input ? ErrorCode::invalid_input : ErrorCode::run_failed);
    }
    std::vector<Owned<OrtValue>> results;
    results.reserve(outputs.size());
    for (OrtValue* output : outputs) results.emplace_back(output, api.ReleaseValue);
    return results;
  }

  const Library& library_;
  Owned<OrtSession> session_;
  std::vector<std::string> inputs_;
  std::vector<DType> input_types_;
  std::vector<std::string> outputs_;
};

std::vector<std::string> available_providers(const Library& library) {
  char** names = nullptr;
  int count = 0;
  library.check(library.api.GetAvailableProviders(&names, &count));
  std::vector<std::string> providers(names, names + count);
  library.check(library.api.ReleaseAvailableProviders(names, count));
  return providers;
}

}  // namespace

std::string installed_provider(const std::string& name) {
  try {
    const Library& library = Library::find();
    std::string others;
    for (const std::string& provider : available_providers(library)) {
      if (short_name(provider) == name) return provider;
      others += text("{}\"{}\"", others.empty() ? "" : ", ", short_name(provider));
    }
    fail(ErrorCode::backend_unavailable, "ONNX Runtime {} has no provider \"{}\"; it has {}", library.version,
         name, others);
  } catch (const Error& error) {
    fail(ErrorCode::backend_unavailable, "{}. {}", error.what(), what_to_install(name));
  }
}

std::unique_ptr<Session> open_session(const SessionSettings& settings) {
  return std::make_unique<LiveSession>(settings);
}

}  // namespace planish::ort
