#pragma once

#include "backends/cpu/conv/geometry.hpp"
#include "backends/cpu/conv/kernels/winograd.hpp"
#include "backends/cpu/gemm/kernels/narrow.hpp"

namespace planish::cpu {

/// Computes by the direct method the outputs that a `WinogradGuard` has rejected. The kernel's own taps are
/// not kept, so it recovers them from the transformed weights, one tap at a time.
class WinogradFallback {
 public:
  WinogradFallback() = default;
  /// For tiles of `tile_size` outputs along each axis, and blocks of at most `block_outputs`. Adds to a
  /// task's scratch memory.
  WinogradFallback(const BindRequest& request, const GemmParams& params, const ConvGeometry& geometry,
                   int64_t tile_size, int64_t block_outputs, size_t& scratch_bytes);

  /// With an empty list, for one block and one group of columns.
  WinogradGuard guard(const Frame& frame, Range columns, std::byte* scratch) const {
    return {frame.input(gains_, columns.first), noise_floor_, rejected_.in(scratch)};
  }

  /// Stores what the kernels left out, now that they have moved `guard.rejected` to the end of their list.
  void complete(const Frame& frame, Range columns, const WinogradGuard& guard, const WinogradStore& to,
                std::byte* scratch) const;

 private:
  /// An output pixel that is to be computed.
  struct Row {
    RejectedOutput output;
    /// Where its window's first tap is: the first row of its image within the batch, and the position in that
    /// image.
    int64_t first_row, y, x;
  };

  /// The rows of one of the convolution's groups, which all read the same channels.
  struct Batch {
    /// Of the block.
    Range columns;
    /// Of the group, counted from `columns.first`.
    Range own_columns;
    /// At the group's first channel.
    const float* input;
    std::span<const Row> rows{};
  };

  /// Each point's share in a tap of the kernel.
  struct Term {
    int64_t point;
    float coefficient;
  };

  Row row_of(RejectedOutput output) const;
  /// Null in the padding.
  const float* pixel_under(const Row& row, int64_t kernel_y, int64_t kernel_x, const float* input) const;
  bool reads_only_zeros(const Row& row, const float* input) const;
  size_t list_terms(int64_t kernel_y, int64_t kernel_x, std::span<Term> terms) const;
  void recover_tap(const Frame& frame, const Batch& batch, Range panels, int64_t kernel_y, int64_t kernel_x,
                   std::byte* scratch) const;
  void convolve(const Frame& frame, const Batch& batch, const WinogradStore& to, std::byte* scratch) const;

  ConvGeometry geometry_;
  int64_t tile_size_ = 0, columns_ = 0, groups_ = 0, depth_ = 0;
  bool is_1d_ = false;
  /// Null where the weights are floats.
  const Float16Format* float16_ = nullptr;
  InputRef weights_, gains_;
  float noise_floor_ = 0;
  ScratchArray<RejectedOutput> rejected_;
  ScratchArray<Row> rows_;
  ScratchArray<const float*> pixels_;
  ScratchArray<float> zeros_, widened_, tap_, sums_;
};

}  // namespace planish::cpu
