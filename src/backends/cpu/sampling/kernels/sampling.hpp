// Weighted sums of pixels, for the operators that interpolate an image.
#pragma once

#include "backends/cpu/simd/layout.hpp"
#include "ops/movement/grid.hpp"
#include "planish/tensor.hpp"

namespace planish::cpu {

/// `count` outputs, each a weighted sum of `taps` runs of `length` values. Output i has the offsets and
/// weights from `i * taps` on.
template <class Weight>
struct Blend {
  const int64_t* offsets;
  const Weight* weights;
  int64_t taps, count, length;
};

/// `count` outputs, each a weighted sum of `taps` single values. The tables are [tap][output], in rows of
/// `stride`, which is a multiple of `kPanel`. A tap with a negative offset is left out.
struct Gathers {
  int32_t* offsets;
  float* weights;
  int64_t taps, count, stride;
};

/// One axis of an image, and where along it some points lie, in pixels.
struct SampledAxis {
  GridOptions options;
  int64_t size, stride;
  const double* coordinates;
  /// Whether a pixel of weight 0 goes unread, so that a NaN there does not count.
  bool skips_unweighted = false;
};

/// Resizes types other than float32, with sums in float64. Bytes are rounded and clamped.
struct WideBlends {
  void (*widen)(const void* from, const Blend<double>&, double* out) = nullptr;
  void (*narrow)(const double* from, const Blend<double>&, void* out) = nullptr;
};

struct SamplingKernels {
  void (*blend)(const float* from, const Blend<float>&, float* out);
  void (*gather)(const float* from, const Gathers&, float* out);
  /// The same where each output's offset is the last one's, or one more. It reads up to `kPanel` values past
  /// them.
  void (*spread)(const float* from, const Gathers&, float* out);
  /// Combines each tap with each of the pixels round its point along one more axis, which multiplies `taps`.
  void (*add_axis)(const SampledAxis&, Gathers&);
  /// Null functions for a type that has none.
  WideBlends (*wide)(DType);
};

const SamplingKernels& sampling_kernels();

}  // namespace planish::cpu
