#pragma once

#include "backends/cpu/elementwise/kernels/map.hpp"
#include "backends/cpu/gemm/kernels/fp32.hpp"
#include "backends/cpu/tasks.hpp"
#include "passes/fusion/post_ops.hpp"

namespace planish::cpu {

/// `PostOps`, ready to run. Kernels add the bias and the residual, and clamp, as they store their sums. Any
/// other activation is a second pass, made while the results are still in cache.
class Epilogue {
 public:
  Epilogue() = default;
  explicit Epilogue(const PostOps& post_ops);

  /// These two are null if there is none.
  const float* bias(const Frame& frame, int64_t column = 0) const {
    return frame.input(post_ops_.bias, column);
  }
  const float* residual(const Frame& frame, int64_t position) const {
    return frame.input(post_ops_.residual, position);
  }
  Clamp clamp() const { return clamp_; }

  bool has_second_pass() const { return activate_ != nullptr; }
  /// The second pass, if there is one.
  void finish(float* values, int64_t rows, int64_t columns, int64_t stride) const;

  /// Computes one block of a GEMM on the float32 kernel, activation included.
  void multiply(Gemm& gemm) const;

 private:
  PostOps post_ops_;
  Clamp clamp_;
  MapKernel activate_ = nullptr;
};

/// The part of an activation that kernels apply as they store: all of a Clip, and nothing of any other.
inline Clamp clamp_of(const Operation& activation) {
  return activation.function == "Clip"_fn ? Clamp{activation.alpha, activation.beta} : Clamp{};
}

/// Whole vectors may be read from anywhere among the first `columns`.
inline int64_t padded_bias_size(int64_t columns) {
  return round_up(columns, kPanel) + kPanel;
}

}  // namespace planish::cpu
