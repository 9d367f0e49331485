#pragma once

#include "base/function_ref.hpp"
#include "planish/engine.hpp"

namespace planish {

/// The engine that `options.cache` holds for this build; or else a new one, which is put there. Trouble with
/// the folder is logged and costs only time.
Engine through_cache(const Network& network, const BuildOptions& options, FunctionRef<Engine()> build_afresh);

}  // namespace planish
