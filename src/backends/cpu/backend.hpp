#pragma once

#include "runtime/backend.hpp"

namespace planish::cpu {

/// The first call registers the backend's operators, so make it before reading a lowered graph.
const Backend& backend();

/// Whether "bf16" is had here: the processor has its dot product, or `PLANISH_EMULATE_BF16` is 1.
bool runs_bf16();

}  // namespace planish::cpu
