#pragma once

#include "backends/cpu/conv/geometry.hpp"
#include "backends/cpu/conv/kernels/windows.hpp"
#include "backends/cpu/gemm/epilogue.hpp"

namespace planish::cpu {

/// Computes a depthwise convolution one line of outputs at a time, wherever its input lines may be.
class DepthwiseRows {
 public:
  DepthwiseRows() = default;
  /// Works on `channels` channels of pixels that hold just those, in groups of `members`, which needs a
  /// `whole_width_tile` unless it is 1. Takes its scratch memory after `bytes` of others'.
  DepthwiseRows(const ConvGeometry& geometry, int64_t channels, int64_t members, size_t& bytes);

  /// The kernel that takes all the taps of a line of the window at once, or null.
  static WindowKernels::DepthwiseTile whole_width_tile(const ConvAxis& width, int64_t channels,
                                                       int64_t members);

  /// Where the caller lists, for each line of the window, its first pixel or null for padding.
  const float** sources(std::byte* scratch) const { return sources_.in(scratch); }
  /// Once per task.
  void prepare(std::byte* scratch) const { std::fill_n(zeros_.in(scratch), channels_, 0.0F); }
  /// Weights are [members, taps, channels].
  void convolve(const float* weights, const float* bias, const Epilogue& epilogue, float* out,
                std::byte* scratch) const;

 private:
  int64_t rows_per_line() const { return is_by_tap_ ? width_.kernel : 1; }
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
