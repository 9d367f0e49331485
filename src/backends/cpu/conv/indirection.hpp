#pragma once

#include "backends/cpu/conv/geometry.hpp"
#include "backends/cpu/tasks.hpp"

namespace planish::cpu {

/// The indirection buffer that makes a convolution a GEMM without im2col. Each row of the GEMM is `taps`
/// pointers into the image, each to `depth` values. `T` is float, uint16_t or uint8_t.
template <class T>
class IndirectionBuffer {
 public:
  IndirectionBuffer(const ConvGeometry& geometry, int64_t groups);

  /// Adds scratch memory for this many rows to `bytes`.
  void reserve(int64_t rows, size_t& bytes);
  /// Gives `[tap * rows.count + row]`. `image` points at the first channel of a group.
  const T* const* list(const T* image, Range rows, T padding, std::byte* scratch) const;

  int64_t taps() const { return geometry_.window_rows() * taps_per_row_; }
  int64_t depth() const { return depth_; }

 private:
  const T* padded(const T* pixels, int64_t x, const T* padding, T*& spare) const;

  ConvGeometry geometry_;
  /// Whether a whole row of the window counts as one tap, since its pixels are contiguous.
  bool merges_width_;
  int64_t taps_per_row_, depth_;
  ScratchArray<const T*> list_;
  ScratchArray<T> padding_, edges_;
};

}  // namespace planish::cpu
