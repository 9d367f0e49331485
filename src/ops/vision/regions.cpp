// RoiAlign and MaxRoiPool, which pool regions of feature maps to one size.
#include <algorithm>
#include <cmath>

#include "base/cancellation.hpp"
#include "base/convert.hpp"
#include "base/dtype.hpp"
#include "ops/builder.hpp"
#include "ops/families.hpp"
#include "ops/support/choice.hpp"
#include "ops/vision/regions.hpp"

namespace planish {
namespace {

// Past this, a corrupt attribute would take all but for ever.
constexpr int64_t kMaxSamplingRatio = 1024;

void infer_pooled(InferContext& ctx, int64_t region_size, int64_t height, int64_t width) {
  ctx.require_float(0);
  ctx.require_same_dtype({0, 1});
  require(height > 0 && width > 0, "cannot pool to {} by {}", height, width);
  ctx.set_shape(0, {Dim(), Dim(), height, width});
  unify(ctx.shape(1, 2)[1], region_size, "the last size of rois and the numbers in a region");
  ctx.set_shape(0, {ctx.shape(1)[0], ctx.shape(0, 4)[1], height, width});
}

/// Where the first channel of an image begins.
int64_t image_offset(const Tensor& x, double image) {
  check_region_image(image, x.dim(0));
  return static_cast<int64_t>(image) * product(x.shape(), 1, 4);
}

/// Where one region is sampled along one axis. Samples that fall off the map count as zero, and are left out.
struct AxisSamples {
  struct Sample {
    int64_t low, high;
    double low_weight, high_weight;
  };

  template <class T>
  void place(const AlignOptions& options, T from, T to, int64_t bins, int64_t size) {
    const RegionAxis<T> axis(options, from, to, bins);
    per_bin = axis.per_bin;
    samples.clear();
    starts.assign(1, 0);
    for (int64_t bin = 0; bin < bins; ++bin) {
      for (int64_t i = 0; i < per_bin && size > 0; ++i) {
        const T position = axis.position(bin, i);
        if (!(position >= -1 && position <= static_cast<T>(size))) continue;
        const double inside = std::clamp<double>(position, 0, static_cast<double>(size - 1));
        const auto low = static_cast<int64_t>(inside);
        const double fraction = inside - static_cast<double>(low);
        samples.push_back({low, std::min(low + 1, size - 1), 1 - fraction, fraction});
      }
      starts.push_back(samples.size());
    }
  }

  std::span<const Sample> of(int64_t bin) const {
    return {samples.data() + starts[bin], samples.data() + starts[bin + 1]};
  }

