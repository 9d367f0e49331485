#pragma once

#include "api/engine_impl.hpp"

namespace planish {

/// If the engine runs on a device, compares it with the CPU on a sample input, unless that is disabled.
/// Throws `backend_unavailable` where they differ by more than the precision explains, and whatever the
/// device throws.
void check_against_cpu(const Engine::Impl& engine, FunctionRef<Network()> model);

}  // namespace planish
