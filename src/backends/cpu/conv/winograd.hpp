#pragma once

#include "backends/cpu/conv/kernels/winograd.hpp"
#include "backends/cpu/conv/winograd_tiles.hpp"
#include "backends/cpu/gemm/epilogue.hpp"

namespace planish::cpu {

/// For the group of columns that starts at `column`.
inline WinogradStore winograd_store(const Frame& frame, const Epilogue& epilogue, int64_t column) {
  return {.out = frame.output() + column,
          .residual = epilogue.residual(frame, column),
          .bias = epilogue.bias(frame, column),
          .clamp = epilogue.clamp()};
}

/// F(2x2, 3x3) or F(4x4, 3x3), with channels in and out that are multiples of `kPanel`.
Call bind_winograd(const BindRequest& request, const GemmParams& params, const ConvGeometry& geometry);

/// For a 3x3 window of stride 2, with channels in and out that are multiples of `kPanel`.
Call bind_winograd_strided(const BindRequest& request, const GemmParams& params,
                           const ConvGeometry& geometry);

/// How a 1-D kernel is cut up for F(size, 7 - size). A long one has several pieces, each a tile further on,
/// so that they all multiply the same transformed tiles.
struct KernelPieces {
  /// Takes the size that needs the fewest multiplications.
  explicit KernelPieces(int64_t kernel)
      : size(kernel <= 3   ? 4
             : kernel == 5 ? 2
                           : 3),
        count(1 + ceil_div(std::max<int64_t>(kernel - taps(), 0), size)) {}

  int64_t taps() const { return kPoints1d + 1 - size; }
  int64_t piece_of(int64_t tap) const { return std::min(tap / size, count - 1); }
  /// With a dilation, that many tiles are interleaved.
  int64_t tiles(int64_t length, int64_t dilation) const {
    return length / (size * dilation) * dilation + std::min(dilation, length % (size * dilation));
  }

  int64_t size, count;
};

/// Beyond this, the tiles that one output reads are too far apart to be in cache together.
inline constexpr int64_t kMaxDilation1d = 32;

/// For one dimension and stride 1, with channels in and out that are multiples of `kPanel`.
Call bind_winograd_1d(const BindRequest& request, const GemmParams& params, const ConvGeometry& geometry);

}  // namespace planish::cpu
