// Fast kernels for the operators whose output shapes depend on their data.
#pragma once

#include "runtime/backend.hpp"

namespace planish::cpu {

DynamicCall selection_call(const Node& node, std::span<const Value> inputs);

DynamicCall unique_call(const Node& node, const Tensor& input);

/// NonMaxSuppression, for float32.
void run_suppression(KernelContext& ctx, Workers& workers);

}  // namespace planish::cpu
