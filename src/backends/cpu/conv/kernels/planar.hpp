// Convolution and pooling of channels-first images, with vectors along the width.
#pragma once

#include <span>

#include "backends/cpu/simd/layout.hpp"

namespace planish::cpu {

/// The kernels work on whole register tiles, so they read and write up to this many floats past a run.
inline constexpr int64_t kPlanarSlack = 8 * kPanel;
/// The most output channels of one call.
inline constexpr int64_t kPlanarChannels = 4;

/// Where one term of a sum finds its run of data, and its weight.
struct PlanarTap {
  int32_t data, weight;
};

/// out[channel][i] = bias[channel] + the sum over the taps of weights[channel][tap.weight] * data[tap.data +
/// i].
struct PlanarSums {
  const float* data = nullptr;
  std::span<const PlanarTap> taps;
  int64_t count = 0;
  float* out = nullptr;
  int64_t channels = 1, out_stride = 0;
  const float* weights = nullptr;
  int64_t weight_stride = 0;
  /// May be null.
  const float* bias = nullptr;
};

/// `rows` runs of `count` floats, with a stride between rows and a step between floats on each side.
struct RowCopy {
  int64_t rows, count;
  const float* from;
  int64_t from_stride, from_step;
  float* to;
  int64_t to_stride, to_step;
};

struct PlanarKernels {
  void (*sum)(const PlanarSums&);
  /// The maximum of the data, for one channel. It has no weights.
  void (*max)(const PlanarSums&);
  /// These touch nothing past their rows.
  void (*copy_rows)(const RowCopy&);
  void (*add_rows)(const RowCopy&);
  /// Divides each value by the product of its column's count, its row's and `factor`, or by 1 if that is 0.
  void (*average)(const RowCopy&, const float* column_counts, const float* row_counts, float factor);
};

const PlanarKernels& planar_kernels();

}  // namespace planish::cpu
