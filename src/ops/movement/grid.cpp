// GridSample, which reads an image at given points, and AffineGrid, which makes such points.
#include <algorithm>
#include <cmath>

#include "base/cancellation.hpp"
#include "base/convert.hpp"
#include "ops/movement/common.hpp"
#include "ops/movement/geometry.hpp"
#include "ops/movement/grid.hpp"
#include "ops/movement/resize.hpp"

namespace planish {
namespace {

struct Tap {
  int64_t offset;
  double weight;
};

/// Finds the elements of one channel that a point of the grid reads.
class Sampler {
 public:
  explicit Sampler(const Attributes& attrs) : options_(attrs) {}

  bool is_nearest() const { return options_.mode == GridOptions::Interpolation::nearest; }

  /// The point lists its coordinates innermost axis first. Taps on zero padding are left out.
  const std::vector<Tap>& taps(IntSpan sizes, const double* point) {
    taps_.assign(1, {0, 1});
    int64_t stride = 1;
    for (size_t axis = sizes.size(); axis-- > 0; stride *= sizes[axis]) {
      previous_.swap(taps_);
      taps_.clear();
      add_axis(sizes[axis], stride, *point++);
    }
    return taps_;
  }

 private:
  void add_axis(int64_t size, int64_t stride, double normalised) {
    constexpr double kFarthest = 0x1p50;
    const auto length = static_cast<double>(size);
    const double exact =
        options_.align_corners ? (normalised + 1) / 2 * (length - 1) : ((normalised + 1) * length - 1) / 2;
    const double coordinate = std::isnan(exact) ? -kFarthest : std::clamp(exact, -kFarthest, kFarthest);
    const int reach = options_.mode == GridOptions::Interpolation::cubic ? 2 : 1;
    const double first = is_nearest() ? std::nearbyint(coordinate) : std::floor(coordinate) + 1 - reach;
    for (int i = 0; i < (is_nearest() ? 1 : 2 * reach); ++i) {
      const int64_t source = options_.padded(static_cast<int64_t>(first) + i, size);
      if (source < 0) continue;
      const double distance = std::abs(first + i - coordinate);
      const double weight = is_nearest() ? 1
                            : options_.mode == GridOptions::Interpolation::cubic
                                ? cubic_weight(distance, -0.75)
                                : 1 - distance;
      for (const Tap& tap : previous_) taps_.push_back({tap.offset + source * stride, tap.weight * weight});
    }
  }

