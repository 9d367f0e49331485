// Elementwise programs, run over blocks that are small enough to stay in the first-level cache.
#pragma once

#include "backends/cpu/steps.hpp"

namespace planish::cpu {

inline constexpr size_t kMaxMapOperands = 8;
inline constexpr size_t kMaxMapInstructions = 32;

/// The node's program, if there are kernels for it. They compute in float32, and also take and give bool.
std::optional<Program> runnable_program(const InferContext& facts);

/// For a Map, and for any operator that has the trait `elementwise`.
Call bind_map(const BindRequest& request);

/// For a Cast between float32 and float16 or bfloat16.
Call bind_float16_cast(const BindRequest& request);

}  // namespace planish::cpu
