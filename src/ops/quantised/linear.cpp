// Quantisation by a scale and a zero point: for a whole tensor, along an axis, or in blocks.
#include "ops/quantised/linear.hpp"

#include <algorithm>

#include "base/convert.hpp"
#include "base/dtype.hpp"
#include "base/minifloat.hpp"
#include "ops/families.hpp"
#include "ops/support/axis_maps.hpp"
#include "ops/support/elementwise.hpp"
#include "ops/support/numbers.hpp"

namespace planish {
namespace {

DType dtype_attribute(const Attributes& attrs, std::string_view name, DType fallback) {
  const int64_t code = attrs.get_int(name, 0);
  return code == 0 ? fallback : dtype_from_code(code);
}

void check_parameter(const InferContext& ctx, size_t input, std::string_view what) {
  const Dims& shape = ctx.shape(input);
  if (!differ(product(shape), 1)) return;
  const size_t axis = normalise_axis(ctx.attrs().get_int("axis", 1), ctx.rank(0));
  const int64_t block = ctx.attrs().get_int("block_size", 0);
  require(block >= 0, "block_size must not be negative, but is {}", block);
  Dims expected{ctx.shape(0)[axis]};
  if (block > 0) {
    expected = ctx.shape(0);
    expected[axis] = ceil_div(expected[axis], Dim(block));
  }
  require(may_match(shape, expected), "the {} must be a single value or have the shape {}, but has {}", what,
          expected, shape);
}

void infer_quantisation(InferContext& ctx) {
  require_type(ctx, 0, Takes::numbers);
  require_type(ctx, 1, Takes::numbers);
  ctx.set_shape(0, ctx.shape(0));
  check_parameter(ctx, 1, "scale");
  if (ctx.has_input(2)) check_parameter(ctx, 2, "zero point");
}

/// The scale or the zero point in a shape that broadcasts to that of the data.
Tensor spread(const KernelContext& ctx, size_t input) {
  if (!ctx.has_input(input)) return scalar_tensor(0, DType::float64);
  const Tensor& parameter = ctx.input(input);
  if (parameter.size() == 1) return parameter.reshaped({});
  const Shape& shape = ctx.input(0).shape();
  const size_t axis = normalise_axis(ctx.attrs().get_int("axis", 1), shape.size());
  const int64_t block = ctx.attrs().get_int("block_size", 0);
  if (block == 0) {
    Shape lined_up(shape.size() - axis, 1);
    lined_up[0] = parameter.size();
    return parameter.reshaped(lined_up);
  }
  Tensor repeated(parameter.dtype(), shape);
  if (repeated.size() == 0) return repeated;
  const int64_t inner = product(shape, axis + 1, shape.size());
  const int64_t blocks = parameter.shape()[axis];
  const Ints from_strides{blocks * inner, 0, 1};
  const Ints to_strides{shape[axis] * inner, inner, 1};
  Ints box{product(shape, 0, axis), 0, inner};
  for (int64_t i = 0; i < blocks; ++i) {
    box[1] = std::min(block, shape[axis] - i * block);
    strided_copy(parameter.dtype(), box, element_at(parameter, i * inner), from_strides,
                 element_at(repeated, i * block * inner), to_strides);
  }
  return repeated;
}

void infer_quantize(InferContext& ctx) {
  const DType dtype =
      dtype_attribute(ctx.attrs(), "output_dtype", ctx.has_input(2) ? ctx.dtype(2) : DType::uint8);
  require(is_integer(dtype) ? bit_width(dtype) <= 32 : is_float(dtype), "cannot quantise to {}", dtype);
  if (ctx.has_input(2)) {
    require(ctx.dtype(2) == dtype, "output_dtype is {}, but the zero point is {}", dtype, ctx.dtype(2));
  }
  ctx.set_dtype(0, dtype);
  infer_quantisation(ctx);
}

double rounded_to(DType precision, double value) {
  if (is_16_bit_float(precision)) {
    return decode_minifloat(precision, encode_minifloat(precision, value, false));
  }
  return precision == DType::float64 ? value : static_cast<float>(value);
}

// The division has a stated precision, which decides on which side of a tie the quotient falls.
void run_quantize(KernelContext& ctx) {
  const DType precision = dtype_attribute(ctx.attrs(), "precision", ctx.input(1).dtype());
  Tensor& y = ctx.output(0);
  const Quantiser quantiser(y.dtype());
  const auto quantise = [&](double x, double scale, double zero_point) {
    return quantiser(rounded_to(precision, rounded_to(precision, x) / rounded_to(precision, scale)),
                     zero_point);
  };
  const bool saturates = is_integer(y.dtype()) || ctx.attrs().get_bool("saturate", true);
  Tensor results = saturates ? y : Tensor(DType::float64, y.shape());
  map_elements<double>(results, quantise, ctx.input(0), spread(ctx, 1), spread(ctx, 2));
  if (!saturates) convert(results, y, false);
}

void infer_dequantize(InferContext& ctx) {
  const DType dtype = dtype_attribute(ctx.attrs(), "output_dtype", ctx.dtype(1));
  require(is_float(dtype) && bit_width(dtype) >= 16,
          "cannot dequantise to {}; output_dtype names another type", dtype);
  ctx.require_same_dtype({0, 2});
  ctx.set_dtype(0, dtype);
  infer_quantisation(ctx);
}

void run_dequantize(KernelContext& ctx) {
  map_elements<double>(
      ctx.output(0), [](double x, double scale, double zero_point) { return (x - zero_point) * scale; },
      ctx.input(0), spread(ctx, 1), spread(ctx, 2));
}

void infer_dynamic_quantize(InferContext& ctx) {
  ctx.require_float(0);
  ctx.output(1) = Fact::tensor(DType::float32, Dims{});
  ctx.output(2) = Fact::tensor(DType::uint8, Dims{});
  ctx.set_dtype(0, DType::uint8);
  ctx.set_shape(0, ctx.shape(0));
}

void run_dynamic_quantize(KernelContext& ctx) {
  const Tensor x = converted(ctx.input(0), DType::float32);
  float lowest = 0;
  float highest = 0;
  for (const float value : x.values<float>()) {
    lowest = std::min(lowest, value);
    highest = std::max(highest, value);
  }
  const ByteParameters chosen = spanning_parameters(lowest, highest);
  const Quantiser quantiser(DType::uint8);
  map_elements<float>(
      ctx.output(0), [&](float value) { return quantiser(value / chosen.scale, chosen.zero_point); }, x);
  ctx.set_output(1, scalar_tensor(chosen.scale, DType::float32));
  ctx.set_output(2, scalar_tensor(chosen.zero_point, DType::uint8));
}

std::optional<size_t> map_quantised_axis(const InferContext& ctx, size_t input, size_t axis) {
  const bool shares_scale = product(ctx.shape(1)) == 1 || (ctx.rank(1) == 1 && axis != working_axis(ctx, 1));
  return shares_scale ? keeps_all_axes(ctx, input, axis) : std::nullopt;
}

}  // namespace

Quantiser::Quantiser(DType dtype) : is_integer_(is_integer(dtype)) {
  const double count = std::ldexp(1.0, bit_width(dtype));
  lowest_ = is_signed_integer(dtype) ? -count / 2 : 0;
  highest_ = lowest_ + count - 1;
}

double Quantiser::operator()(double scaled, double zero_point) const {
  if (is_integer_) return std::min(std::max(lowest_, std::rint(scaled) + zero_point), highest_);
  return scaled + zero_point;
}

ByteParameters spanning_parameters(float lowest, float highest) {
  const float scale = highest == lowest ? 1 : (highest - lowest) / 255;
  return {scale, static_cast<uint8_t>(Quantiser(DType::uint8)(-lowest / scale, 0))};
}

OpList quantisation_operators() {
  return {
      {.name = "QuantizeLinear",
       .since = 10,
       .inputs = {2, 3},
       .attributes = "axis>=13 block_size>=21 output_dtype>=21 precision>=23 saturate>=19",
       .infer = infer_quantize,
       .run = run_quantize,
       .traits = trait::depends_on_type,
       .map_axis = map_quantised_axis},
      {.name = "DequantizeLinear",
       .since = 10,
       .inputs = {2, 3},
       .attributes = "axis>=13 block_size>=21 output_dtype>=23",
       .infer = infer_dequantize,
       .run = run_dequantize,
       .traits = trait::depends_on_type,
       .map_axis = map_quantised_axis},
      {.name = "DynamicQuantizeLinear",
       .since = 11,
       .outputs = {3},
       .infer = infer_dynamic_quantize,
       .run = run_dynamic_quantize},
  };
}

}  // namespace planish
