// Random operators. The generator and the distributions are spelled out because the standard library's
// distributions differ from one implementation to another.
#include <algorithm>
#include <cmath>

#include "base/convert.hpp"
#include "base/dtype.hpp"
#include "ops/families.hpp"
#include "ops/support/axis_maps.hpp"
#include "ops/support/generator.hpp"

namespace planish {
namespace {

/// Sets the elements in order, from `draw(index)`.
void fill(Tensor& output, FunctionRef<double(int64_t)> draw) {
  std::array<double, 256> block;
  for (int64_t first = 0; first < output.size(); first += std::ssize(block)) {
    const int64_t count = std::min<int64_t>(std::ssize(block), output.size() - first);
    for (int64_t i = 0; i < count; ++i) block[i] = draw(first + i);
    convert(DType::float64, block.data(), output.dtype(), element_at(output, first), count);
  }
}

DType output_type(const InferContext& ctx, DType fallback) {
  return ctx.attrs().has("dtype") ? dtype_from_code(ctx.attrs().get_int("dtype")) : fallback;
}

void infer_distribution(InferContext& ctx) {
  const bool is_like = ctx.input_count() == 1;
  const DType dtype = output_type(ctx, is_like ? ctx.dtype(0) : DType::float32);
  require(is_float(dtype), "can only draw floating-point numbers, not {}", dtype);
  ctx.set_dtype(0, dtype);
  ctx.set_shape(0, is_like ? ctx.shape(0) : to_dims(ctx.attrs().get_ints("shape")));
}

void run_normal(KernelContext& ctx) {
  const double mean = ctx.attrs().get_float("mean", 0), scale = ctx.attrs().get_float("scale", 1);
  Generator generator(ctx);
  fill(ctx.output(0), [&](int64_t) { return mean + scale * generator.normal(); });
}

int significant_bits(DType dtype) {
  return dtype == DType::float64 ? 53 : dtype == DType::float32 ? 24 : dtype == DType::float16 ? 11 : 8;
}

void run_uniform(KernelContext& ctx) {
  const double low = ctx.attrs().get_float("low", 0), high = ctx.attrs().get_float("high", 1);
  // With no more bits than the output holds, a draw from [0, 1) cannot round up to 1.
  const int bits = significant_bits(ctx.output(0).dtype());
  Generator generator(ctx);
  fill(ctx.output(0), [&](int64_t) { return low + (high - low) * generator.uniform(bits); });
}

void infer_bernoulli(InferContext& ctx) {
  ctx.require_float(0);
  ctx.set_dtype(0, output_type(ctx, ctx.dtype(0)));
  ctx.set_shape(0, ctx.shape(0));
}

void run_bernoulli(KernelContext& ctx) {
  const std::vector<double> chances = to_doubles(ctx.input(0));
  Generator generator(ctx);
  fill(ctx.output(0), [&](int64_t i) { return generator.uniform() < chances[i] ? 1 : 0; });
}

void infer_multinomial(InferContext& ctx) {
  ctx.require_float(0);
  const DType dtype = output_type(ctx, DType::int32);
  require(dtype == DType::int32 || dtype == DType::int64, "the output must be int32 or int64, not {}", dtype);
  ctx.set_dtype(0, dtype);
  const int64_t samples = ctx.attrs().get_int("sample_size", 1);
  ctx.set_shape(0, {Dim(), samples});
  require(ctx.shape(0, 2)[1] != 0, "there are no classes to draw from");
  ctx.set_shape(0, {ctx.shape(0)[0], samples});
}

/// Turns log-probabilities into running totals of weights. Infinite ones share all the weight.
void accumulate(std::span<double> row) {
  const double highest = std::ranges::max(row);
  double total = 0;
  for (double& entry : row) entry = total += entry == highest ? 1 : std::exp(entry - highest);
  require(highest > -HUGE_VAL && !std::isnan(total),
          "a row of log-probabilities has NaN, or no possible class");
}

void run_multinomial(KernelContext& ctx) {
  std::vector<double> totals = to_doubles(ctx.input(0));
  const int64_t classes = ctx.input(0).dim(1), samples = ctx.output(0).dim(1);
  const auto row = [&](int64_t index) { return std::span(totals).subspan(index * classes, classes); };
  for (int64_t index = 0; index < ctx.input(0).dim(0); ++index) accumulate(row(index));
  Generator generator(ctx);
  fill(ctx.output(0), [&](int64_t i) {
    const std::span<const double> own = row(i / samples);
    return static_cast<double>(
        std::upper_bound(own.begin(), own.end() - 1, generator.uniform() * own.back()) - own.begin());
  });
}

OpDef random_operator(std::string_view name, size_t inputs, std::string_view attributes,
                      void (*infer)(InferContext&), void (*run)(KernelContext&), AxisMap map_axis = nullptr) {
  return {.name = name,
          .inputs = {inputs},
          .attributes = attributes,
          .infer = infer,
          .run = run,
          .is_random = true,
          .traits = trait::depends_on_type,
          .map_axis = map_axis};
}

}  // namespace

OpList random_operators() {
  return {
      random_operator("Bernoulli", 1, "dtype seed", infer_bernoulli, run_bernoulli),
      random_operator("Multinomial", 1, "dtype sample_size seed", infer_multinomial, run_multinomial,
                      keeps_batch_axis),
      random_operator("RandomNormal", 0, "dtype mean scale seed shape", infer_distribution, run_normal),
      random_operator("RandomNormalLike", 1, "dtype mean scale seed", infer_distribution, run_normal,
                      keeps_all_axes),
      random_operator("RandomUniform", 0, "dtype high low seed shape", infer_distribution, run_uniform),
      random_operator("RandomUniformLike", 1, "dtype high low seed", infer_distribution, run_uniform,
                      keeps_all_axes),
  };
}

}  // namespace planish
