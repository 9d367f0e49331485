// Weights in the order in which the kernels read them, which is the same on every target.
#pragma once

#include "graph/graph.hpp"

namespace planish::cpu {

/// Hands out packed weights from a few large blocks, so that they lie on huge pages, in the order of their
/// use.
class WeightStore {
 public:
  explicit WeightStore(const Graph& graph);

  /// `matrix[row * row_stride + column * column_stride]`, `count` times over at steps of `matrix_stride`. The
  /// result is [panels, rows, kPanel].
  Tensor matrices(const float* matrix, int64_t rows, int64_t columns, int64_t row_stride,
                  int64_t column_stride, int64_t count = 1, int64_t matrix_stride = 0);

  /// These take Conv's [outputs, channels, kernel...].
  Tensor convolution(const Tensor& weights, int64_t groups);
  Tensor depthwise(const Tensor& weights);
  Tensor winograd(const Tensor& weights, int64_t tile_size, int64_t groups);
  Tensor winograd_1d(const Tensor& weights);
  Tensor winograd_strided(const Tensor& weights);

  /// For weights that the caller packs.
  Tensor allocate(Shape shape, DType dtype = DType::float32);

 private:
  /// `transform` is [pieces, points, taps]. Each point's matrix has the pieces one below the other.
  Tensor transformed(const Tensor& weights, const std::vector<float>& transform, int64_t pieces,
                     int64_t groups);

  size_t block_bytes_ = 0;
  std::shared_ptr<void> block_;
  size_t used_ = 0;
  size_t capacity_ = 0;
};

/// The values, or zeros, padded as kernels expect of a bias.
Tensor padded_bias(const Tensor* values, int64_t columns);

}  // namespace planish::cpu
