// The float32 micro-kernel of 8 x 12, for NEON.
#include <numeric>

#include "backends/cpu/gemm/kernels/neon.hpp"
#include "backends/cpu/gemm/micro_kernel.hpp"

namespace planish::cpu {
namespace {

class InterleavedKernel final : public BoundKernel {
 public:
  explicit InterleavedKernel(const GemmProblem& problem)
      : weights_(problem.weights.values), depth_(problem.taps * problem.depth) {}

  void reserve(int64_t rows, size_t& own_bytes, size_t& /*shared_bytes*/) override {
    rows_ = ScratchArray<float>(own_bytes, round_up(rows, kInterleavedRows) * std::min(depth_, kDepthBlock));
  }

  void multiply(const Frame& frame, GemmBlock& block, std::byte* scratch) const override {
    block.gemm.b = frame.input(weights_, block.column * depth_);
    neon_kernels().multiply_interleaved(block.gemm, rows_.in(scratch));
  }

 private:
  InputRef weights_;
  int64_t depth_;
  ScratchArray<float> rows_;
};

/// Both sides are copied first, which only a large layer repays.
bool repays_interleaving(const GemmProblem& problem) {
  return problem.layer != nullptr && problem.rows >= 4 * kInterleavedRows &&
         problem.weights.columns / problem.layer->groups() >= 8 * kInterleavedColumns;
}

}  // namespace

MicroKernels interleaved_micro_kernels() {
  return {{.name = "fp32, 8 x 12",
           .format = &kFp32Format,
           .bind = bind_kernel<InterleavedKernel>,
           .suits = repays_interleaving,
           .is_supported = neon_kernels().multiply_interleaved != nullptr,
           .tile_columns = std::lcm(kInterleavedColumns, kPanel)}};
}

}  // namespace planish::cpu
