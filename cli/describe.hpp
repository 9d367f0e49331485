// The library's records, as several commands show them.
#pragma once

#include "json.hpp"
#include "planish/engine.hpp"

namespace planish::cli {

Json to_json(const Diagnostic& diagnostic);
Json to_json(const std::vector<Diagnostic>& diagnostics);
Json to_json(const std::vector<FallbackEvent>& events);
/// A shape holds numbers, names, and null for what is unknown.
Json to_json(const std::vector<TensorInfo>& infos);

/// A table of names and types.
std::string interface_text(const std::vector<TensorInfo>& inputs,
                           const std::vector<TensorInfo>& overridable_inputs,
                           const std::vector<TensorInfo>& outputs);

/// "cpu (avx2), 2 threads".
std::string machine_text(const Context& context);
/// The same as JSON members, followed by the members given.
Json machine_json(const Context& context, const Json& more);

/// Whether it is one of the floating-point types.
bool is_real(DType dtype);

/// "float32[1,3]".
std::string type_text(const Tensor& tensor);

}  // namespace planish::cli
