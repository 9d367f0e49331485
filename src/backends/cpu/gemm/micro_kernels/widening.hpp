#pragma once

#include "backends/cpu/gemm/micro_kernel.hpp"

namespace planish::cpu {

/// Multiplies on the float32 kernel by smaller weights, which it converts a slice at a time, just before use.
class Widening {
 public:
  /// Writes `count` rows of one of the block's panels as floats. Returns where the next panel stores those
  /// rows, to be prefetched.
  using Widen = FunctionRef<const void*(int64_t panel, int64_t first, int64_t count, float* out)>;

  explicit Widening(const GemmProblem& problem) : tap_depth_(problem.is_indirect ? problem.depth : 0) {}

  void reserve(size_t& own_bytes);
  void multiply(const Gemm& whole, std::byte* scratch, Widen widen) const;

 private:
  int64_t tap_depth_;
  ScratchArray<float> floats_;
};

}  // namespace planish::cpu