  GridOptions options_;
  std::vector<Tap> taps_;
  std::vector<Tap> previous_;
};

void infer_grid_sample(InferContext& ctx) {
  require(Sampler(ctx.attrs()).is_nearest() || ctx.dtype(0) != DType::string, "cannot interpolate strings");
  ctx.require_float(1);
  const Dims& image = ctx.shape(0);
  require(image.size() >= 3, "needs batch, channel and spatial axes, but has {}", image);
  ctx.set_shape(0, Dims(image.size()));
  const Dims& grid = ctx.shape(1, image.size());
  unify(grid.back(), std::ssize(image) - 2, "the coordinates of a point and the spatial axes");
  Dims shape{unify(image[0], grid[0], "the batch sizes of the image and the grid"), image[1]};
  shape.insert(shape.end(), grid.begin() + 1, grid.end() - 1);
  ctx.set_shape(0, std::move(shape));
}

void run_grid_sample(KernelContext& ctx) {
  const Tensor& input = ctx.input(0);
  Tensor& output = ctx.output(0);
  if (output.size() == 0) return;
  const IntSpan sizes = IntSpan(input.shape()).subspan(2);
  const int64_t channels = input.dim(1);
  const int64_t plane = element_count(sizes);
  const int64_t points = product(output.shape(), 2, output.rank());
  const std::vector<double> grid = to_doubles(ctx.input(1));
  Sampler sampler(ctx.attrs());
  constexpr int64_t kTapsPerPoint = 16;  // Roughly.
  // Calls `body` with the taps of each point, and where its channel 0 is in the input and in the output.
  const auto for_each_point = [&](FunctionRef<void(const std::vector<Tap>&, int64_t, int64_t)> body) {
    for (int64_t point = 0; point < input.dim(0) * points; ++point) {
      count_work(channels * kTapsPerPoint);
      const int64_t first_plane = point / points * channels;
      body(sampler.taps(sizes, grid.data() + point * std::ssize(sizes)), first_plane * plane,
           first_plane * points + point % points);
    }
  };

  if (sampler.is_nearest()) {
    fill_with(output, Tensor::zeros(output.dtype(), {}));
    return for_each_point([&](const std::vector<Tap>& taps, int64_t from, int64_t to) {
      if (taps.empty()) return;
      strided_copy(input.dtype(), std::array{channels}, element_at(input, from + taps[0].offset),
                   std::array{plane}, element_at(output, to), std::array{points});
    });
  }
  Tensor result = real_parts(output);
  const int64_t parts = result.size() / output.size();
  const std::vector<double> samples = to_doubles(real_parts(input));
  std::vector<double> sums(static_cast<size_t>(result.size()));
  for_each_point([&](const std::vector<Tap>& taps, int64_t from, int64_t to) {
    for (int64_t channel = 0; channel < channels; ++channel, from += plane, to += points) {
      for (int64_t part = 0; part < parts; ++part) {
        double sum = 0;
        for (const Tap& tap : taps)
          sum += tap.weight * samples[static_cast<size_t>((from + tap.offset) * parts + part)];
        sums[static_cast<size_t>(to * parts + part)] = sum;
      }
    }
  });
  convert(DType::float64, sums.data(), result.dtype(), result.raw(), result.size());
}

Ids upgrade_grid_sample(Builder& builder, const Node& node) {
  Attributes attrs = node.attrs;
  const std::string_view mode = node.attrs.get_string("mode", "bilinear");
  attrs.set({"mode", mode.substr(mode.starts_with("bi") ? 2 : 0)});
  return {builder.op("GridSample", node.inputs, std::move(attrs))};
}

void infer_affine_grid(InferContext& ctx) {
  ctx.require_float(0);
  require_integers(ctx, {1});
  Dims shape = ctx.elements(1);
  require(shape.size() == 4 || shape.size() == 5, "the size must be that of a 2-D or 3-D image, but is {}",
          shape);
  const int64_t spatial = std::ssize(shape) - 2;
  shape.erase(shape.begin() + 1);
  shape.emplace_back(spatial);
  ctx.set_shape(0, shape);
  const Dims& theta = ctx.shape(0, 3);
  require(!differ(theta[0], shape[0]) && !differ(theta[1], spatial) && !differ(theta[2], spatial + 1),
          "theta must have the shape [{},{},{}], but has {}", shape[0], spatial, spatial + 1, theta);
}

void run_affine_grid(KernelContext& ctx) {
  Tensor& output = ctx.output(0);
  const size_t spatial = output.rank() - 2;
  const IntSpan batch_and_space = IntSpan(output.shape()).first(spatial + 1);
  const bool align_corners = ctx.attrs().get_bool("align_corners");
  const std::vector<double> theta = to_doubles(ctx.input(0));
  std::vector<double> grid(static_cast<size_t>(output.size()));
  Ints index(spatial + 1);
  for (auto next = grid.begin(); next != grid.end(); planish::advance(index, batch_and_space)) {
    std::array<double, 4> point{};
    for (size_t i = 0; i < spatial; ++i) {
      const auto position = static_cast<double>(index[spatial - i]);
      const auto size = static_cast<double>(batch_and_space[spatial - i]);
      point[i] = align_corners ? 2 * position / std::max(size - 1, 1.0) - 1 : (2 * position + 1) / size - 1;
    }
    point[spatial] = 1;
    const double* coefficient = theta.data() + static_cast<size_t>(index[0]) * spatial * (spatial + 1);
    for (size_t row = 0; row < spatial; ++row, ++next) {
      for (size_t i = 0; i <= spatial; ++i) *next += *coefficient++ * point[i];
    }
  }
  convert(DType::float64, grid.data(), output.dtype(), output.raw(), output.size());
}

}  // namespace

GridOptions::GridOptions(const Attributes& attrs)
    : mode(chosen<Interpolation>(attrs, "mode", {"linear", "nearest", "cubic"})),
      padding(chosen<Padding>(attrs, "padding_mode", {"zeros", "border", "reflection"})),
      align_corners(attrs.get_bool("align_corners")) {}

int64_t GridOptions::padded(int64_t position, int64_t size) const {
  if (position >= 0 && position < size) return position;
  if (padding == Padding::zeros || size == 0) return -1;
  if (padding == Padding::border) return pad_source(PadMode::edge, position, size);
  if (align_corners) return pad_source(PadMode::reflect, position, size);
  // The mirror is at the outer edge of the last pixel, which therefore repeats.
  const int64_t phase = pad_source(PadMode::wrap, position, 2 * size);
  return std::min(phase, 2 * size - 1 - phase);
}

OpList grid_operators() {
  return {
      {.name = "GridSample",
       .since = 16,
       .inputs = {2},
       .attributes = "align_corners mode padding_mode",
       .expand = upgrade_grid_sample},
      {.name = "GridSample",
       .since = 20,
       .inputs = {2},
       .attributes = "align_corners mode padding_mode",
       .infer = infer_grid_sample,
       .run = run_grid_sample},
      {.name = "AffineGrid",
       .since = 20,
       .inputs = {2},
       .attributes = "align_corners",
       .infer = infer_affine_grid,
       .run = run_affine_grid},
  };
}

}  // namespace planish
