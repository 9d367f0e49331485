// The packed weights of a product, in whichever of their formats lowering left them.
#pragma once

#include "backends/cpu/gemm/kernels/narrow.hpp"
#include "backends/cpu/tasks.hpp"

namespace planish::cpu {

/// Packed bfloat16 weights for the dot product have this type, and the shape [panels, pairs of rows, kPanel].
inline constexpr DType kPairType = DType::uint32;

/// Null unless the type is float16 or bfloat16.
const Float16Format* float16_format(DType dtype);

/// Inputs 1, `kBlockScales` and `kBlockZeros` of a step. `zero_type` is undefined if it lacks the last.
BlockWeights block_weights(const Frame& frame, const BlockLayout& layout, DType zero_type, float common_zero);

/// Multiplies on the fp32 kernel by weights that are made floats a slice at a time, each just before its use.
class Widening {
 public:
  /// Writes `count` rows of one of the product's panels, and returns where the next panel has them.
  using Widen = FunctionRef<const void*(int64_t panel, int64_t first, int64_t count, float* out)>;

  Widening() = default;
  /// `stretch` is the depth of one tap if the left side comes as indirection, and otherwise 0.
  Widening(size_t& scratch_bytes, int64_t stretch);

  void multiply(const Gemm& whole, std::byte* scratch, Widen widen) const;
  void multiply(const Gemm& whole, std::byte* scratch, const BlockWeights& weights,
                int64_t first_panel) const;

 private:
  ScratchArray<float> floats_;
};

/// Input 1 of a step: panels of floats, of halves or of pairs.
class Weights {
 public:
  Weights() = default;
  /// For products of `rows` in all, of which a task has at most `task_rows`; only pairs need to know that.
  /// Adds to a task's scratch memory.
  Weights(const BindRequest& request, size_t& scratch_bytes, int64_t rows = INT64_MAX, int64_t task_rows = 0,
          int64_t stretch = 0);

  /// The kernel's name, with a word for any format but floats.
  std::string describe(std::string_view kernel) const;

  /// Takes the place of `gemm.b` and `gemm.next_b`, which start at these columns of all that is packed.
  void multiply(Gemm& gemm, const Frame& frame, int64_t column, int64_t next_column,
                std::byte* scratch) const {
    if (dtype_ != DType::float32) return multiply_narrow(gemm, frame, column, scratch);
    gemm.b = frame.input(1) + column * gemm.taps * gemm.depth;
    gemm.next_b = frame.input(1) + next_column * gemm.taps * gemm.depth;
    if (skips_zeros_) gemm.sparse_scratch = sparse_.in(scratch);
    gemm_kernels().multiply(gemm);
  }

 private:
  void multiply_narrow(const Gemm& gemm, const Frame& frame, int64_t column, std::byte* scratch) const;
  void multiply_pairs(const Gemm& whole, const uint32_t* b, std::byte* scratch) const;

  DType dtype_ = DType::float32;
  /// Decided for the step, so that a row's sums do not depend on the task that it falls to.
  bool has_few_rows_ = false;
  bool skips_zeros_ = false;
  ScratchArray<std::byte> sparse_;
  Widening widening_;
  ScratchArray<uint16_t> rounded_;
};

}  // namespace planish::cpu
