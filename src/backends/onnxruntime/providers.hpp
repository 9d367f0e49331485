// ONNX Runtime's execution providers: how a backend names one, and the options that each is given.
#pragma once

#include <map>
#include <optional>

#include "planish/engine.hpp"

namespace planish::ort {

inline constexpr std::string_view kCpuProvider = "CPUExecutionProvider";
inline constexpr std::string_view kCudaProvider = "CUDAExecutionProvider";
inline constexpr std::string_view kTensorRtProvider = "TensorrtExecutionProvider";

using ProviderOptions = std::map<std::string, std::string>;

/// "cpu", from "CPUExecutionProvider" or "CPU".
std::string short_name(std::string_view provider);

/// The short name of the provider behind "tensorrt" or "onnxruntime:<provider>"; nothing for other backends.
std::optional<std::string> provider_of(std::string_view backend);

/// The name that `SessionOptionsAppendExecutionProvider` takes in every release that has the provider; it has
/// taken full names only since 1.22. Throws `backend_unavailable` for a provider that it does not take at
/// all.
const char* name_to_append(std::string_view provider);

/// Workspace, precision and shape profiles, under the TensorRT provider's names. `inputs` have had their
/// sizes applied. Throws `invalid_option` for what that provider cannot be told.
ProviderOptions tensorrt_options(const BuildOptions& options, const std::vector<TensorInfo>& inputs);

/// A sentence on how to get the provider with this short name.
std::string what_to_install(std::string_view provider);

}  // namespace planish::ort
