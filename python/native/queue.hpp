#pragma once

#include "bindings.hpp"

namespace planish::python {

/// `run`, `run_async` and `batched`.
void bind_queues(nb::module_& module, nb::class_<Engine>& engine);

}  // namespace planish::python