  int64_t per_bin = 0;
  std::vector<Sample> samples;
  std::vector<size_t> starts;
};

using Samples = std::span<const AxisSamples::Sample>;

/// Folds the four weighted corners of every sample of one bin into `result`.
template <class T, class Combine>
double fold_corners(const T* map, int64_t width, Samples rows, Samples columns, double result,
                    Combine combine) {
  for (const auto& y : rows) {
    count_work(std::ssize(columns));
    for (const auto& x : columns) {
      const auto along = [&](const T* row, double weight) {
        return combine(weight * x.low_weight * row[x.low], weight * x.high_weight * row[x.high]);
      };
      result = combine(result, combine(along(map + y.low * width, y.low_weight),
                                       along(map + y.high * width, y.high_weight)));
    }
  }
  return result;
}

template <class T>
void align(KernelContext& ctx) {
  const AlignOptions options(ctx.attrs());
  const Tensor& x = ctx.input(0);
  const Ints images = to_ints(ctx.input(2));
  const int64_t channels = x.dim(1), height = x.dim(2), width = x.dim(3);
  const int64_t bin_rows = ctx.output(0).dim(2), bin_columns = ctx.output(0).dim(3);
  T* output = ctx.output(0).data<T>();
  AxisSamples down, across;
  for (size_t index = 0; index < images.size(); ++index) {
    const T* region = ctx.input(1).data<T>() + index * 4;
    across.place(options, region[0], region[2], bin_columns, width);
    down.place(options, region[1], region[3], bin_rows, height);
    const auto count = static_cast<size_t>(std::max<int64_t>(down.per_bin * across.per_bin, 1));
    const T* map = x.data<T>() + image_offset(x, static_cast<double>(images[index]));
    for (int64_t channel = 0; channel < channels; ++channel, map += height * width) {
      for (int64_t i = 0; i < bin_rows; ++i) {
        for (int64_t j = 0; j < bin_columns; ++j) {
          const Samples rows = down.of(i), columns = across.of(j);
          if (options.takes_max) {
            // The standard's test cases take the greatest weighted corner, not the greatest sample.
            const double least = rows.size() * columns.size() == count ? -HUGE_VAL : 0;
            *output++ = static_cast<T>(fold_corners(map, width, rows, columns, least,
                                                    [](double a, double b) { return std::max(a, b); }));
          } else {
            *output++ = static_cast<T>(fold_corners(map, width, rows, columns, 0, std::plus()) /
                                       static_cast<double>(count));
          }
        }
      }
    }
  }
}

void infer_align(InferContext& ctx) {
  [[maybe_unused]] const AlignOptions checked(ctx.attrs());
  infer_pooled(ctx, 4, ctx.attrs().get_int("output_height", 1), ctx.attrs().get_int("output_width", 1));
  unify(ctx.shape(2, 1)[0], ctx.shape(1)[0], "the numbers of batch indices and of regions");
}

void run_align(KernelContext& ctx) {
  dispatch<float, double>(ctx.input(0).dtype(), [&]<class T>(T) { align<T>(ctx); });
}

Ids upgrade_align(Builder& builder, const Node& node) {
  Attributes attrs = node.attrs;
  attrs.set({"coordinate_transformation_mode", std::string_view("output_half_pixel")});
  return {builder.op("RoiAlign", node.inputs, attrs)};
}

void infer_max_pool(InferContext& ctx) {
  const Ints& pooled = ctx.attrs().get_ints("pooled_shape");
  require(pooled.size() == 2, "pooled_shape must be a height and a width, but is {}", pooled);
  infer_pooled(ctx, 5, pooled[0], pooled[1]);
}

/// The pixels [first, last) of one bin along one axis, for a region whose ends are both inside it.
std::pair<int64_t, int64_t> bin_pixels(float from, float to, int64_t bin, int64_t bins, int64_t size) {
  const float start = std::round(from),
              step = std::max(std::round(to) - start + 1, 1.0F) / static_cast<float>(bins);
  const auto inside = [&](float offset) {
    return static_cast<int64_t>(std::fmin(std::fmax(start + offset, 0), static_cast<double>(size)));
  };
  return {inside(std::floor(static_cast<float>(bin) * step)),
          inside(std::ceil(static_cast<float>(bin + 1) * step))};
}

template <class T>
void max_pool(KernelContext& ctx) {
  const Tensor& x = ctx.input(0);
  const float scale = ctx.attrs().get_float("spatial_scale", 1);
  const int64_t channels = x.dim(1), height = x.dim(2), width = x.dim(3);
  const int64_t bin_rows = ctx.output(0).dim(2), bin_columns = ctx.output(0).dim(3),
                bins = bin_rows * bin_columns;
  T* output = ctx.output(0).data<T>();
  for (int64_t index = 0; index < ctx.input(1).dim(0); ++index) {
    const T* region = ctx.input(1).data<T>() + index * 5;
    const T* image = x.data<T>() + image_offset(x, region[0]);
    for (int64_t bin = 0; bin < bins; ++bin) {
      const auto [top, bottom] =
          bin_pixels(region[2] * scale, region[4] * scale, bin / bin_columns, bin_rows, height);
      const auto [left, right] =
          bin_pixels(region[1] * scale, region[3] * scale, bin % bin_columns, bin_columns, width);
      for (int64_t channel = 0; channel < channels; ++channel) {
        T greatest = top < bottom && left < right ? -HUGE_VAL : 0;
        for (int64_t row = channel * height + top; row < channel * height + bottom; ++row) {
          count_work(right - left + 1);
          for (int64_t column = left; column < right; ++column)
            greatest = std::max(greatest, image[row * width + column]);
        }
        output[(index * channels + channel) * bins + bin] = greatest;
      }
    }
  }
}

void run_max_pool(KernelContext& ctx) {
  dispatch<float, double>(ctx.input(0).dtype(), [&]<class T>(T) { max_pool<T>(ctx); });
}

}  // namespace

AlignOptions::AlignOptions(const Attributes& attrs)
    : takes_max(choice_of(attrs, "mode", {"avg", "max"}) == 1),
      half_pixel(choice_of(attrs, "coordinate_transformation_mode", {"half_pixel", "output_half_pixel"}) ==
                 0),
      ratio(attrs.get_int("sampling_ratio", 0)),
      scale(attrs.get_float("spatial_scale", 1)) {
  require(ratio <= kMaxSamplingRatio, "sampling_ratio is {}, above the limit of {}", ratio,
          kMaxSamplingRatio);
}

void check_region_image(double image, int64_t batch) {
  require(image >= 0 && image < static_cast<double>(batch), "a region is in image {}, but the batch has {}",
          image, batch);
}

OpList region_operators() {
  return {
      {.name = "MaxRoiPool",
       .inputs = {2},
       .attributes = "pooled_shape spatial_scale",
       .infer = infer_max_pool,
       .run = run_max_pool,
       .widens = true},
      {.name = "RoiAlign",
       .since = 10,
       .inputs = {3},
       .attributes = "mode output_height output_width sampling_ratio spatial_scale",
       .expand = upgrade_align},
      {.name = "RoiAlign",
       .since = 16,
       .inputs = {3},
       .attributes =
           "coordinate_transformation_mode mode output_height output_width sampling_ratio spatial_scale",
       .infer = infer_align,
       .run = run_align,
       .widens = true},
  };
}

}  // namespace planish
