#pragma once

#include "compiler/engine_impl.hpp"

namespace planish {

/// Made-up inputs at the usual shapes, in the graph's order. Throws if it cannot make any that are safe to
/// run.
std::vector<Value> sample_inputs(const Compiled& compiled, const BuildOptions& options);

}  // namespace planish
