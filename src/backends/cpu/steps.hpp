// The nodes that have fast kernels: the backend's own operators, and standard ones.
#pragma once

#include "backends/cpu/operators.hpp"
#include "ops/registry.hpp"
#include "runtime/backend.hpp"

namespace planish::cpu {

/// Returns an empty call for a node that it leaves to the reference kernel.
using Bind = Call (*)(const BindRequest&);

struct StepKind {
  std::string_view qualified_op;
  Bind bind;
  /// For the backend's own operators, which have no reference kernel.
  void (*infer)(InferContext&) = nullptr;
  size_t max_outputs = 1;
};
using StepKinds = std::vector<StepKind>;

StepKinds attention_steps();
StepKinds axis_steps();
StepKinds copy_steps();
StepKinds depthwise_steps();
StepKinds distance_steps();
StepKinds gemm_steps();
StepKinds generator_steps();
StepKinds grouped_gemm_steps();
StepKinds indexing_steps();
StepKinds int8_bottleneck_steps();
StepKinds int8_elementwise_steps();
StepKinds int8_matmul_steps();
StepKinds linear_attention_steps();
StepKinds loss_steps();
StepKinds lp_pool_steps();
StepKinds matmul_steps();
StepKinds norm_steps();
StepKinds pad_steps();
StepKinds padding_steps();
StepKinds pattern_steps();
StepKinds planar_steps();
StepKinds point_steps();
StepKinds pooling_steps();
StepKinds recurrent_steps();
StepKinds region_steps();
StepKinds resize_steps();
StepKinds top_k_steps();
StepKinds transform_steps();
StepKinds tree_steps();

}  // namespace planish::cpu
