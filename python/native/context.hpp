#pragma once

#include "bindings.hpp"

namespace planish::python {

/// `Engine.context`.
nb::object make_context(const Engine& engine, const ContextOptions& options);

/// "fp32", "fp16" or "int8".
DType to_cache_type(const std::string& name);

/// For a Python `Context`, as one call on it.
Profile profile_context(nb::handle context, nb::handle inputs, const ProfileOptions& options);

}  // namespace planish::python
