// Pooling over sliding windows and over whole images.
#include <algorithm>

#include "base/cancellation.hpp"
#include "base/convert.hpp"
#include "ops/families.hpp"
#include "ops/nn/window.hpp"
#include "ops/support/axis_maps.hpp"
#include "ops/support/numbers.hpp"

namespace planish {
namespace {

/// One window in one channel.
struct Patch {
  const double* plane = nullptr;
  /// Of the taps that are not padding, in row-major order.
  Ints offsets{};
  /// How many taps lie within the pads.
  double padded_count = 1;
  int64_t plane_index = 0;
  int64_t output_index = 0;
};

// Clipping each axis keeps the work within the size of the image, however large the kernel and its pads.
void locate_patch(const Window& window, IntSpan pads, IntSpan image, IntSpan position, Patch& patch) {
  Ints& offsets = patch.offsets;
  offsets.assign(1, 0);
  patch.padded_count = 1;
  for (size_t axis = 0; axis < window.rank(); ++axis) {
    const int64_t step = window.dilations[axis];
    const int64_t start = position[axis] * window.strides[axis] - pads[axis];
    const auto taps_before = [&](int64_t limit) {
      return std::clamp<int64_t>(ceil_div(limit - start, step), 0, window.kernel[axis]);
    };
    patch.padded_count *= static_cast<double>(taps_before(image[axis] + pads[window.rank() + axis]));
    const int64_t first = taps_before(0);
    const int64_t last = taps_before(image[axis]);
    const int64_t outer_count = std::ssize(offsets);
    for (int64_t outer = 0; outer < outer_count; ++outer) {
      for (int64_t tap = first; tap < last; ++tap) {
        offsets.push_back(offsets[outer] * image[axis] + start + tap * step);
      }
    }
    offsets.erase(offsets.begin(), offsets.begin() + outer_count);
  }
}

void pool(KernelContext& ctx, FunctionRef<double(const Patch&)> summarise) {
  Tensor y(DType::float64, ctx.output(0).shape());
  if (y.size() == 0) return;
  const Tensor x = converted(ctx.input(0), DType::float64);
  const Window window = Window::of_pool(ctx.attrs());
  const IntSpan image = spatial_sizes(x.shape());
  const IntSpan grid = spatial_sizes(y.shape());
  const Ints pads = window.resolved_pads(image);
  const int64_t planes = x.dim(0) * x.dim(1);
  const int64_t plane_size = element_count(image);
  const int64_t positions = element_count(grid);
  const auto* values = x.data<double>();
  auto* results = y.data<double>();
  Ints position(window.rank());
  Patch patch;
  for (int64_t i = 0; i < positions; ++i, planish::advance(position, grid)) {
    if (plane_size > 0) locate_patch(window, pads, image, position, patch);
    for (patch.plane_index = 0; patch.plane_index < planes; ++patch.plane_index) {
      count_work(std::ssize(patch.offsets) + 1);
      patch.plane = values + patch.plane_index * plane_size;
      patch.output_index = patch.plane_index * positions + i;
      results[patch.output_index] = summarise(patch);
    }
  }
  ctx.set_output(0, y);
}

template <Takes kTakes>
void infer_pool(InferContext& ctx) {
  require_type(ctx, 0, kTakes);
  ctx.set_dtype(1, DType::int64);
  const Window window = Window::of_pool(ctx.attrs());
  Dims shape = ctx.fact(0).shape ? ctx.shape(0, window.rank() + 2) : Dims(window.rank() + 2);
  for (size_t axis = 2; axis < shape.size(); ++axis) shape[axis] = window.output_size(axis - 2, shape[axis]);
  ctx.set_shape(0, shape);
  ctx.set_shape(1, shape);
}

int64_t column_major(int64_t row_major_offset, IntSpan image) {
  int64_t offset = 0;
  for (size_t axis = image.size(); axis-- > 0; row_major_offset /= image[axis]) {
    offset = offset * image[axis] + row_major_offset % image[axis];
  }
  return offset;
}

void run_max_pool(KernelContext& ctx) {
  const IntSpan image = spatial_sizes(ctx.input(0).shape());
  const int64_t plane_size = element_count(image);
  const bool is_column_major = ctx.attrs().get_bool("storage_order");
  int64_t* indices = ctx.has_output(1) ? ctx.output(1).data<int64_t>() : nullptr;
  pool(ctx, [&](const Patch& patch) {
    double best = -HUGE_VAL;
    int64_t place = -1;
    for (const int64_t offset : patch.offsets) {
      if (std::isnan(best)) break;
      if (place >= 0 && patch.plane[offset] <= best) continue;
      best = patch.plane[offset];
      place = offset;
    }
    if (indices != nullptr) {
      if (place >= 0)
        place = patch.plane_index * plane_size + (is_column_major ? column_major(place, image) : place);
      indices[patch.output_index] = place;
    }
    return best;
  });
}

void run_average_pool(KernelContext& ctx) {
  const bool counts_pads = ctx.attrs().get_bool("count_include_pad");
  pool(ctx, [=](const Patch& patch) {
    if (patch.offsets.empty()) return 0.0;
    double sum = 0;
    for (const int64_t offset : patch.offsets) sum += patch.plane[offset];
    return sum / (counts_pads ? patch.padded_count : static_cast<double>(patch.offsets.size()));
  });
}

double norm_order(const Attributes& attrs) {
  const int64_t order = attrs.get_int("p", 2);
  require(order > 0, "p must be positive, but is {}", order);
  return static_cast<double>(order);
}

void infer_lp_pool(InferContext& ctx) {
  norm_order(ctx.attrs());
  infer_pool<Takes::floats>(ctx);
}

void run_lp_pool(KernelContext& ctx) {
  const double order = norm_order(ctx.attrs());
  pool(ctx, [=](const Patch& patch) {
    double sum = 0;
    for (const int64_t offset : patch.offsets) sum += std::pow(std::abs(patch.plane[offset]), order);
    return std::pow(sum, 1 / order);
  });
}

void infer_global_pool(InferContext& ctx) {
  ctx.require_float(0);
  Dims shape = ctx.shape(0);
  require(shape.size() >= 2, "the input needs a batch and channels, but its shape is {}", shape);
  std::fill(shape.begin() + 2, shape.end(), 1);
  ctx.set_shape(0, shape);
}

void pool_globally(KernelContext& ctx, FunctionRef<double(std::span<const double>)> summarise) {
  Tensor y(DType::float64, ctx.output(0).shape());
  const Tensor x = converted(ctx.input(0), DType::float64);
  for (int64_t i = 0; i < y.size(); ++i) {
    const int64_t plane_size = x.size() / y.size();
    y.data<double>()[i] = summarise(x.values<double>().subspan(i * plane_size, plane_size));
  }
  ctx.set_output(0, y);
}

void run_global_average_pool(KernelContext& ctx) {
  pool_globally(ctx, [](std::span<const double> plane) {
    double sum = 0;
    for (const double value : plane) sum += value;
    return sum / static_cast<double>(plane.size());
  });
}

void run_global_max_pool(KernelContext& ctx) {
  pool_globally(ctx, [](std::span<const double> plane) {
    double best = -HUGE_VAL;
    for (const double value : plane) best = larger(best, value);
    return best;
  });
}

void run_global_lp_pool(KernelContext& ctx) {
  const double order = norm_order(ctx.attrs());
  pool_globally(ctx, [=](std::span<const double> plane) {
    double sum = 0;
    for (const double value : plane) sum += std::pow(std::abs(value), order);
    return std::pow(sum, 1 / order);
  });
}

std::optional<size_t> map_max_pool_axis(const InferContext& ctx, size_t input, size_t axis) {
  // Its indices count from the start of the whole batch.
  return ctx.node().output(1) == kNoValue ? keeps_batch_axis(ctx, input, axis) : std::nullopt;
}

}  // namespace

OpList pooling_operators() {
  return {
      {.name = "MaxPool",
       .outputs = {1, 2},
       .attributes = "auto_pad ceil_mode>=10 dilations>=10 kernel_shape pads storage_order>=8 strides",
       .infer = infer_pool<Takes::numbers>,
       .run = run_max_pool,
       .map_axis = map_max_pool_axis},
      {.name = "AveragePool",
       .attributes = "auto_pad ceil_mode>=10 count_include_pad>=7 dilations>=19 kernel_shape pads strides",
       .infer = infer_pool<Takes::floats>,
       .run = run_average_pool,
       .map_axis = keeps_batch_axis},
      {.name = "LpPool",
       .since = 2,
       .attributes = "auto_pad ceil_mode>=18 dilations>=18 kernel_shape p pads strides",
       .infer = infer_lp_pool,
       .run = run_lp_pool,
       .map_axis = keeps_batch_axis},
      {.name = "GlobalAveragePool",
       .infer = infer_global_pool,
       .run = run_global_average_pool,
       .traits = trait::keeps_range,
       .map_axis = keeps_batch_axis},
      {.name = "GlobalMaxPool",
       .infer = infer_global_pool,
       .run = run_global_max_pool,
       .traits = trait::keeps_range,
       .map_axis = keeps_batch_axis},
      {.name = "GlobalLpPool",
       .since = 2,
       .attributes = "p",
       .infer = infer_global_pool,
       .run = run_global_lp_pool,
       .map_axis = keeps_batch_axis},
  };
}

}  // namespace planish
