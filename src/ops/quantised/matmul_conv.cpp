// MatMuls and convolutions of quantised operands. Their sums are exact: doubles hold integers up to 2^53.
#include "base/convert.hpp"
#include "ops/families.hpp"
#include "ops/math/matmul.hpp"
#include "ops/nn/convolution.hpp"
#include "ops/quantised/linear.hpp"
#include "ops/support/axis_maps.hpp"
#include "ops/support/elementwise.hpp"
#include "ops/support/numbers.hpp"

namespace planish {
namespace {

/// What a scale or a zero point may vary with.
enum class Per : uint8_t { tensor, row, column, filter };

/// The shape in which a scale or zero point broadcasts to its operand. Throws if there is none.
Dims lined_up(const Dims& parameter, const Dims& operand, Per per) {
  if (!differ(product(parameter), 1)) return {};
  require(per != Per::tensor, "a scale or zero point must be a single value, but has the shape {}",
          parameter);
  Dims shape = parameter;
  if (per == Per::filter) {
    require(shape.size() == 1, "the weights' scale and zero point must be vectors, but one has the shape {}",
            shape);
    shape.resize(operand.size(), 1);
  } else {
    if (shape.size() == 1) shape.insert(per == Per::row ? shape.end() : shape.begin(), 1);
    require(!differ(shape[shape.size() - (per == Per::row ? 1 : 2)], 1),
            "a scale or zero point of shape {} varies along the axis that is summed over", parameter);
  }
  require_broadcasts_to(shape, operand, "a scale or zero point");
  return shape;
}

/// Where an operand and its parameters are among the inputs.
struct Operand {
  size_t data;
  size_t zero_point;
  Per per;
  size_t scale = SIZE_MAX;

  void check(const InferContext& ctx) const {
    require_type(ctx, data, Takes::numbers);
    require(bit_width(ctx.dtype(data)) <= 8, "input {} must be an 8-bit type, but is {}", data,
            ctx.dtype(data));
    ctx.require_same_dtype({data, zero_point});
    if (scale != SIZE_MAX) ctx.require_float(scale);
    for (const size_t i : {zero_point, scale}) {
      if (ctx.has_input(i)) lined_up(ctx.shape(i), ctx.shape(data), per);
    }
  }

  Tensor parameter(const KernelContext& ctx, size_t i) const {
    const Tensor& tensor = ctx.input(i);
    return tensor.reshaped(
        to_shape(lined_up(to_dims(tensor.shape()), to_dims(ctx.input(data).shape()), per)));
  }

