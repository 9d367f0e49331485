// Depthwise convolution and pooling.
#pragma once

#include "backends/cpu/simd/layout.hpp"

namespace planish::cpu {

/// Outputs of a depthwise tile. It divides the widths that 224-pixel networks have.
inline constexpr int64_t kDepthwiseWidth = 7;

/// The many weights of a group would otherwise lie a whole pixel apart, and fall in few sets of the cache.
constexpr bool has_weights_in_panels(int64_t channels, int64_t members) {
  return members > 1 && channels % kPanel == 0;
}

/// Neighbouring outputs of a depthwise convolution, channels last; or of one whose groups have a few members.
struct Depthwise {
  int64_t channels = 0;
  /// At most `kDepthwiseWidth`.
  int64_t outputs = 0;
  int64_t kernel_rows = 0;
  /// For each kernel row, the `(kDepthwiseWidth - 1) * stride + width` pixels that the tile passes over.
  const float* const* pixels = nullptr;
  /// Added to each of them, so that one list serves all the tiles inside a row.
  int64_t offset = 0;
  /// [member][kernel_rows][width][channels], or that matrix in panels.
  const float* weights = nullptr;
  /// Padded to whole panels.
  const float* bias = nullptr;
  Clamp clamp{};
  float* out = nullptr;
};

struct WindowKernels {
  using DepthwiseTile = void (*)(const Depthwise&);
  /// For a kernel of this width and stride and groups of this size, or null. With all three 1 it is always
  /// there, and serves for any window whose taps are listed as rows; the others need at least `kPanel`
  /// channels.
  DepthwiseTile (*depthwise)(int64_t width, int64_t stride, int64_t members);
  void (*max_of)(const float* const* pixels, int64_t count, int64_t channels, float* out);
  void (*mean_of)(const float* const* pixels, int64_t count, int64_t channels, float divisor, float* out);
};

const WindowKernels& window_kernels();

}  // namespace planish::cpu
