// TensorFlow's crop_and_resize, as ONNX Runtime's domain has it.
#include <algorithm>
#include <cmath>

#include "base/cancellation.hpp"
#include "base/convert.hpp"
#include "ops/families.hpp"
#include "ops/support/choice.hpp"
#include "ops/support/numbers.hpp"

namespace planish {
namespace {

bool crops_nearest(const Attributes& attrs) {
  return choice_of(attrs, "mode", {"bilinear", "nearest"}) == 1;
}

void infer_crop_and_resize(InferContext& ctx) {
  crops_nearest(ctx.attrs());
  ctx.require_float(0);
  require(ctx.dtype(0) != DType::float64, "cannot crop images of float64");
  ctx.require_same_dtype({0, 1});
  for (const size_t i : {2, 3}) require_type(ctx, i, Takes::integers);
  ctx.set_shape(0, Dims(4));
  unify(ctx.shape(1, 2)[1], 4, "the coordinates of a box");
  const Dims shape{unify(ctx.shape(1)[0], ctx.shape(2, 1)[0], "the boxes and their batch indices"),
                   ctx.shape(0, 4)[1], Dim(), Dim()};
  ctx.set_shape(0, shape);
  const Dims size = ctx.elements(3);
  require(size.size() == 2 && size[0] != 0 && size[1] != 0,
          "crop_size must hold a height and a width, but is {}", size);
  ctx.set_shape(0, {shape[0], shape[1], size[0], size[1]});
}

/// Where one row or column of a crop lies in the image.
struct CropSample {
  bool is_inside = false;
  int64_t low = 0;
  int64_t high = 0;
  float fraction = 0;
};

/// Evenly preallocated from `start` to `end`, which are fractions of the distance between the outermost
/// pixels.
std::vector<CropSample> crop_samples(float start, float end, int64_t count, int64_t pixels, bool is_nearest) {
  const auto last = static_cast<float>(pixels - 1);
  const float step = count > 1 ? (end - start) * last / static_cast<float>(count - 1) : 0;
  std::vector<CropSample> samples(static_cast<size_t>(count));
  for (int64_t i = 0; i < count; ++i) {
    // The far end is exact, so that rounding cannot push it off the image.
    float position = count == 1       ? (start + end) / 2 * last
                     : i == count - 1 ? end * last
                                      : start * last + static_cast<float>(i) * step;
    if (std::isnan(position) || position < 0 || position > last) continue;
    if (is_nearest) position = std::round(position);
    const auto pixel = [&](float whole) { return std::min(static_cast<int64_t>(whole), pixels - 1); };
    samples[i] = {true, pixel(std::floor(position)), pixel(std::ceil(position)),
                  position - std::floor(position)};
  }
  return samples;
}

void run_crop_and_resize(KernelContext& ctx) {
  const bool is_nearest = crops_nearest(ctx.attrs());
  const float outside = ctx.attrs().get_float("extrapolation_value", 0);
  const Tensor &x = ctx.input(0), &boxes = ctx.input(1);
  const Ints images = to_ints(ctx.input(2));
  const int64_t channels = x.dim(1), height = x.dim(2), width = x.dim(3);
  const auto blend = [](float a, float b, float fraction) {
    return fraction == 0 ? a : a + (b - a) * fraction;
  };
  Tensor& y = ctx.output(0);
  auto* out = y.data<float>();
  for (size_t index = 0; index < images.size(); ++index) {
    require(images[index] >= 0 && images[index] < x.dim(0), "there is no image {} among {}", images[index],
            x.dim(0));
    const float* const box = boxes.data<float>() + 4 * index;
    const auto rows = crop_samples(box[0], box[2], y.dim(2), height, is_nearest);
    const auto columns = crop_samples(box[1], box[3], y.dim(3), width, is_nearest);
    for (int64_t channel = 0; channel < channels; ++channel) {
      const float* const plane = x.data<float>() + (images[index] * channels + channel) * height * width;
      for (const CropSample& row : rows) {
        count_work(std::ssize(columns));
        for (const CropSample& column : columns) {
          const auto along = [&](int64_t line) {
            return blend(plane[line * width + column.low], plane[line * width + column.high],
                         column.fraction);
          };
          *out++ = row.is_inside && column.is_inside ? blend(along(row.low), along(row.high), row.fraction)
                                                     : outside;
        }
      }
    }
  }
}

}  // namespace

OpList crop_and_resize_operators() {
  return {{.domain = kMicrosoftDomain,
           .name = "CropAndResize",
           .inputs = {4},
           .attributes = "extrapolation_value mode",
           .infer = infer_crop_and_resize,
           .run = run_crop_and_resize,
           .widens = true}};
}

}  // namespace planish