  /// Less its zero point, in float64.
  Tensor centred(const KernelContext& ctx) const {
    if (!ctx.has_input(zero_point)) return converted(ctx.input(data), DType::float64);
    Tensor result(DType::float64, ctx.input(data).shape());
    map_elements<double>(result, minus<double>, ctx.input(data), parameter(ctx, zero_point));
    return result;
  }
};

constexpr Operand kIntegerA{0, 2, Per::row};
constexpr Operand kIntegerB{1, 3, Per::column};
constexpr Operand kIntegerImage{0, 2, Per::tensor};
constexpr Operand kIntegerWeights{1, 3, Per::filter};
constexpr Operand kScaledA{0, 2, Per::row, 1};
constexpr Operand kScaledB{3, 5, Per::column, 4};
constexpr Operand kScaledImage{0, 2, Per::tensor, 1};
constexpr Operand kScaledWeights{3, 5, Per::filter, 4};
constexpr size_t kOutputScale = 6;
constexpr size_t kOutputZeroPoint = 7;
constexpr size_t kBias = 8;

void infer_integer_result(InferContext& ctx) {
  ctx.set_dtype(0, DType::int32);
  require_type(ctx, 0, Takes::integers);
  require_type(ctx, 1, Takes::integers);
}

// By way of int64, so that a sum past 32 bits wraps as it would in a 32-bit accumulator.
void store_integers(KernelContext& ctx, const Tensor& sums) {
  map_elements<int64_t>(ctx.output(0), [](int64_t sum) { return sum; }, sums);
}

void infer_matmul_integer(InferContext& ctx) {
  infer_integer_result(ctx);
  ctx.set_shape(0, matmul_shape(ctx.shape(0), ctx.shape(1)));
  kIntegerA.check(ctx);
  kIntegerB.check(ctx);
}

void run_matmul_integer(KernelContext& ctx) {
  store_integers(ctx, wide_matmul(kIntegerA.centred(ctx), kIntegerB.centred(ctx)));
}

void infer_conv_integer(InferContext& ctx) {
  infer_integer_result(ctx);
  infer_convolution_shape(ctx, 1, SIZE_MAX);
  kIntegerImage.check(ctx);
  kIntegerWeights.check(ctx);
}

void run_conv_integer(KernelContext& ctx) {
  store_integers(ctx, wide_convolution(ctx, kIntegerImage.centred(ctx), kIntegerWeights.centred(ctx)));
}

void infer_quantised_result(InferContext& ctx) {
  ctx.require_float(kOutputScale);
  require_type(ctx, kOutputZeroPoint, Takes::numbers);
  ctx.set_dtype(0, ctx.dtype(kOutputZeroPoint));
}

// The specification leaves the precision open. In float32 a tie falls as it does in other runtimes.
void store_quantised(KernelContext& ctx, const Tensor& sums, const Tensor& first_scale,
                     const Tensor& second_scale) {
  const auto scale = static_cast<float>(to_double(ctx.input(kOutputScale)));
  const double zero_point = to_double(ctx.input(kOutputZeroPoint));
  const Quantiser quantiser(ctx.output(0).dtype());
  // A vector operand leaves no axis in the output, but its parameters still count on one.
  Tensor y = ctx.output(0).reshaped(sums.shape());
  map_elements<float>(
      y,
      [&](float sum, float first, float second) {
        return quantiser(sum * (first * second / scale), zero_point);
      },
      sums, first_scale, second_scale);
}

void infer_qlinear_matmul(InferContext& ctx) {
  infer_quantised_result(ctx);
  ctx.set_shape(0, matmul_shape(ctx.shape(kScaledA.data), ctx.shape(kScaledB.data)));
  kScaledA.check(ctx);
  kScaledB.check(ctx);
}

void run_qlinear_matmul(KernelContext& ctx) {
  Tensor a = kScaledA.centred(ctx);
  Tensor b = kScaledB.centred(ctx);
  if (a.rank() == 1) a = a.reshaped({1, a.size()});
  if (b.rank() == 1) b = b.reshaped({b.size(), 1});
  store_quantised(ctx, wide_matmul(a, b), kScaledA.parameter(ctx, kScaledA.scale),
                  kScaledB.parameter(ctx, kScaledB.scale));
}

void infer_qlinear_conv(InferContext& ctx) {
  infer_quantised_result(ctx);
  if (ctx.has_input(kBias)) require_type(ctx, kBias, Takes::integers);
  infer_convolution_shape(ctx, kScaledWeights.data, kBias);
  kScaledImage.check(ctx);
  kScaledWeights.check(ctx);
}

void run_qlinear_conv(KernelContext& ctx) {
  Tensor sums = wide_convolution(ctx, kScaledImage.centred(ctx), kScaledWeights.centred(ctx));
  if (ctx.has_input(kBias)) {
    map_elements<double>(sums, plus<double>, sums, along_channels(ctx.input(kBias), sums.rank()));
  }
  store_quantised(ctx, sums, kScaledImage.parameter(ctx, kScaledImage.scale),
                  along_channels(ctx.input(kScaledWeights.scale), sums.rank()));
}

}  // namespace

OpList quantised_product_operators() {
  return {
      {.name = "MatMulInteger",
       .since = 10,
       .inputs = {2, 4},
       .infer = infer_matmul_integer,
       .run = run_matmul_integer,
       .map_axis = map_matmul_axis<1>},
      {.name = "ConvInteger",
       .since = 10,
       .inputs = {2, 4},
       .attributes = "auto_pad dilations group kernel_shape pads strides",
       .infer = infer_conv_integer,
       .run = run_conv_integer,
       .map_axis = keeps_batch_axis},
      {.name = "QLinearMatMul",
       .since = 10,
       .inputs = {8},
       .infer = infer_qlinear_matmul,
       .run = run_qlinear_matmul,
       .traits = trait::depends_on_type,
       .map_axis = map_matmul_axis<3>},
      {.name = "QLinearConv",
       .since = 10,
       .inputs = {8, 9},
       .attributes = "auto_pad dilations group kernel_shape pads strides",
       .infer = infer_qlinear_conv,
       .run = run_qlinear_conv,
       .traits = trait::depends_on_type,
       .map_axis = keeps_batch_axis},
  };
}

}  // namespace planish
