#pragma once

#include "backends/cpu/conv/geometry.hpp"
#include "backends/cpu/conv/kernels/windows.hpp"
#include "backends/cpu/gemm/epilogue.hpp"

namespace planish::cpu {

/// Computes a depthwise convolution one row of outputs at a time, wherever its input rows may be.
class DepthwiseRows {
 public:
  DepthwiseRows() = default;
  /// For pixels of exactly `channels` channels, in groups of `members`. Unless that is 1, there must be a
  /// `whole_width_tile`. Adds its scratch memory to `bytes`.
  DepthwiseRows(const ConvGeometry& geometry, int64_t channels, int64_t members, size_t& bytes);

  /// The kernel that takes all the taps of a row of the window at once, or null.
  static WindowKernels::DepthwiseTile whole_width_tile(const ConvAxis& width, int64_t channels,
                                                       int64_t members);

  /// Where the caller lists, for each row of the window, its first pixel or null for padding.
  const float** sources(std::byte* scratch) const { return sources_.in(scratch); }
  /// Once per task.
  void prepare(std::byte* scratch) const { std::fill_n(zeros_.in(scratch), channels_, 0.0F); }
  /// Weights are [members, taps, channels].
  void convolve(const float* weights, const float* bias, const Epilogue& epilogue, float* out,
                std::byte* scratch) const;

 private:
  int64_t tile_rows_per_row() const { return is_by_tap_ ? width_.kernel : 1; }
  void list_pixels(int64_t column, std::byte* scratch) const;

  ConvAxis width_;
  int64_t window_rows_ = 0;
  int64_t channels_ = 0;
  /// Without a kernel for the whole width of the window, each tap counts as a row.
  bool is_by_tap_ = false;
  int64_t pixels_per_row_ = 0;
  WindowKernels::DepthwiseTile tile_ = nullptr;
  ScratchArray<const float*> sources_, pixels_;
  ScratchArray<float> zeros_;
};

}  // namespace planish::cpu
