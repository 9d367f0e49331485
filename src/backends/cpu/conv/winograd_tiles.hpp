#pragma once

#include <numeric>

#include "backends/cpu/conv/geometry.hpp"
#include "backends/cpu/conv/kernels/winograd.hpp"
#include "backends/cpu/simd/layout.hpp"
#include "backends/cpu/tasks.hpp"

namespace planish::cpu {

/// The output channels that are finished together: `kWinogradColumns`, or fewer to hold whole groups in whole
/// panels. 0 if no number fits.
inline int64_t winograd_columns(int64_t columns, int64_t groups) {
  const int64_t unit = groups == 1 ? kPanel : std::lcm(columns / groups, kPanel);
  return kWinogradColumns / unit * unit;
}

/// The tiles of a convolution by F(size x size, 3 x 3), and their split over cache and threads. Channels in
/// and out are multiples of `kPanel`.
struct WinogradTiles {
  static constexpr int64_t kMaxPoints = 36;

  /// The outputs of one tile.
  struct Place {
    /// In the whole batch.
    int64_t first_pixel;
    int64_t rows, columns;
  };

  /// A transformed input value takes `point_bytes`, and a sum takes four. Its scratch memory comes after
  /// `own_bytes` of the caller's.
  WinogradTiles(const BindRequest& request, const GemmParams& params, const ConvGeometry& given_geometry,
                int64_t point_bytes, size_t own_bytes, size_t shared_bytes = 0);

  Place place_of(int64_t tile) const;
  /// In tiles.
  int64_t longest_block() const { return blocks_.longest(); }

  /// The pixels under a tile, row by row.
  template <class T>
  std::array<const T*, kMaxPoints> pixels_of(int64_t tile, const T* image, const T* padding) const {
    const auto [batch, row, column] = corner_of(tile);
    std::array<const T*, kMaxPoints> pixels;
    const T** pixel = pixels.data();
    for (int64_t y = row - geometry.height.pad, bottom = y + size + 2; y < bottom; ++y) {
      const int64_t line = (batch * geometry.height.input + y) * geometry.width.input;
      const auto length = static_cast<uint64_t>(geometry.height.holds(y) ? geometry.width.input : 0);
      for (int64_t x = column - geometry.width.pad, right = x + size + 2; x < right; ++x)
        *pixel++ = static_cast<uint64_t>(x) < length ? image + (line + x) * geometry.channels : padding;
    }
    return pixels;
  }

  /// Has each block of tiles transformed into `points`, and then finished for each group of columns. In a
  /// grouped convolution these read only the channels of the same numbers, which are then transformed apart.
  void run(const Frame& frame,
           FunctionRef<void(Range tiles, Range channels, std::byte* points, std::byte* scratch)> transform,
           FunctionRef<void(Range tiles, Range columns, const std::byte* points, std::byte* scratch)> finish)
      const;

  ConvGeometry geometry;
  int64_t size, points, columns;
  /// Of a transformed tile.
  int64_t channels;
  /// In values.
  int64_t point_stride, product_stride;
  ScratchArray<std::byte> products;
  ParallelFor parallel_for;

 private:
  std::array<int64_t, 3> corner_of(int64_t tile) const {
    const int64_t band = tile / across_;
    return {band / down_, band % down_ * size, tile % across_ * size};
  }

  int64_t point_bytes_, across_, down_, column_step_;
  bool is_grouped_;
  Parts blocks_;
  /// On a small image the threads divide the output channels, and so the weights, instead of the tiles.
  bool shares_points_;
  ScratchArray<std::byte> transformed_;
};

}  // namespace planish::cpu
