#pragma once

#include "backends/cpu/conv/geometry.hpp"
#include "backends/cpu/tasks.hpp"

namespace planish::cpu {

/// Makes a convolution a matrix product, whose rows are lists of pointers into the image: `taps` indirection
/// of `depth` values each. `T` is float or uint8_t.
template <class T>
class IndirectionBuffer {
 public:
  IndirectionBuffer(const ConvGeometry& geometry, int64_t groups);

  /// Takes scratch memory for this many rows, after `bytes` of others'.
  void reserve(int64_t rows, size_t& bytes);
  /// Gives `[tap * rows.count + row]`. `image` points at the first channel of a group.
  const T* const* list(const T* image, Range rows, T padding, std::byte* scratch) const;

  int64_t taps() const { return geometry_.window_rows() * taps_per_line_; }
  int64_t depth() const { return depth_; }

 private:
  const T* padded(const T* line, int64_t x, const T* padding, T*& spare) const;

  ConvGeometry geometry_;
  /// Whether each line of a window is one stretch.
  bool merges_width_;
  int64_t taps_per_line_, depth_;
  ScratchArray<const T*> list_;
  ScratchArray<T> padding_, edges_;
};

}  // namespace planish::cpu
