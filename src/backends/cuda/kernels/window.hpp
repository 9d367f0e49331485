// Pooling, depthwise convolution, and by the direct method the convolutions that cuDNN is not given. A thread
// makes one or eight channels of one pixel.
#pragma once

#include "backends/cuda/kernels/elementwise.hpp"

namespace planish::cuda {

/// The input that this tap reads for this output, or -1.
PLANISH_DEVICE int32_t tap_source(const WindowAxis& axis, int32_t output, int32_t tap, bool is_transposed) {
  int32_t source = output * axis.stride + tap * axis.dilation - axis.pad;
  if (is_transposed) {
    source = output + axis.pad - tap * axis.dilation;
    source = source % axis.stride == 0 ? source / axis.stride : -1;
  }
  return source >= 0 && source < axis.input ? source : -1;
}

/// Taps that lie in the input or its pads; with `ceil_mode` a window may pass those.
PLANISH_DEVICE int32_t taps_within_pads(const WindowAxis& axis, int32_t output) {
  const int32_t room = axis.pad + axis.input + axis.end_pad - output * axis.stride;
  return smaller(larger((room + axis.dilation - 1) / axis.dilation, 0), axis.kernel);
}

/// One output pixel.
struct Pixel {
  PLANISH_DEVICE Pixel(const SlidingWindow& of, uint32_t index) : sliding(of) {
    PLANISH_UNROLL
    for (int axis = 2; axis >= 0; --axis) {
      place[axis] = static_cast<int32_t>(index % sliding.axes[axis].output);
      index /= sliding.axes[axis].output;
    }
    image = static_cast<int32_t>(index);
  }

  /// Calls `visit(tap, pixel)` for each tap that lies in the input.
  template <class Visit>
  PLANISH_DEVICE void for_each_tap(bool is_transposed, Visit visit) const {
    const WindowAxis &depth = sliding.axes[0], &height = sliding.axes[1], &width = sliding.axes[2];
    for (int32_t d = 0; d < depth.kernel; ++d) {
      const int32_t z = tap_source(depth, place[0], d, is_transposed);
      for (int32_t h = 0; z >= 0 && h < height.kernel; ++h) {
        const int32_t y = tap_source(height, place[1], h, is_transposed);
        for (int32_t w = 0; y >= 0 && w < width.kernel; ++w) {
          const int32_t x = tap_source(width, place[2], w, is_transposed);
          if (x < 0) continue;
          visit((d * height.kernel + h) * width.kernel + w,
                ((image * depth.input + z) * height.input + y) * width.input + x);
        }
      }
    }
  }

  const SlidingWindow& sliding;
  int32_t image;
  int32_t place[3];
};

template <int kCount>
PLANISH_DEVICE void finish_sums(const SlidingWindow& sliding, const Operands& operands, uint32_t position,
                                Pack<float, kCount> sums) {
  const auto add = [&](const void* addend, uint32_t offset) {
    if (addend == nullptr) return;
    const auto values = load_lanes<float, kCount>(sliding.dtype, addend, offset);
    for (int i = 0; i < kCount; ++i) sums.lanes[i] += values.lanes[i];
  };
  add(operands.inputs[kBias], position % sliding.output_channels);
  add(operands.inputs[kResidual], position);
  activate(sliding.activation, sums);
  store_lanes(sliding.dtype, operands.output, position, sums);
}

/// For windows that keep each channel to itself.
template <int kCount>
PLANISH_DEVICE void slide_over_channels(const SlidingWindow& sliding, const Operands& operands,
                                        uint32_t position) {
  using Kind = SlidingWindow::Kind;
  const uint32_t channel = position % sliding.channels;
  const Pixel pixel(sliding, position / sliding.channels);
  Pack<float, kCount> sums;
  for (float& sum : sums.lanes) sum = sliding.kind == Kind::max ? -INFINITY : 0;
  int32_t count = 0;
  pixel.for_each_tap(false, [&](int32_t tap, int32_t source) {
    const auto x =
        load_lanes<float, kCount>(sliding.dtype, operands.inputs[kData], source * sliding.channels + channel);
    if (sliding.kind == Kind::depthwise) {
      const auto weights = load_lanes<float, kCount>(sliding.dtype, operands.inputs[kWeights],
                                                     tap * sliding.channels + channel);
      for (int i = 0; i < kCount; ++i) sums.lanes[i] += x.lanes[i] * weights.lanes[i];
    } else {
      for (int i = 0; i < kCount; ++i)
        sums.lanes[i] =
            sliding.kind == Kind::max ? larger(sums.lanes[i], x.lanes[i]) : sums.lanes[i] + x.lanes[i];
    }
    ++count;
  });
  if (sliding.kind == Kind::mean_with_pads) {
    count = 1;
    for (int axis = 0; axis < 3; ++axis) count *= taps_within_pads(sliding.axes[axis], pixel.place[axis]);
  }
  if (sliding.kind == Kind::mean || sliding.kind == Kind::mean_with_pads) {
    for (float& sum : sums.lanes) sum /= static_cast<float>(larger(count, 1));
  }
  finish_sums(sliding, operands, position, sums);
}

PLANISH_DEVICE void convolve(const SlidingWindow& sliding, const Operands& operands, uint32_t position) {
  const uint32_t filter = position % sliding.output_channels;
  const uint32_t depth = sliding.channels / sliding.groups;
  const uint32_t first_channel = filter / (sliding.output_channels / sliding.groups) * depth;
  const uint32_t taps = sliding.axes[0].kernel * sliding.axes[1].kernel * sliding.axes[2].kernel;
  float sum = 0;
  Pixel(sliding, position / sliding.output_channels)
      .for_each_tap(sliding.kind == SlidingWindow::Kind::transposed_convolution, [&](int32_t tap,
                                                                                     int32_t source) {
        for (uint32_t i = 0; i < depth; ++i) {
          sum += load(sliding.dtype, operands.inputs[kData], source * sliding.channels + first_channel + i) *
                 load(sliding.dtype, operands.inputs[kWeights], (filter * taps + tap) * depth + i);
        }
      });
  finish_sums(sliding, operands, position, Pack<float, 1>{{sum}});
}

PLANISH_ANYWHERE uint32_t item_count(const SlidingWindow& sliding) {
  uint32_t count = sliding.batch * sliding.output_channels / (sliding.has_vectors ? kVector : 1);
  for (const WindowAxis& axis : sliding.axes) count *= axis.output;
  return count;
}

PLANISH_DEVICE void compute(const SlidingWindow& sliding, const Operands& operands, uint32_t item) {
  if (sliding.kind >= SlidingWindow::Kind::convolution) return convolve(sliding, operands, item);
  sliding.has_vectors ? slide_over_channels<kVector>(sliding, operands, item * kVector)
                      : slide_over_channels<1>(sliding, operands, item);
}

}  // namespace planish::cuda
