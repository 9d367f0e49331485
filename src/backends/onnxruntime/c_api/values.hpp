// Values on their way into and out of ONNX Runtime.
#pragma once

#include "backends/onnxruntime/c_api/library.hpp"
#include "graph/operator.hpp"

namespace planish::ort {

/// Borrows the memory of numeric tensors. The value must not be none.
Owned<OrtValue> to_ort(const Library& library, const Value& value);

/// A copy, in the environment's memory.
Value from_ort(const Library& library, OrtValue* value, Environment& environment);

}  // namespace planish::ort
