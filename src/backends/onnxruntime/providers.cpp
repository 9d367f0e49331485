#include "backends/onnxruntime/providers.hpp"

#include <algorithm>
#include <array>
#include <cctype>

#include "base/fail.hpp"
#include "runtime/names.hpp"

namespace planish::ort {
namespace {

bool is_dynamic(const TensorInfo& input) {
  return !input.shape || !std::ranges::all_of(*input.shape, &Dimension::is_fixed);
}

/// Adds "name:1x3x8" to a list with commas between.
void append_shape(std::string& list, const std::string& name, const Shape& shape) {
  list += text("{}{}", list.empty() ? "" : ",", name);
  for (size_t axis = 0; axis < shape.size(); ++axis) list += text("{}{}", axis == 0 ? ':' : 'x', shape[axis]);
}

void add_profiles(ProviderOptions& result, const BuildOptions& options,
                  const std::vector<TensorInfo>& inputs) {
  constexpr std::array kKeys{"trt_profile_min_shapes", "trt_profile_opt_shapes", "trt_profile_max_shapes"};
  const auto has_profile = [&](const TensorInfo& input) {
    return is_dynamic(input) && options.shapes.contains(input.name);
  };
  if (std::ranges::none_of(inputs, has_profile)) return;
  for (const TensorInfo& input : inputs) {
    if (!is_dynamic(input)) continue;
    if (!has_profile(input)) {
      fail(ErrorCode::invalid_option,
           "TensorRT takes a shape profile for every dynamic input or for none, and \"{}\" has none",
           input.name);
    }
    // The provider splits its lists at these, and has no way to escape them.
    if (input.name.find_first_of(":,") != std::string::npos) {
      fail(ErrorCode::invalid_option,
           "TensorRT's provider cannot take a shape profile for \"{}\", which has ':' or ',' in its name; "
           "give it one shape, or none",
           input.name);
    }
    for (size_t i = 0; i < kKeys.size(); ++i) {
      append_shape(result[kKeys[i]], input.name, options.shapes.at(input.name).at(i));
    }
  }
}

}  // namespace

std::string short_name(std::string_view provider) {
  constexpr std::string_view kSuffix = "executionprovider";
  std::string name(provider);
  for (char& c : name) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  if (name.ends_with(kSuffix)) name.resize(name.size() - kSuffix.size());
  return name;
}

std::optional<std::string> provider_of(std::string_view backend) {
  constexpr std::string_view kPrefix = "onnxruntime:";
  if (backend == "tensorrt") return "tensorrt";
  if (!backend.starts_with(kPrefix)) return std::nullopt;
  return short_name(backend.substr(kPrefix.size()));
}

const char* name_to_append(std::string_view provider) {
  static const std::vector<std::string> kNames{"AZURE",         "CoreML",   "DML",    "JS",   "MIGraphX",
                                               "NvTensorRtRtx", "OpenVINO", "QNN",    "SNPE", "VitisAI",
                                               "WebGPU",        "WEBNN",    "XNNPACK"};
  const auto found = std::ranges::find(kNames, short_name(provider), short_name);
  if (found != kNames.end()) return found->c_str();
  fail(ErrorCode::backend_unavailable,
       "ONNX Runtime cannot add {} by its name, so Planish cannot use it; it can use CPU, CUDA, TensorRT and "
       "{}",
       provider, quoted_list(kNames));
}

ProviderOptions tensorrt_options(const BuildOptions& options, const std::vector<TensorInfo>& inputs) {
  ProviderOptions result{{"trt_max_workspace_size", std::to_string(options.workspace)}};
  if (options.precision != "fp32") {
    if (!options.keep_fp32.empty()) {
      fail(ErrorCode::invalid_option, "TensorRT's provider cannot keep chosen nodes in fp32");
    }
    // Releases older than the option for bf16 refuse its very name, so neither is ever given as 0.
    result[options.precision == "fp16" ? "trt_fp16_enable" : "trt_bf16_enable"] = "1";
  }
  add_profiles(result, options, inputs);
  return result;
}

std::string what_to_install(std::string_view provider) {
  std::string_view what = "a build of ONNX Runtime that has this provider";
  if (provider == "cpu") what = "ONNX Runtime (PyPI's onnxruntime, or conda-forge's onnxruntime-cpp)";
  if (provider == "cuda") what = "ONNX Runtime's GPU build (PyPI's onnxruntime-gpu), CUDA and cuDNN";
  if (provider == "tensorrt")
    what = "ONNX Runtime's GPU build (PyPI's onnxruntime-gpu), TensorRT, CUDA and cuDNN";
  return text("Install {}, and set ORT_DYLIB_PATH to its libonnxruntime.so or put that on the loader's path",
              what);
}

}  // namespace planish::ort
