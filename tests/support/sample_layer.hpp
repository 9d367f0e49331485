// A dense layer that runs on one given micro-kernel, for the test and the benchmark of the whole list.
#pragma once

#include "backends/cpu/gemm/micro_kernel.hpp"

namespace planish::testing {

/// [m, k] by [k, n]. Data and weights are small multiples of a half, so every format holds them exactly and
/// every sum is exact. Half of the data is zeros.
class SampleLayer {
 public:
  SampleLayer(const cpu::MicroKernel& kernel, int64_t m, int64_t n, int64_t k);

  /// False if the kernel turns down a layer of these sizes.
  bool is_bound() const { return static_cast<bool>(call_.run); }
  /// On one thread.
  const Tensor& run();
  /// What the reference kernels give.
  Tensor expected() const;

 private:
  Graph source_, lowered_;
  Tensor data_, result_, scratch_;
  std::vector<const void*> inputs_;
  Call call_;
};

}  // namespace planish::testing
