#pragma once

#include "compiler/engine_impl.hpp"

namespace planish {

/// Made-up inputs at the engine's usual shapes, in its order. Throws if it cannot make any that are safe to
/// run.
std::vector<Value> sample_inputs(const Engine::Impl& engine);

}  // namespace planish
