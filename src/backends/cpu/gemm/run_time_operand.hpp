#pragma once

#include "backends/cpu/gemm/micro_kernel.hpp"

namespace planish::cpu {

/// The right side of some GEMMs, which each task packs into its scratch memory, in any precision that has a
/// `run_time_format`.
class RunTimeOperand {
 public:
  RunTimeOperand() = default;
  /// For up to these sizes. `rows` are those of the left side that are multiplied at once.
  RunTimeOperand(const BindRequest& request, Precision precision, int64_t rows, int64_t depth,
                 int64_t columns, size_t& own_bytes);

  /// Takes `b[row * row_stride + column * column_stride]`.
  void pack(const float* b, int64_t depth, int64_t columns, int64_t row_stride, int64_t column_stride,
            std::byte* scratch) const;
  /// By what was last packed, in place of `gemm.b`.
  void multiply(const Gemm& gemm, std::byte* scratch) const;

 private:
  const WeightFormat* format_ = nullptr;
  /// Null for float32.
  std::shared_ptr<const BoundKernel> kernel_;
  ScratchArray<float> floats_;
  ScratchArray<int32_t> words_;
  /// False where the format cannot hold what was packed, so that the floats are used.
  ScratchArray<bool> is_narrowed_;
};

}  // namespace planish::cpu
