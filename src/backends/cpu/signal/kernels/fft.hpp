// The discrete Fourier transform of several signals side by side, one in each lane. It computes in float64,
// since models take logarithms and phases of bins that are far below the peak.
#pragma once

#include <array>
#include <span>

#include "backends/cpu/simd/layout.hpp"

namespace planish::cpu {

/// The factors that a length may have, in the order in which to try them.
inline constexpr std::array<int64_t, 5> kFftRadices{4, 2, 3, 5, 7};
inline constexpr int64_t kMaxFftLines = 8;

/// Lines of `count` numbers that lie `stride` floats apart, each of one part or of a real and an imaginary
/// one.
struct FftLayout {
  int64_t count, stride, parts;
};

struct Fft {
  int64_t length = 0;
  std::span<const int64_t> radices{};
  /// exp(-2 pi i k / length), as pairs.
  const double* roots = nullptr;
  /// An input is cut, or filled with zeros, to the length.
  FftLayout input{}, output{};
  /// May be null.
  const float* window = nullptr;
  bool is_inverse = false;
  /// Whether the input is the first half of the spectrum of a real signal.
  bool is_half = false;
};

struct FftKernels {
  /// Transforms `lines` lines. `scratch` has room for `4 * length * lines` values.
  void (*transform)(const Fft&, const float* const* inputs, float* const* outputs, double* scratch);
  int64_t lines;
};

const FftKernels& fft_kernels();

}  // namespace planish::cpu
