// EPContext models: ONNX files that hold compiled engines. To write one of ours, see
// `Engine::save_epcontext`; to read one, use it as a source.
#pragma once

#include <cstddef>
#include <span>
#include <string_view>
#include <vector>

#include "planish/network.hpp"

namespace planish {

/// Planish's name as an execution provider, and so the `source` of its EPContext nodes.
inline constexpr const char* kProviderName = "PlanishExecutionProvider";

/// An ONNX model with the inputs, outputs and metadata of `model`, whose one EPContext node holds an engine
/// that something else built. `provider` is the one that can run it, such as "TensorrtExecutionProvider".
/// The engine is not looked into.
std::vector<std::byte> wrap_engine(const Source& model, std::span<const std::byte> engine,
                                   std::string_view provider, const InspectOptions& options = {});

/// The same round the engine that ONNX Runtime's TensorRT provider left in its cache `folder`. `profile` is
/// the path of ONNX Runtime's profile of a run. Throws `invalid_model` unless that shows the whole model as
/// one TensorRT partition, and the folder holds exactly one .engine file.
std::vector<std::byte> wrap_profiled(const Source& model, const std::string& folder,
                                     const std::string& profile, const InspectOptions& options = {});

}  // namespace planish
