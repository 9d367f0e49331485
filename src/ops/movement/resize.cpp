// Resize and its older name, Upsample. Every mode is separable, so the kernel takes one axis at a time.
#include "ops/movement/resize.hpp"

#include <algorithm>
#include <cmath>

#include "base/cancellation.hpp"
#include "base/convert.hpp"
#include "base/dtype.hpp"
#include "ops/movement/common.hpp"

namespace planish {
namespace {

bool is_nearest(const Attributes& attrs) {
  return attrs.get_string("mode", "nearest") == "nearest";
}

void infer_resize(InferContext& ctx) {
  require_integers(ctx, {3});
  require(is_nearest(ctx.attrs()) || ctx.dtype(0) != DType::string, "cannot interpolate strings");
  ctx.set_shape(0, Dims(ctx.rank(0)));
  ctx.set_shape(0, resized_shape(ctx));
}

/// The axes that change, in the order that keeps the tensors in between smallest.
std::vector<size_t> resizing_order(const std::vector<ResizeAxis>& axes) {
  std::vector<size_t> order;
  for (size_t axis = axes.size(); axis-- > 0;) {
    if (axes[axis].taps == 0) continue;
    order.insert(axes[axis].output_size < axes[axis].input_size ? order.begin() : order.end(), axis);
  }
  return order;
}

void interpolate(const double* from, const AroundAxis& source, const ResizeAxis& axis, double* to) {
  for (int64_t block = 0; block < source.outer; ++block, from += source.length * source.inner) {
    size_t tap = 0;
    for (int64_t position = 0; position < axis.output_size; ++position, to += source.inner) {
      std::fill_n(to, source.inner, 0);
      for (int64_t count = 0; count < axis.taps; ++count, ++tap) {
        const double* const row = from + axis.sources[tap] * source.inner;
        const double weight = axis.weights[tap];
        count_work(source.inner);
        for (int64_t i = 0; i < source.inner; ++i) to[i] += weight * row[i];
      }
    }
  }
}

/// A cubic overshoots, and that must not wrap round.
void round_into_range(Tensor& samples, DType dtype) {
  const double span = std::ldexp(1, dtype == DType::boolean ? 1 : bit_width(dtype));
  const double least = is_signed_integer(dtype) ? -span / 2 : 0;
  for (double& sample : samples.values<double>()) {
    // Through float32, a byte that lies halfway rounds to even whatever the order of its sum.
    sample = std::clamp(std::nearbyint(bit_width(dtype) == 8 ? static_cast<float>(sample) : sample), least,
                        least + span - 1);
  }
}

void resample(const Tensor& input, const std::vector<ResizeAxis>& axes, Tensor& output) {
  Tensor samples = converted(real_parts(input), DType::float64);
  Shape shape = input.shape();
  shape.push_back(samples.size() / input.size());
  for (const size_t axis : resizing_order(axes)) {
    const AroundAxis source(shape, axis);
    shape[axis] = axes[axis].output_size;
    Tensor next(DType::float64, {element_count(shape)});
    interpolate(samples.data<double>(), source, axes[axis], next.data<double>());
    samples = std::move(next);
  }
  Tensor parts = real_parts(output);
  if (!is_float(parts.dtype())) round_into_range(samples, parts.dtype());
  convert(samples, parts);
}

void pick_nearest(Tensor current, const std::vector<ResizeAxis>& axes, Tensor& output) {
  const std::vector<size_t> order = resizing_order(axes);
  for (const size_t axis : order) {
    Shape shape = current.shape();
    shape[axis] = axes[axis].output_size;
    Tensor next = axis == order.back() ? output : Tensor(output.dtype(), std::move(shape));
    take_slices(current, AroundAxis(current.shape(), axis), axes[axis].sources, next);
    current = std::move(next);
  }
}

void extrapolate(const std::vector<ResizeAxis>& axes, float value, Tensor& output) {
  for (size_t axis = 0; axis < axes.size(); ++axis) {
    if (axes[axis].outside.empty()) continue;
    Shape shape = output.shape();
    shape[axis] = 1;
    Tensor layer = Tensor::zeros(output.dtype(), std::move(shape));
    if (value != 0) fill_with(layer, scalar_tensor(value, output.dtype()));
    for (const int64_t position : axes[axis].outside) write_part(layer, axis, position, output);
  }
}

void run_resize(KernelContext& ctx) {
  const Tensor& input = ctx.input(0);
  Tensor& output = ctx.output(0);
  const std::vector<ResizeAxis> axes = resize_axes(InputFacts(ctx));
  if (output.size() == 0) return;
  if (resizing_order(axes).empty()) {
    copy_elements(input.dtype(), input.raw(), output.raw(), output.size());
  } else if (is_nearest(ctx.attrs())) {
    pick_nearest(input, axes, output);
  } else {
    resample(input, axes, output);
  }
  extrapolate(axes, ctx.attrs().get_float("extrapolation_value", 0), output);
}

ValueId old_resize(Builder& builder, const Node& node, ValueId input, ValueId scales,
                   std::string_view rounding) {
  const std::string_view mode = node.attrs.get_string("mode", "nearest");
  return builder.op("Resize", {input, kNoValue, scales},
                    {{"mode", mode == "bilinear" ? "linear" : mode},
                     {"coordinate_transformation_mode", "asymmetric"},
                     {"nearest_mode", rounding}});
}

Ids upgrade_upsample(Builder& builder, const Node& node) {
  ValueId scales = node.input(1);
  if (node.opset < 7) {
    const std::vector<float> all{1, 1, node.attrs.get_float("height_scale"),
                                 node.attrs.get_float("width_scale")};
    scales = builder.add_constant(tensor_of(all));
  } else if (node.opset < 9) {
    scales = builder.add_constant(tensor_of(node.attrs.get_floats("scales")));
  }
  return {old_resize(builder, node, node.input(0), scales, "floor")};
}

// The first form of `nearest` rounds down on axes that grow and up on those that shrink.
Ids upgrade_resize(Builder& builder, const Node& node) {
  const ValueId scales = node.input(1);
  const Tensor* const known = builder.constant(scales);
  const bool only_grows =
      known != nullptr && std::ranges::all_of(to_doubles(*known), [](double scale) { return scale >= 1; });
  if (only_grows || !is_nearest(node.attrs))
    return {old_resize(builder, node, node.input(0), scales, "floor")};
  const ValueId one = builder.add_scalar(1, DType::float32);
  const ValueId shrunk = old_resize(builder, node, node.input(0), builder.op("Min", {scales, one}), "ceil");
  return {old_resize(builder, node, shrunk, builder.op("Max", {scales, one}), "floor")};
}

}  // namespace

OpList resize_operators() {
  return {
      {.name = "Upsample",
       .inputs = {1, 2},
       .attributes = "height_scale<7->scales mode scales>=7<9->1 width_scale<7->scales",
       .expand = upgrade_upsample},
      {.name = "Resize", .since = 10, .inputs = {2}, .attributes = "mode", .expand = upgrade_resize},
      {.name = "Resize",
       .since = 11,
       .inputs = {1, 4},
       .attributes = "antialias>=18 axes>=18 coordinate_transformation_mode cubic_coeff_a exclude_outside "
                     "extrapolation_value keep_aspect_ratio_policy>=18 mode nearest_mode",
       .infer = infer_resize,
       .run = run_resize,
       .traits = trait::keeps_range},
  };
}

}  // namespace planish
