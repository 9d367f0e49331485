#pragma once

#include "compiler/engine_impl.hpp"
#include "runtime/runner.hpp"

namespace planish {

/// If the engine runs on a device, compares it with the CPU on a sample input, unless that is disabled.
/// Throws `backend_unavailable` where they differ by more than the precision explains, and whatever the
/// device throws. If no sample will do, it leaves the engine a `pending_check`.
void check_against_cpu(Engine::Impl& engine, FunctionRef<Network()> model);

/// The same comparison, on inputs that a runner is about to be run on. Once it has passed it does nothing,
/// and once it has failed it always throws. Any thread may call it.
void finish_check(SelfCheck& check, Runner& runner, const RunnerOptions& options);

}  // namespace planish
