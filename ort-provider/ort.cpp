#include "ort.hpp"

#include "planish/error.hpp"

namespace planish::provider {
namespace {

OrtErrorCode ort_code(ErrorCode code) {
  if (code == ErrorCode::invalid_input || code == ErrorCode::invalid_option) return ORT_INVALID_ARGUMENT;
  // This is how ONNX Runtime's users are told to compile an EPContext model again.
  if (code == ErrorCode::damaged_engine || code == ErrorCode::incompatible_engine) return ORT_INVALID_GRAPH;
  return ORT_EP_FAIL;
}

}  // namespace

void succeed(OrtStatus* status) {
  if (status == nullptr) return;
  const Owned<OrtStatus> failure(status, ort->ReleaseStatus);
  throw Error(ErrorCode::run_failed, ort->GetErrorMessage(status));
}

OrtStatus* current_failure() noexcept {
  try {
    throw;
  } catch (const Error& error) {
    return ort->CreateStatus(ort_code(error.code()), error.what());
  } catch (const std::exception& error) {
    return ort->CreateStatus(ORT_EP_FAIL, error.what());
  }
}

void log(const OrtLogger* logger, Severity severity, std::string_view message) {
  // The first four levels are Planish's, in the same order.
  const auto level = static_cast<OrtLoggingLevel>(severity);
  ort->ReleaseStatus(
      ort->Logger_LogMessage(logger, level, std::string(message).c_str(), ORT_TSTR("planish"), 0, ""));
}

bool is_exchangeable(DType dtype) {
  return dtype != DType::undefined && dtype != DType::string && dtype <= DType::float8e5m2fnuz;
}

TensorView view_of(const OrtValue* value) {
  const TensorRef tensor(value);
  if (!is_exchangeable(tensor.dtype)) {
    throw Error(ErrorCode::invalid_input,
                "ONNX Runtime cannot pass Planish an input of strings or packed elements");
  }
  return {ask<const void*>(ort->GetTensorData, value), tensor.dtype, {tensor.dims, tensor.rank}};
}

TensorRef::TensorRef(const OrtValue* value) {
  ONNXTensorElementDataType type{};
  succeed(ort->GetTensorElementTypeAndShapeDataReference(value, &type, &dims, &rank));
  dtype = static_cast<DType>(type);
}

}  // namespace planish::provider
