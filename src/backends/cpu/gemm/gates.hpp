#pragma once

#include "backends/cpu/gemm/epilogue.hpp"
#include "backends/cpu/gemm/micro_kernel.hpp"

namespace planish::cpu {

/// Applies `GemmParams::gates`. Scaling each channel of an image is the same as scaling each row of the
/// weights for that image, so it scales whichever is much smaller.
class Gates {
 public:
  Gates() = default;
  Gates(const GemmProblem& problem, const GemmBlocks& blocks, size_t& own_bytes);

  bool scales_weights() const { return scales_weights_; }
  bool scales_rows() const { return gates_ && !scales_weights_; }

  /// Takes the place of the block's `a`.
  const float* scaled_rows(const Frame& frame, const GemmBlock& block, std::byte* scratch) const;
  /// Computes the block from scaled weights.
  void multiply(const Frame& frame, const GemmBlock& block, const Epilogue& epilogue,
                std::byte* scratch) const;

 private:
  /// Calls `visit(rows, gates)` for each image that the block reaches. The rows count within the block.
  template <class Visit>
  void for_each_image(const Frame& frame, const GemmBlock& block, Visit visit) const;

  InputRef gates_, weights_;
  int64_t image_rows_ = 0;
  bool scales_weights_ = false;
  ScratchArray<float> scaled_;
};

}  // namespace planish::cpu
