#include "backends/cpu/weight_store.hpp"

#include "backends/cpu/conv/kernels/windows.hpp"
#include "backends/cpu/conv/winograd.hpp"
#include "backends/cpu/gemm/epilogue.hpp"
#include "base/dtype.hpp"

namespace planish::cpu {
namespace {

constexpr size_t kLargestBlock = size_t{64} << 20;
constexpr int64_t kTaps = 3;

/// Row p takes a kernel's taps to its value at point p, divided by the product of that point's
/// distances from the other finite ones.
std::vector<std::vector<double>> winograd_matrix(int64_t point_count, int64_t taps) {
  const std::vector<double> points =
      point_count == 4 ? std::vector<double>{0, 1, -1}
                       : std::vector<double>{0, kWinogradNear, -kWinogradNear, kWinogradFar, -kWinogradFar};
  std::vector<std::vector<double>> rows;
  for (const double point : points) {
    double divisor = 1;
    for (const double other : points) divisor *= other == point ? 1 : point - other;
    // F(2,3)'s input transform has the other sign at 0.
    if (point == 0) divisor = std::abs(divisor);
    std::vector<double>& row = rows.emplace_back(1, 1 / divisor);
    while (std::ssize(row) < taps) row.push_back(row.back() * point);
  }
  rows.emplace_back(taps).back() = 1;
  return rows;
}

}  // namespace

WeightStore::WeightStore(const Graph& graph) {
  for (const ValueInfo& value : graph.values) block_bytes_ += value.fact.constant.byte_size();
  block_bytes_ = std::min(2 * block_bytes_, kLargestBlock);
}

Tensor WeightStore::allocate(Shape shape, DType dtype) {
  const size_t bytes = align_up(dense_bytes(dtype, shape));
  if (used_ + bytes > capacity_) {
    capacity_ = std::max(bytes, block_bytes_);
    block_ = allocate_bytes(capacity_);
    used_ = 0;
  }
  used_ += bytes;
  return {dtype, std::move(shape), static_cast<std::byte*>(block_.get()) + (used_ - bytes), block_};
}

Tensor WeightStore::matrices(const float* matrix, int64_t rows, int64_t columns, int64_t row_stride,
                             int64_t column_stride, int64_t count, int64_t matrix_stride) {
  Tensor packed = allocate({count * ceil_div(columns, kPanel), rows, kPanel});
  for (int64_t i = 0; i < count; ++i) {
    gemm_kernels().pack(matrix + i * matrix_stride, rows, columns, row_stride, column_stride,
                        packed.data<float>() + i * (packed.size() / count));
  }
  return packed;
}

Tensor WeightStore::convolution(const Tensor& weights, int64_t groups) {
  const int64_t columns = weights.dim(0) / groups;
  const int64_t channels = weights.dim(1);
  const int64_t depth = weights.size() / weights.dim(0);
  const int64_t taps = depth / channels;
  if (taps == 1 || channels == 1)
    return matrices(weights.data<float>(), depth, columns, 1, depth, groups, columns * depth);
  // The rows of a panel come out by channel and then by tap, and are wanted the other way round.
  Tensor packed = allocate({groups * ceil_div(columns, kPanel), depth, kPanel});
  std::vector<float> panel(static_cast<size_t>(depth * kPanel));
  float* out = packed.data<float>();
  for (int64_t group = 0; group < groups; ++group) {
    for (int64_t column = 0; column < columns; column += kPanel, out += depth * kPanel) {
      gemm_kernels().pack(weights.data<float>() + (group * columns + column) * depth, depth,
                          std::min(kPanel, columns - column), 1, depth, panel.data());
      strided_copy(DType::float32, Ints{taps, channels, kPanel}, panel.data(), Ints{kPanel, taps * kPanel, 1},
                   out, Ints{channels * kPanel, kPanel, 1});
    }
  }
  return packed;
}

Tensor WeightStore::depthwise(const Tensor& weights) {
  const int64_t channels = weights.dim(0);
  const int64_t taps = weights.size() / channels;
  if (has_weights_in_panels(channels, weights.dim(1)))
    return matrices(weights.data<float>(), taps, channels, 1, taps);
  Tensor packed = allocate({taps, channels});
  gemm_kernels().transpose(weights.data<float>(), taps, channels, taps, packed.data<float>(), channels);
  return packed;
}

Tensor WeightStore::winograd(const Tensor& weights, int64_t tile_size, int64_t groups) {
  const auto matrix = winograd_matrix(tile_size + 2, kTaps);
  std::vector<float> transform;
  for (const auto& down : matrix) {
    for (const auto& across : matrix) {
      for (int64_t tap = 0; tap < kTaps * kTaps; ++tap)
        transform.push_back(static_cast<float>(down[tap / kTaps] * across[tap % kTaps]));
    }
  }
  return transformed(weights, transform, 1, groups);
}

Tensor WeightStore::winograd_1d(const Tensor& weights) {
  const KernelPieces pieces(weights.dim(2));
  std::vector<float> transform;
  for (int64_t piece = 0; piece < pieces.count; ++piece) {
    for (const std::vector<double>& row : winograd_matrix(kPoints1d, pieces.taps())) {
      for (int64_t tap = 0; tap < weights.dim(2); ++tap)
        transform.push_back(pieces.piece_of(tap) == piece ? static_cast<float>(row[tap - piece * pieces.size])
                                                          : 0);
    }
  }
  return transformed(weights, transform, pieces.count, 1);
}

Tensor WeightStore::winograd_strided(const Tensor& weights) {
  using Share = StridedTile::Share;
  const int64_t channels = weights.dim(1), depth = channels * kTaps * kTaps, panels = weights.dim(0) / kPanel;
  Tensor packed = allocate({StridedTile::kProducts * panels, channels, kPanel});
  std::vector<float> panel(static_cast<size_t>(depth * kPanel)), transform;
  for (int64_t index = 0; index < panels; ++index) {
    gemm_kernels().pack(weights.data<float>() + index * kPanel * depth, depth, kPanel, 1, depth,
                        panel.data());
    for (int pair = 0; pair < 9; ++pair) {
      const auto down = Share(pair / 3), across = Share(pair % 3);
      transform.clear();
      for (const StridedTile::Term& y : StridedTile::terms_of(down)) {
        for (const StridedTile::Term& x : StridedTile::terms_of(across)) {
          for (int64_t tap = 0; tap < kTaps * kTaps; ++tap)
            transform.push_back(y.taps[tap / kTaps] * x.taps[tap % kTaps]);
        }
      }
      const int64_t terms = StridedTile::term_count(down, across), matrix = channels * kPanel;
      gemm_kernels().multiply(
          {.m = terms,
           .n = matrix,
           .depth = kTaps * kTaps,
           .a = transform.data(),
           .a_stride = kTaps * kTaps,
           .b = panel.data(),
           .c = packed.data<float>() +
                (StridedTile::first_product(down, across) * panels + index * terms) * matrix,
           .c_stride = matrix,
           .b_is_cached = true});
    }
  }
  return packed;
}

// The transform of a panel's kernels is itself a GEMM: [points, taps] by [taps, channels * kPanel].
Tensor WeightStore::transformed(const Tensor& weights, const std::vector<float>& transform, int64_t pieces,
                                int64_t groups) {
  const int64_t channels = weights.dim(1);
  const int64_t depth = weights.size() / weights.dim(0);
  const int64_t taps = depth / channels;
  const int64_t points = std::ssize(transform) / (pieces * taps);
  const int64_t rows = pieces * channels;
  // Each of the convolution's groups starts a panel. From here on, columns count that padding.
  const int64_t width = weights.dim(0) / groups, padded_width = round_up(width, kPanel);
  const int64_t columns = groups * padded_width;
  const int64_t step = winograd_columns(weights.dim(0), groups) * padded_width / width;
  Tensor packed = allocate({points * columns / kPanel, rows, kPanel});
  std::vector<float> panel(static_cast<size_t>(depth * kPanel));
  for (int64_t column = 0; column < columns; column += kPanel) {
    const int64_t group_start = column / step * step, inside = column % padded_width;
    float* const out = packed.data<float>() + (group_start * points + column - group_start) * rows;
    gemm_kernels().pack(weights.data<float>() + (column / padded_width * width + inside) * depth, depth,
                        std::min(kPanel, width - inside), 1, depth, panel.data());
    for (int64_t piece = 0; piece < pieces; ++piece) {
      gemm_kernels().multiply({.m = points,
                               .n = channels * kPanel,
                               .depth = taps,
                               .a = transform.data() + piece * points * taps,
                               .a_stride = taps,
                               .b = panel.data(),
                               .c = out + piece * channels * kPanel,
                               .c_stride = std::min(step, columns - group_start) * rows,
                               .b_is_cached = true});
    }
  }
  return packed;
}

Tensor padded_bias(const Tensor* values, int64_t columns) {
  Tensor bias = Tensor::zeros(DType::float32, {padded_bias_size(columns)});
  for (int64_t i = 0; values != nullptr && i < columns; ++i)
    bias.data<float>()[i] = values->data<float>()[i % values->size()];
  return bias;
}

}  // namespace planish::cpu
