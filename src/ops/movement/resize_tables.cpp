#include <algorithm>
#include <cmath>
#include <utility>

#include "ops/movement/common.hpp"
#include "ops/movement/resize.hpp"
#include "ops/support/spelling.hpp"

namespace planish {
namespace {

enum class Mode : uint8_t { nearest, linear, cubic };
enum class Rounding : uint8_t { half_down, half_up, floor, ceil };
enum class Policy : uint8_t { stretch, not_larger, not_smaller };
enum class Mapping : uint8_t {
  half_pixel,
  symmetric,
  pytorch,
  align_corners,
  asymmetric,
  crop,
  half_pixel_for_nn
};

struct Options {
  explicit Options(const Attributes& attrs)
      : mode(chosen<Mode>(attrs, "mode", {"nearest", "linear", "cubic"})),
        rounding(chosen<Rounding>(attrs, "nearest_mode",
                                  {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"})),
        policy(chosen<Policy>(attrs, "keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"})),
        mapping(chosen<Mapping>(attrs, "coordinate_transformation_mode",
                                {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                                 "asymmetric", "tf_crop_and_resize", "tf_half_pixel_for_nn"})),
        cubic_a(attrs.get_float("cubic_coeff_a", -0.75F)),
        antialias(attrs.get_bool("antialias")),
        exclude_outside(attrs.get_bool("exclude_outside")) {}

  Mode mode;
  Rounding rounding;
  Policy policy;
  Mapping mapping;
  double cubic_a;
  bool antialias;
  bool exclude_outside;
};

/// What is asked of one axis. The scale is kept as `to / from`, so that a coordinate takes a single division
/// and one that lies exactly between two elements comes out so.
struct Run {
  Dim size;
  double to = 1;
  double from = 1;
  double crop_start = 0;
  double crop_end = 1;
};

constexpr size_t kRegion = 1;
constexpr size_t kScales = 2;
constexpr size_t kSizes = 3;

// For each element of an axis. Only a region far larger than the image needs more than 8.
constexpr int64_t kMaxTapsEach = 64;

// Before these inputs became optional, an empty tensor stood for one that was left out.
bool is_given(const InferContext& ctx, size_t i) {
  return ctx.has_input(i) && !(ctx.fact(i).shape && product(ctx.shape(i)) == 0);
}

Dim scaled(const Dim& size, double scale) {
  require(scale > 0 && scale < 0x1p48, "a scale must be positive and finite, but is {}", scale);
  constexpr int64_t kFinestExactStep = 256;
  for (int64_t divisor = 1; divisor <= kFinestExactStep; divisor *= 2) {
    const double multiple = scale * static_cast<double>(divisor);
    if (multiple == std::floor(multiple)) return floor_div(size * static_cast<int64_t>(multiple), divisor);
  }
  if (!size.is_constant()) return {};
  // In float32, where 10 * 0.7 is 7 as the model's author meant; the stored scale is slightly less.
  return static_cast<int64_t>(
      std::min(static_cast<float>(size.value()) * static_cast<float>(scale), 0x1p62F));
}

void read_region(const InferContext& ctx, const std::vector<size_t>& axes, std::vector<Run>& stretches) {
  const std::vector<double> region = to_doubles(ctx.constant(kRegion));
  require(region.size() == 2 * axes.size(), "roi needs {} values, but has {}", 2 * axes.size(),
          region.size());
  require(std::ranges::all_of(region, [](double value) { return std::isfinite(value); }),
          "roi must be finite");
  for (size_t i = 0; i < axes.size(); ++i) {
    stretches[axes[i]].crop_start = region[i];
    stretches[axes[i]].crop_end = region[axes.size() + i];
  }
}

void read_scales(const InferContext& ctx, const std::vector<size_t>& axes, std::vector<Run>& stretches) {
  const std::vector<double> scales = to_doubles(ctx.constant(kScales));
  require(scales.size() == axes.size(), "needs {} scales, but has {}", axes.size(), scales.size());
  for (size_t i = 0; i < axes.size(); ++i) {
    Run& stretch = stretches[axes[i]];
    stretch.to = scales[i];
    stretch.size = scaled(stretch.size, scales[i] * std::abs(stretch.crop_end - stretch.crop_start));
  }
}

void read_sizes(const InferContext& ctx, Policy policy, const std::vector<size_t>& axes,
                std::vector<Run>& stretches) {
  const Dims sizes = ctx.elements(kSizes);
  require(sizes.size() == axes.size(), "needs {} sizes, but has {}", axes.size(), sizes.size());
  const Run* decisive = nullptr;
  bool all_known = true;
  for (size_t i = 0; i < axes.size(); ++i) {
    Run& stretch = stretches[axes[i]];
    const Dim before = std::exchange(stretch.size, sizes[i]);
    if (!before.is_constant() || !sizes[i].is_constant()) {
      all_known = false;
      continue;
    }
    require(sizes[i].value() >= 0 && (before != 0 || sizes[i] == 0), "cannot resize an axis of {} to {}",
            before, sizes[i]);
    if (before == 0) continue;
    stretch.to = static_cast<double>(sizes[i].value());
    stretch.from = static_cast<double>(before.value());
    if (decisive == nullptr ||
        (stretch.to * decisive->from < decisive->to * stretch.from) == (policy == Policy::not_larger)) {
      decisive = &stretch;
    }
  }
  if (policy == Policy::stretch) return;
  const Run common = decisive != nullptr ? *decisive : Run();
  for (const size_t axis : axes) {
    Run& stretch = stretches[axis];
    stretch.to = common.to;
    stretch.from = common.from;
    stretch.size = {};
    if (!all_known) continue;
    const double exact = static_cast<double>(ctx.shape(0)[axis].value()) * common.to / common.from;
    stretch.size = static_cast<int64_t>(std::min(exact + 0.5, 0x1p62));
  }
}

std::vector<Run> read_stretches(const InferContext& ctx, const Options& options, bool needs_region) {
  const size_t rank = ctx.rank(0);
  const Ints& named = ctx.attrs().get_ints("axes");
  const std::vector<size_t> axes = distinct_axes(named.empty() ? axis_range(0, rank) : named, rank);
  std::vector<Run> stretches;
  for (const Dim& size : ctx.shape(0)) stretches.push_back({size});

  const bool has_scales = is_given(ctx, kScales);
  const bool has_sizes = is_given(ctx, kSizes);
  if (has_scales && has_sizes && !(ctx.fact(kScales).is_concrete() && ctx.fact(kSizes).is_concrete()))
    throw Undetermined{};
  require(has_scales != has_sizes, "needs either scales or sizes, and not both");
  if (options.mapping == Mapping::crop && is_given(ctx, kRegion) && (needs_region || has_scales)) {
    read_region(ctx, axes, stretches);
  }
  has_scales ? read_scales(ctx, axes, stretches) : read_sizes(ctx, options.policy, axes, stretches);
  return stretches;
}

double source_coordinate(Mapping mapping, const Run& stretch, const ResizeAxis& axis, double position) {
  const auto input = static_cast<double>(axis.input_size);
  const auto output = static_cast<double>(axis.output_size);
  const double centre = (2 * position + 1) * stretch.from;
  switch (mapping) {
    case Mapping::pytorch:
      if (output == 1) return 0;
      [[fallthrough]];
    case Mapping::half_pixel:
      return (centre - stretch.to) / (2 * stretch.to);
    case Mapping::symmetric:
      return (centre - output * stretch.from + (input - 1) * stretch.to) / (2 * stretch.to);
    case Mapping::half_pixel_for_nn:
      return centre / (2 * stretch.to);
    case Mapping::asymmetric:
      return position * stretch.from / stretch.to;
    case Mapping::align_corners:
      return output == 1 ? 0 : position * (input - 1) / (output - 1);
    case Mapping::crop:
      break;
  }
  const double span = (stretch.crop_end - stretch.crop_start) * (input - 1);
  return stretch.crop_start * (input - 1) + (output == 1 ? span / 2 : position * span / (output - 1));
}

double rounded(Rounding rounding, double coordinate) {
  if (rounding == Rounding::half_down) return std::ceil(coordinate - 0.5);
  if (rounding == Rounding::half_up) return std::floor(coordinate + 0.5);
  return rounding == Rounding::floor ? std::floor(coordinate) : std::ceil(coordinate);
}

void add_tap(ResizeAxis& axis, double source, double weight) {
  axis.sources.push_back(
      static_cast<int64_t>(std::clamp(source, 0.0, static_cast<double>(axis.input_size - 1))));
  axis.weights.push_back(weight);
}

/// `sharpness` is below 1 where antialiasing widens the filter.
void add_filter_taps(ResizeAxis& axis, const Options& options, double coordinate, double sharpness) {
  double total = 0;
  for (int64_t tap = 1 - axis.taps / 2; tap <= axis.taps / 2; ++tap) {
    const double source = std::floor(coordinate) + static_cast<double>(tap);
    const double distance = std::abs(source - coordinate) * sharpness;
    double weight =
        options.mode == Mode::linear ? std::max(1 - distance, 0.0) : cubic_weight(distance, options.cubic_a);
    if (options.exclude_outside && (source < 0 || source >= static_cast<double>(axis.input_size))) weight = 0;
    add_tap(axis, source, weight);
    total += weight;
  }
  if (total == 0) return;
  for (double& weight : std::span(axis.weights).last(static_cast<size_t>(axis.taps))) weight /= total;
}

void fill_tables(ResizeAxis& axis, const Options& options, const Run& stretch) {
  const double sharpness = options.antialias ? std::clamp(stretch.to / stretch.from, 0x1p-48, 1.0) : 1;
  const double reach = (options.mode == Mode::cubic ? 2 : 1) / sharpness;
  axis.taps = options.mode == Mode::nearest ? 1 : 2 * static_cast<int64_t>(std::ceil(reach));
  const int64_t entries = element_count(std::array{axis.output_size, axis.taps});
  require(entries <= kMaxTapsEach * (axis.input_size + axis.output_size),
          "a scale of {} is too small to antialias", sharpness);
  axis.sources.reserve(static_cast<size_t>(entries));
  axis.weights.reserve(axis.sources.capacity());
  for (int64_t position = 0; position < axis.output_size; ++position) {
    double coordinate = source_coordinate(options.mapping, stretch, axis, static_cast<double>(position));
    if (options.mapping == Mapping::crop &&
        !(coordinate >= 0 && coordinate <= static_cast<double>(axis.input_size - 1))) {
      axis.outside.push_back(position);
      coordinate = 0;
    }
    if (options.mode == Mode::nearest) {
      add_tap(axis, rounded(options.rounding, coordinate), 1);
    } else {
      add_filter_taps(axis, options, coordinate, sharpness);
    }
  }
}

}  // namespace

double cubic_weight(double distance, double a) {
  if (distance <= 1) return ((a + 2) * distance - (a + 3)) * distance * distance + 1;
  return distance >= 2 ? 0 : a * (distance - 1) * (distance - 2) * (distance - 2);
}

Dims resized_shape(const InferContext& ctx) {
  Dims shape;
  for (const Run& stretch : read_stretches(ctx, Options(ctx.attrs()), false)) shape.push_back(stretch.size);
  return shape;
}

std::vector<ResizeAxis> resize_axes(const InferContext& ctx) {
  const Options options(ctx.attrs());
  const std::vector<Run> stretches = read_stretches(ctx, options, true);
  const bool is_empty = std::ranges::count(stretches, 0, &Run::size) > 0;
  std::vector<ResizeAxis> axes;
  for (const Run& stretch : stretches) {
    ResizeAxis axis{ctx.shape(0)[axes.size()].value(), stretch.size.value()};
    const bool stays = stretch.to == stretch.from && stretch.crop_start == 0 && stretch.crop_end == 1;
    if (!stays && !is_empty) fill_tables(axis, options, stretch);
    axes.push_back(std::move(axis));
  }
  return axes;
}

}  // namespace planish
