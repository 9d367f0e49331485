// Pooling, depthwise convolution, and by the direct method the convolutions that cuDNN is not given. A thread
// makes one to four channels of one pixel.
#pragma once

#include "backends/cuda/kernels/elementwise.hpp"

namespace planish::cuda {

/// The input that this tap reads for this output, or -1.
PLANISH_ANYWHERE int32_t tap_source(const WindowAxis& axis, int32_t output, int32_t tap, bool is_transposed) {
  int32_t source = output * axis.stride + tap * axis.dilation - axis.pad;
  if (is_transposed) {
    source = output + axis.pad - tap * axis.dilation;
    source = source % axis.stride == 0 ? source / axis.stride : -1;
  }
  return source >= 0 && source < axis.input ? source : -1;
}

/// Taps that lie in the input or its pads; with `ceil_mode` a window may pass those.
PLANISH_ANYWHERE int32_t taps_within_pads(const WindowAxis& axis, int32_t output) {
  const int32_t room = axis.pad + axis.input + axis.end_pad - output * axis.stride;
  return smaller(larger((room + axis.dilation - 1) / axis.dilation, 0), axis.kernel);
}

/// One output pixel.
struct Pixel {
  PLANISH_ANYWHERE Pixel(const Sweep& of, uint32_t index) : sweep(of) {
    for (int axis = 2; axis >= 0; --axis) {
      place[axis] = static_cast<int32_t>(index % sweep.axes[axis].output);
      index /= sweep.axes[axis].output;
    }
    image = static_cast<int32_t>(index);
  }

  /// Calls `visit(tap, pixel)` for each tap that lies in the input.
  template <class Visit>
  PLANISH_ANYWHERE void for_each_tap(bool is_transposed, Visit visit) const {
    const WindowAxis &depth = sweep.axes[0], &height = sweep.axes[1], &width = sweep.axes[2];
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

  const Sweep& sweep;
  int32_t image;
  int32_t place[3];
};

template <int kCount>
PLANISH_ANYWHERE void finish_sums(const Sweep& sweep, const Operands& operands, uint32_t position,
                                  Pack<float, kCount> sums) {
  const auto add = [&](const void* addend, uint32_t offset) {
    if (addend == nullptr) return;
    const auto values = load_lanes<float, kCount>(sweep.dtype, addend, offset);
    for (int i = 0; i < kCount; ++i) sums.lanes[i] += values.lanes[i];
  };
  add(operands.inputs[kBias], position % sweep.output_channels);
  add(operands.inputs[kResidual], position);
  for (float& sum : sums.lanes) sum = apply(sweep.activation, sum);
  store_lanes(sweep.dtype, operands.output, position, sums);
}

/// For windows that keep each channel to itself.
template <int kCount>
PLANISH_ANYWHERE void sweep_channels(const Sweep& sweep, const Operands& operands, uint32_t position) {
  using Kind = Sweep::Kind;
  const uint32_t channel = position % sweep.channels;
  const Pixel pixel(sweep, position / sweep.channels);
  Pack<float, kCount> sums;
  for (float& sum : sums.lanes) sum = sweep.kind == Kind::max ? -INFINITY : 0;
  int32_t count = 0;
  pixel.for_each_tap(false, [&](int32_t tap, int32_t source) {
    const auto x =
        load_lanes<float, kCount>(sweep.dtype, operands.inputs[kData], source * sweep.channels + channel);
    if (sweep.kind == Kind::depthwise) {
      const auto weights =
          load_lanes<float, kCount>(sweep.dtype, operands.inputs[kWeights], tap * sweep.channels + channel);
      for (int i = 0; i < kCount; ++i) sums.lanes[i] += x.lanes[i] * weights.lanes[i];
    } else {
      for (int i = 0; i < kCount; ++i)
        sums.lanes[i] =
            sweep.kind == Kind::max ? larger(sums.lanes[i], x.lanes[i]) : sums.lanes[i] + x.lanes[i];
    }
    ++count;
  });
  if (sweep.kind == Kind::mean_with_pads) {
    count = 1;
    for (int axis = 0; axis < 3; ++axis) count *= taps_within_pads(sweep.axes[axis], pixel.place[axis]);
  }
  if (sweep.kind == Kind::mean || sweep.kind == Kind::mean_with_pads) {
    for (float& sum : sums.lanes) sum /= static_cast<float>(larger(count, 1));
  }
  finish_sums(sweep, operands, position, sums);
}

PLANISH_ANYWHERE void convolve(const Sweep& sweep, const Operands& operands, uint32_t position) {
  const uint32_t filter = position % sweep.output_channels;
  const uint32_t depth = sweep.channels / sweep.groups;
  const uint32_t first_channel = filter / (sweep.output_channels / sweep.groups) * depth;
  const uint32_t taps = sweep.axes[0].kernel * sweep.axes[1].kernel * sweep.axes[2].kernel;
  float sum = 0;
  Pixel(sweep, position / sweep.output_channels)
      .for_each_tap(sweep.kind == Sweep::Kind::transposed_convolution, [&](int32_t tap, int32_t source) {
        for (uint32_t i = 0; i < depth; ++i) {
          sum += load(sweep.dtype, operands.inputs[kData], source * sweep.channels + first_channel + i) *
                 load(sweep.dtype, operands.inputs[kWeights], (filter * taps + tap) * depth + i);
        }
      });
  finish_sums(sweep, operands, position, Pack<float, 1>{{sum}});
}

PLANISH_ANYWHERE uint32_t item_count(const Sweep& sweep) {
  uint32_t count = sweep.batch * sweep.output_channels / (sweep.has_lanes ? kLanes : 1);
  for (const WindowAxis& axis : sweep.axes) count *= axis.output;
  return count;
}

PLANISH_ANYWHERE void compute(const Sweep& sweep, const Operands& operands, uint32_t item) {
  if (sweep.kind >= Sweep::Kind::convolution) return convolve(sweep, operands, item);
  sweep.has_lanes ? sweep_channels<kLanes>(sweep, operands, item * kLanes)
                  : sweep_channels<1>(sweep, operands, item);
}

}  // namespace planish::cuda
