// Trying an export out on made-up inputs.
#pragma once

#include "base/file.hpp"
#include "planish/engine.hpp"

namespace planish {

/// At the shapes that the engine was built for. Other open axes have `open_size`, but for a batch of 1.
std::vector<Input> trial_inputs(const Engine& engine, int64_t open_size);

/// Reloads the bytes that are about to be written, and runs them beside the engine. Throws if they differ.
void prove_export(const Engine& engine, const Bytes& file);

}  // namespace planish
