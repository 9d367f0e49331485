#pragma once

#include <string_view>

#include "base/function_ref.hpp"

namespace planish::onnx {

/// Visits every TensorProto of a ModelProto, in subgraphs, attributes and functions too. Throws `Malformed`.
void for_each_tensor(std::string_view model, FunctionRef<void(std::string_view)> visit);

}  // namespace planish::onnx
