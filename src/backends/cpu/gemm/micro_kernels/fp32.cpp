// Micro-kernels for float32 panels.
#include "backends/cpu/gemm/micro_kernel.hpp"

namespace planish::cpu {
namespace {

class Fp32Kernel final : public BoundKernel {
 public:
  Fp32Kernel(const GemmProblem& problem, bool skips_zeros)
      : weights_(problem.weights.values), depth_(problem.taps * problem.depth), skips_zeros_(skips_zeros) {}

  void reserve(int64_t /*rows*/, size_t& own_bytes, size_t& /*shared_bytes*/) override {
    if (skips_zeros_) sparse_ = ScratchArray<std::byte>(own_bytes, kSparseScratchBytes);
  }

  void multiply(const Frame& frame, GemmBlock& block, std::byte* scratch) const override {
    block.gemm.b = frame.input(weights_, block.column * depth_);
    block.gemm.next_b = frame.input(weights_, block.next_column * depth_);
    if (skips_zeros_) block.gemm.sparse_scratch = sparse_.in(scratch);
    multiply_(block.gemm);
  }

 private:
  void (*multiply_)(const Gemm&) = gemm_kernels().multiply;
  InputRef weights_;
  int64_t depth_;
  bool skips_zeros_;
  ScratchArray<std::byte> sparse_;
};

bool expects_zeros(const GemmProblem& problem) {
  return problem.layer != nullptr && problem.layer->skips_zeros && problem.rows >= kMinSparseRows;
}

}  // namespace

MicroKernels fp32_micro_kernels() {
  return {{.name = "fp32, skipping zeros",
           .format = &kFp32Format,
           .bind = bind_kernel<Fp32Kernel, true>,
           .suits = expects_zeros,
           .is_supported = gemm_kernels().can_skip_zeros,
           .tile_columns = kSparseColumns},
          {.name = "fp32", .format = &kFp32Format, .bind = bind_kernel<Fp32Kernel, false>}};
}

}  // namespace planish::cpu
