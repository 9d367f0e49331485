#include "backends/cpu/conv/depthwise_rows.hpp"

#include <utility>

#include "base/cancellation.hpp"

namespace planish::cpu {

WindowKernels::DepthwiseTile DepthwiseRows::whole_width_tile(const ConvAxis& width, int64_t channels,
                                                             int64_t members) {
  if (width.dilation != 1 || channels < kPanel) return nullptr;
  return window_kernels().depthwise(width.kernel, width.stride, members);
}

DepthwiseRows::DepthwiseRows(const ConvGeometry& geometry, int64_t channels, int64_t members, size_t& bytes)
    : width_(geometry.width), window_rows_(geometry.window_rows()), channels_(channels) {
  tile_ = whole_width_tile(width_, channels, members);
  is_by_tap_ = tile_ == nullptr;
  if (is_by_tap_) tile_ = window_kernels().depthwise(1, 1, 1);
  pixels_per_row_ = is_by_tap_ ? kDepthwiseWidth : (kDepthwiseWidth - 1) * width_.stride + width_.kernel;
  sources_ = ScratchArray<const float*>(bytes, window_rows_);
  pixels_ = ScratchArray<const float*>(bytes, geometry.taps() * pixels_per_row_);
  zeros_ = ScratchArray<float>(bytes, channels);
}

void DepthwiseRows::list_pixels(int64_t column, std::byte* scratch) const {
  const int64_t step = is_by_tap_ ? width_.stride : 1;
  const int64_t count = pixels_per_row_;
  const int64_t channels = channels_;
  const float* const zeros = zeros_.in(scratch);
  const float** pixel = pixels_.in(scratch);
  for (const float* line : std::span(sources(scratch), static_cast<size_t>(window_rows_))) {
    const auto length = static_cast<uint64_t>(line != nullptr ? width_.input : 0);
    for (int64_t row = 0; row < tile_rows_per_row(); ++row) {
      for (int64_t i = 0, x = width_.source(column, row); i < count; ++i, x += step) {
        *pixel++ = static_cast<uint64_t>(x) < length ? line + x * channels : zeros;
      }
    }
  }
}

void DepthwiseRows::convolve(const float* weights, const float* bias, const Epilogue& epilogue, float* out,
                             std::byte* scratch) const {
  Depthwise tile{.channels = channels_,
                 .kernel_rows = window_rows_ * tile_rows_per_row(),
                 .pixels = pixels_.in(scratch),
                 .weights = weights,
                 .bias = bias,
                 .clamp = epilogue.clamp()};
  const std::span lines(sources(scratch), static_cast<size_t>(window_rows_));
  const bool has_all_rows = std::ranges::count(lines, nullptr) == 0;
  bool was_inside = false;
  for (int64_t column = 0; column < width_.output; column += kDepthwiseWidth) {
    const bool is_inside = has_all_rows && width_.source(column, 0) >= 0 &&
                           width_.source(column + kDepthwiseWidth - 1, width_.kernel - 1) < width_.input;
    const bool slides = std::exchange(was_inside, is_inside) && is_inside;
    tile.offset = slides ? tile.offset + kDepthwiseWidth * width_.stride * channels_ : 0;
    if (!slides) list_pixels(column, scratch);
    if (is_by_tap_) count_work(tile.kernel_rows * channels_);
    tile.outputs = std::min(kDepthwiseWidth, width_.output - column);
    tile.out = out + column * channels_;

    tile_(tile);
  }
  count_work(width_.output * channels_);
  epilogue.finish(out, width_.output, channels_, channels_);
}

}  // namespace planish::cpu
