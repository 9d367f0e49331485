// Fast kernels for the operators whose output shapes depend on their data.
#pragma once

#include "runtime/backend.hpp"
#include "runtime/dynamic_frame.hpp"

namespace planish::cpu {

DynamicCall selection_call(const DynamicFrame& frame);

DynamicCall unique_call(const Node& node, const Tensor& input);

/// NonMaxSuppression, for float32.
void run_suppression(DynamicFrame& frame);

}  // namespace planish::cpu
