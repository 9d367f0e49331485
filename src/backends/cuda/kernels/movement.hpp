// Kernels that move data, and Resize, which blends it on the way.
#pragma once

#include "backends/cuda/kernels/teams.hpp"

namespace planish::cuda {

/// Writes zeros if `from` is negative.
PLANISH_DEVICE void move_unit(int32_t unit, const void* source, int32_t from, void* result, int32_t to) {
  const auto move = [&](auto zero) {
    using Unit = decltype(zero);
    pack_at<Unit>(result, to).lanes[0] = from < 0 ? zero : pack_at<Unit>(source, from).lanes[0];
  };
  if (unit == 16) return move(Pack<uint32_t, 4>{});
  if (unit == 8) return move(uint64_t{});
  if (unit == 4) return move(uint32_t{});
  unit == 2 ? move(uint16_t{}) : move(uint8_t{});
}

PLANISH_ANYWHERE uint32_t item_count(const Copy& copy) {
  return copy.grid.count;
}

PLANISH_DEVICE void compute(const Copy& copy, const Operands& operands, uint32_t item) {
  move_unit(copy.unit, operands.inputs[0], copy.from + copy.grid.offset(0, item), operands.output,
            copy.to + copy.grid.offset(1, item));
}

PLANISH_ANYWHERE uint32_t item_count(const Gather& gather) {
  return gather.grid.count;
}

PLANISH_DEVICE void compute(const Gather& gather, const Operands& operands, uint32_t item) {
  int32_t from = gather.grid.offset(0, item);
  const int32_t tuple = gather.grid.offset(1, item);
  for (int i = 0; i < gather.tuple_size && from >= 0; ++i) {
    const int64_t index = gather.index_type == DType::int64
                              ? pack_at<int64_t>(operands.inputs[1], tuple + i).lanes[0]
                              : pack_at<int32_t>(operands.inputs[1], tuple + i).lanes[0];
    const int32_t length = gather.lengths[i];
    const bool is_in_range = index >= -length && index < length;
    from = is_in_range ? from + static_cast<int32_t>(index < 0 ? index + length : index) * gather.strides[i]
                       : -1;
  }
  if (from < 0) *operands.fault = 1;
  move_unit(gather.unit, operands.inputs[0], from, operands.output, static_cast<int32_t>(item));
}

PLANISH_ANYWHERE uint32_t item_count(const Blend& blend) {
  return blend.lines.outer * blend.output_length * blend.lines.inner;
}

PLANISH_DEVICE void compute(const Blend& blend, const Operands& operands, uint32_t item) {
  const Lines& lines = blend.lines;
  const uint32_t first_tap = item / lines.inner % blend.output_length * blend.taps;
  const uint32_t start =
      item / lines.inner / blend.output_length * lines.length * lines.inner + item % lines.inner;
  // Unlike 0, this changes nothing that is added to it.
  float sum = -0.0F;
  for (uint32_t tap = first_tap; tap < first_tap + blend.taps; ++tap) {
    const int32_t source = static_cast<const int32_t*>(operands.inputs[1])[tap];
    sum += static_cast<const float*>(operands.inputs[2])[tap] *
           load(blend.input_type, operands.inputs[0], start + source * lines.inner);
  }
  store(blend.output_type, operands.output, item, sum);
}

PLANISH_ANYWHERE uint32_t item_count(const Concatenation& joined) {
  return joined.rows * joined.starts[joined.input_count];
}

PLANISH_DEVICE void compute(const Concatenation& joined, const Operands& operands, uint32_t item) {
  const uint32_t row = item / joined.starts[joined.input_count],
                 column = item % joined.starts[joined.input_count];
  int input = 0;
  while (column >= joined.starts[input + 1]) ++input;
  const uint32_t start = joined.starts[input], length = joined.starts[input + 1] - start;
  move_unit(joined.unit, operands.inputs[input], row * length + column - start, operands.output, item);
}

template <int kCount>
PLANISH_DEVICE void pad_pixel(const ChannelPadding& padding, const Operands& operands, uint32_t pixel) {
  const int32_t start = padding.pixels.offset(0, pixel);
  Pack<float, kCount> values{};
  PLANISH_UNROLL
  for (int i = 0; i < kCount; ++i) {
    if (i < padding.channels)
      values.lanes[i] = load(padding.input_type, operands.inputs[0], start + i * padding.channel_stride);
  }
  store_lanes(padding.output_type, operands.output, pixel * kCount, values);
}

PLANISH_ANYWHERE uint32_t item_count(const ChannelPadding& padding) {
  return padding.pixels.count;
}

PLANISH_DEVICE void compute(const ChannelPadding& padding, const Operands& operands, uint32_t item) {
  padding.padded_channels == kVector ? pad_pixel<kVector>(padding, operands, item)
                                     : pad_pixel<kLanes>(padding, operands, item);
}

/// A block of threads transposes one of these, so that a warp reads neighbours and writes neighbours.
template <class Unit>
struct TransposedTile {
  static constexpr int32_t kSide = kWarp;
  /// The padding, of at least 4 bytes, spreads a column over all the banks.
  Unit units[kSide][kSide + (sizeof(Unit) < 4 ? 4 / sizeof(Unit) : 1)];
};

PLANISH_ANYWHERE uint32_t tile_count(int32_t length) {
  return (length + kWarp - 1) / kWarp;
}

template <class Unit>
PLANISH_DEVICE void transpose_tile(const Transposition& job, const Operands& operands) {
  constexpr int32_t kSide = TransposedTile<Unit>::kSide;
  auto& tile = shared_memory_as<TransposedTile<Unit>>().units;
  const uint32_t across = tile_count(job.columns), down = tile_count(job.rows);
  const uint32_t matrix = blockIdx.x / across / down;
  const int32_t first_row = blockIdx.x / across % down * kSide, first_column = blockIdx.x % across * kSide;
  const int32_t from = job.matrices.from + job.matrices.grid.offset(0, matrix);
  const int32_t to = job.matrices.to + job.matrices.grid.offset(1, matrix);
  const int32_t lane = threadIdx.x % kWarp;
  PLANISH_UNROLL
  for (int32_t step = 0; step < kSide; step += kThreads / kWarp) {
    const int32_t i = step + threadIdx.x / kWarp, row = first_row + i, column = first_column + lane;
    if (row < job.rows && column < job.columns)
      tile[i][lane] = pack_at<Unit>(operands.inputs[0], from + row * job.row_stride + column).lanes[0];
  }
  __syncthreads();
  PLANISH_UNROLL
  for (int32_t step = 0; step < kSide; step += kThreads / kWarp) {
    const int32_t i = step + threadIdx.x / kWarp, row = first_row + lane, column = first_column + i;
    if (row < job.rows && column < job.columns)
      pack_at<Unit>(operands.output, to + column * job.column_stride + row).lanes[0] = tile[lane][i];
  }
}

}  // namespace planish::cuda
