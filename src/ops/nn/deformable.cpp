// Convolution whose taps are moved, by fractions of a pixel, at each position.
#include <cmath>

#include "base/cancellation.hpp"
#include "base/convert.hpp"
#include "ops/families.hpp"
#include "ops/math/matmul.hpp"
#include "ops/nn/convolution.hpp"
#include "ops/nn/window.hpp"
#include "ops/support/elementwise.hpp"

namespace planish {
namespace {

constexpr size_t kOffsets = 2;
constexpr size_t kBias = 3;
constexpr size_t kMask = 4;

void infer_deform_conv(InferContext& ctx) {
  ctx.require_float(0);
  ctx.require_same_dtype({0, 1, kOffsets, kBias, kMask});
  const int64_t groups = ctx.attrs().get_int("offset_group", 1);
  require(groups > 0, "offset_group must be positive, but is {}", groups);
  infer_convolution_shape(ctx, 1, kBias);
  const Dim& channels = ctx.shape(0)[1];
  require(!channels.is_constant() || channels.value() % groups == 0,
          "{} channels cannot be split into {} offset groups", channels, groups);
  Dims expected = *ctx.output(0).shape;
  expected[1] = product(ctx.shape(1), 2, ctx.rank(1)) * groups;
  if (ctx.has_input(kMask)) {
    require(may_match(ctx.shape(kMask), expected), "the mask must have the shape {}, but has {}", expected,
            ctx.shape(kMask));
  }
  expected[1] = expected[1] * (std::ssize(expected) - 2);
  require(may_match(ctx.shape(kOffsets), expected), "the offsets must have the shape {}, but have {}",
          expected, ctx.shape(kOffsets));
}

/// A pixel's share in an interpolated value.
struct Corner {
  int64_t offset;
  double weight;
};

/// Adds an axis to the corners round a point, leaving out those that are outside the image.
void extend(std::vector<Corner>& corners, double coordinate, int64_t size) {
  const size_t count = corners.size();
  const double below = std::floor(coordinate);
  for (const double pixel : {below, below + 1}) {
    const double weight = 1 - std::abs(coordinate - pixel);
    if (!(pixel >= 0 && pixel < static_cast<double>(size) && weight > 0)) continue;
    for (size_t i = 0; i < count; ++i) {
      corners.push_back({corners[i].offset * size + static_cast<int64_t>(pixel), corners[i].weight * weight});
    }
  }
  corners.erase(corners.begin(), corners.begin() + static_cast<int64_t>(count));
}

/// What each tap of each channel reads at each position: [batch, channels * taps, positions].
Tensor sampled_columns(const KernelContext& ctx, const Shape& output_shape) {
  const Tensor x = converted(ctx.input(0), DType::float64);
  const Window window = Window::of_convolution(ctx.attrs(), spatial_sizes(ctx.input(1).shape()));
  const IntSpan image = spatial_sizes(x.shape());
  const IntSpan grid = spatial_sizes(output_shape);
  const Ints pads = window.resolved_pads(image);
  const int64_t taps = element_count(window.kernel);
  const int64_t positions = element_count(grid);
  const int64_t groups = ctx.attrs().get_int("offset_group", 1);
  const int64_t channels = x.dim(1) / groups;
  const std::vector<double> shifts = to_doubles(ctx.input(kOffsets));
  const std::vector<double> mask =
      ctx.has_input(kMask) ? to_doubles(ctx.input(kMask)) : std::vector<double>();
  Tensor columns(DType::float64, {x.dim(0), x.dim(1) * taps, positions});
  const Rows<const double> planes{x.data<double>(), element_count(image)};
  const Rows<double> rows{columns.data<double>(), positions};

  Ints tap(window.rank());
  Ints position(window.rank());
  std::vector<Corner> corners;
  for (int64_t row = 0; row < x.dim(0) * groups * taps; ++row, planish::advance(tap, window.kernel)) {
    for (int64_t i = 0; i < positions; ++i, planish::advance(position, grid)) {
      corners.assign(1, {0, mask.empty() ? 1 : mask[row * positions + i]});
      for (size_t axis = 0; axis < window.rank(); ++axis) {
        const int64_t at =
            position[axis] * window.strides[axis] + tap[axis] * window.dilations[axis] - pads[axis];
        extend(corners, static_cast<double>(at) + shifts[(row * window.rank() + axis) * positions + i],
               image[axis]);
      }
      const int64_t first = row / taps * channels;
      count_work(channels * std::ssize(corners));
      for (int64_t channel = first; channel < first + channels; ++channel) {
        double value = 0;
        for (const Corner& corner : corners) value += planes[channel][corner.offset] * corner.weight;
        rows[channel * taps + row % taps][i] = value;
      }
    }
  }
  return columns;
}

void run_deform_conv(KernelContext& ctx) {
  const Shape& shape = ctx.output(0).shape();
  if (ctx.output(0).size() == 0) return;
  const Tensor columns = sampled_columns(ctx, shape);
  const int64_t groups = ctx.attrs().get_int("group", 1);
  const int64_t depth = columns.dim(1) / groups;
  const Tensor sums = wide_matmul(ctx.input(1).reshaped({groups, shape[1] / groups, depth}),
                                  columns.reshaped({shape[0], groups, depth, columns.dim(2)}));
  store_with_bias(ctx, sums.reshaped(shape), kBias);
}

}  // namespace

OpList deformable_operators() {
  return {{.name = "DeformConv",
           .since = 19,
           .inputs = {3, 5},
           .attributes = "dilations group kernel_shape offset_group pads strides",
           .infer = infer_deform_conv,
           .run = run_deform_conv}};
}

}  // namespace planish
