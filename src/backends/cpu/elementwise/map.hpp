// Elementwise programs, run over blocks that are small enough to stay in the first-level cache.
#pragma once

#include "backends/cpu/steps.hpp"

namespace planish::cpu {

inline constexpr size_t kMaxMapOperands = 8;
inline constexpr size_t kMaxMapInstructions = 32;

/// The node's program, if it computes in float32 and there are kernels for it. Only such programs are fused.
std::optional<Program> float_program(const InferContext& facts);

/// For a Map, and for any operator that has the trait `elementwise`.
Call bind_map(const BindRequest& request);

}  // namespace planish::cpu
