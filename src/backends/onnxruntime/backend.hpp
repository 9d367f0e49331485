// The backends that hand the whole model to ONNX Runtime, one for each of its execution providers.
#pragma once

#include "backends/onnxruntime/session.hpp"
#include "runtime/backend.hpp"

namespace planish::ort {

/// For "tensorrt" and "onnxruntime:<provider>"; otherwise null.
const Backend* backend_named(std::string_view name);

/// How the sessions of a model that one of these backends took are opened.
const SessionSettings& settings_of(const ExternalModel& model);

}  // namespace planish::ort
