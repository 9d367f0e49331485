// Functions of one element: mathematics, activations and tests.
#include <numbers>

#include "ops/families.hpp"
#include "ops/support/choice.hpp"
#include "ops/support/elementwise.hpp"
#include "ops/support/numbers.hpp"
#include "ops/support/spelling.hpp"

namespace planish {
namespace {

template <Takes kTakes>
void infer_unary(InferContext& ctx) {
  require_type(ctx, 0, kTakes);
  ctx.set_shape(0, ctx.shape(0));
}

template <class Callable>
void map_reals(KernelContext& ctx, Callable formula) {
  map_elements<double>(ctx.output(0), formula, ctx.input(0));
}

template <class Callable>
void map_numbers(KernelContext& ctx, Callable formula) {
  dispatch_wide(ctx.input(0).dtype(),
                [&]<class T>(T) { map_elements<T>(ctx.output(0), formula, ctx.input(0)); });
}

double sigmoid(double x) {
  return 1 / (1 + std::exp(-x));
}

double softplus(double x) {
  return log_add_exp(x, 0);
}

double clamp_to_unit(double x) {
  return smaller(larger(x, 0.0), 1.0);
}

/// An operator that has no attributes and is one formula on real numbers.
struct Formula {
  std::string_view name;
  int64_t since;
  double (*formula)(double);
  /// Besides being elementwise.
  unsigned traits = 0;
  Takes takes = Takes::floats;
};

constexpr auto kFunctions = std::to_array<Formula>({
    {"Acos", 7, std::acos},
    {"Acosh", 9, std::acosh},
    {"Asin", 7, std::asin},
    {"Asinh", 9, std::asinh},
    {"Atan", 7, std::atan},
    {"Atanh", 9, std::atanh},
    {"Ceil", 1, std::ceil, trait::discontinuous},
    {"Cos", 7, std::cos, trait::bounded},
    {"Cosh", 9, std::cosh},
    {"Erf", 9, std::erf, trait::inexact | trait::bounded, Takes::numbers},
    {"Exp", 1, std::exp, trait::inexact},
    {"Expm1", 29, std::expm1},
    {"Floor", 1, std::floor, trait::discontinuous},
    {"HardSwish", 14, [](double x) { return x * clamp_to_unit(x / 6 + 0.5); }, trait::keeps_range},
    {"Log", 1, std::log},
    {"Log1p", 29, std::log1p},
    {"Mish", 18, [](double x) { return x * std::tanh(softplus(x)); }, trait::inexact | trait::keeps_range},
    {"Reciprocal", 1, [](double x) { return 1 / x; }},
    {"Round", 11, std::nearbyint, trait::discontinuous},
    {"Sigmoid", 1, sigmoid, trait::inexact | trait::keeps_range | trait::bounded},
    {"Sin", 7, std::sin, trait::bounded},
    {"Sinh", 9, std::sinh},
    {"Softplus", 1, softplus, trait::inexact},
    {"Softsign", 1, [](double x) { return x / (1 + std::abs(x)); }},
    {"Sqrt", 1, std::sqrt},
    {"Tan", 7, std::tan},
    {"Tanh", 1, std::tanh, trait::inexact | trait::keeps_range | trait::bounded},
});

void run_function(KernelContext& ctx) {
  map_reals(ctx, static_cast<const Formula*>(ctx.node().def->user)->formula);
}

/// The same with one or two real attributes.
struct Activation {
  std::string_view name;
  int64_t since;
  double (*formula)(double x, double first, double second);
  std::string_view attributes;
  std::array<FloatParameter, 2> parameters;
  unsigned traits = 0;
  Takes takes = Takes::floats;
};

double celu(double x, double alpha, double /*unused*/) {
  return x > 0 ? x : alpha * std::expm1(x / alpha);
}
double elu(double x, double alpha, double /*unused*/) {
  return x < 0 ? alpha * std::expm1(x) : x;
}
double hard_sigmoid(double x, double alpha, double beta) {
  return clamp_to_unit(alpha * x + beta);
}
double leaky_relu(double x, double alpha, double /*unused*/) {
  return x < 0 ? alpha * x : x;
}
double selu(double x, double alpha, double gamma) {
  return gamma * elu(x, alpha, 0);
}
double shrink(double x, double lambda, double bias) {
  if (x < -lambda) return x + bias;
  return x > lambda ? x - bias : 0;
}
double swish(double x, double alpha, double /*unused*/) {
  return x * sigmoid(alpha * x);
}
double thresholded_relu(double x, double alpha, double /*unused*/) {
  return x > alpha ? x : 0;
}

constexpr auto kActivations = std::to_array<Activation>({
    {"Celu", 12, celu, "alpha", {{{"alpha", 1}}}},
    {"Elu", 1, elu, "alpha", {{{"alpha", 1}}}, trait::keeps_range},
    {"HardSigmoid",
     1,
     hard_sigmoid,
     "alpha beta",
     {{{"alpha", 0.2F}, {"beta", 0.5F}}},
     trait::keeps_range | trait::bounded},
    {"LeakyRelu", 1, leaky_relu, "alpha", {{{"alpha", 0.01F}}}, trait::keeps_range},
    {"Selu", 6, selu, "alpha gamma", {{{"alpha", 1.67326319F}, {"gamma", 1.05070102F}}}},
    {"Shrink", 9, shrink, "lambd bias", {{{"lambd", 0.5F}, {"bias", 0}}}, 0, Takes::numbers},
    {"Swish", 24, swish, "alpha", {{{"alpha", 1}}}, trait::inexact | trait::keeps_range},
    // Files from before opset 10 have it as an experimental operator of the same meaning.
    {"ThresholdedRelu", 1, thresholded_relu, "alpha", {{{"alpha", 1}}}},
});

void run_activation(KernelContext& ctx) {
  const auto& activation = *static_cast<const Activation*>(ctx.node().def->user);
  const auto value_of = [&](const FloatParameter& given) {
    return ctx.attrs().get_float(given.name, given.fallback);
  };
  const double first = value_of(activation.parameters[0]), second = value_of(activation.parameters[1]);
  map_reals(ctx, [&](double x) { return activation.formula(x, first, second); });
}

template <class Entry>
OpDef define(const Entry& entry, void (*run)(KernelContext&), std::string_view attributes = {},
             std::array<FloatParameter, 2> parameters = {}) {
  return {.name = entry.name,
          .since = entry.since,
          .attributes = attributes,
          .infer = entry.takes == Takes::floats ? infer_unary<Takes::floats> : infer_unary<Takes::numbers>,
          .run = run,
          .traits = trait::elementwise | entry.traits,
          .parameters = parameters,
          .user = &entry};
}

Ids upgrade_selu(Builder& builder, const Node& node) {
  return {builder.op("Selu", node.inputs,
                     {{"alpha", node.attrs.get_float("alpha", 1.6732F)},
                      {"gamma", node.attrs.get_float("gamma", 1.0507F)}})};
}

void infer_gelu(InferContext& ctx) {
  choice_of(ctx.attrs(), "approximate", {"none", "tanh"});
  infer_unary<Takes::floats>(ctx);
}

// Both forms avoid the sum with 1, which cancels far below zero.
void run_gelu(KernelContext& ctx) {
  using std::numbers::inv_sqrtpi, std::numbers::sqrt2;
  if (ctx.attrs().get_string("approximate", "none") == "tanh") {
    map_reals(ctx, [](double x) { return x * sigmoid(2 * sqrt2 * inv_sqrtpi * (x + 0.044715 * x * x * x)); });
  } else {
    map_reals(ctx, [](double x) { return x * std::erfc(-x / sqrt2) / 2; });
  }
}

Ids expand_gated(Builder& builder, const Node& node) {
  const Fact& gate = builder.fact(node.inputs[0]);
  const Fact& value = builder.fact(node.inputs[1]);
  require(gate.dtype == value.dtype && (!gate.shape || !value.shape || may_match(*gate.shape, *value.shape)),
          "the gate and the value must be alike, but are {} and {}", gate, value);
  const ValueId opened =
      builder.op(node.is("GeGLU") ? "Gelu" : "Swish", {widened(builder, node.inputs[0])}, node.attrs);
  return {cast_to(builder, builder.op("Mul", {opened, widened(builder, node.inputs[1])}), gate.dtype)};
}

void infer_abs(InferContext& ctx) {
  infer_unary<Takes::numbers>(ctx);
  map_symbolic(ctx, [](std::span<const Dim> x) { return max(x[0], 0 - x[0]); });
}

void run_abs(KernelContext& ctx) {
  map_numbers(ctx, [](auto x) { return magnitude(x); });
}

void infer_neg(InferContext& ctx) {
  infer_unary<Takes::numbers>(ctx);
  map_symbolic(ctx, [](std::span<const Dim> x) { return 0 - x[0]; });
}

void run_neg(KernelContext& ctx) {
  map_numbers(ctx, []<class T>(T x) { return times(x, static_cast<T>(-1)); });
}

void run_relu(KernelContext& ctx) {
  map_numbers(ctx, []<class T>(T x) { return larger<T>(x, 0); });
}

void run_sign(KernelContext& ctx) {
  map_reals(ctx, [](double x) { return x == 0 || std::isnan(x) ? x : std::copysign(1.0, x); });
}

void run_not(KernelContext& ctx) {
  map_elements<int64_t>(ctx.output(0), [](int64_t x) { return x == 0; }, ctx.input(0));
}

void run_bitwise_not(KernelContext& ctx) {
  map_elements<int64_t>(ctx.output(0), [](int64_t x) { return ~x; }, ctx.input(0));
}

void infer_test(InferContext& ctx) {
  ctx.set_dtype(0, DType::boolean);
  infer_unary<Takes::floats>(ctx);
}

void run_is_nan(KernelContext& ctx) {
  map_reals(ctx, [](double x) { return std::isnan(x); });
}

void run_is_inf(KernelContext& ctx) {
  const bool negative = ctx.attrs().get_bool("detect_negative", true);
  const bool positive = ctx.attrs().get_bool("detect_positive", true);
  map_reals(ctx, [=](double x) { return std::isinf(x) && (x < 0 ? negative : positive); });
}

}  // namespace

OpList unary_operators() {
  OpList operators{
      {.name = "Abs", .infer = infer_abs, .run = run_abs, .traits = trait::elementwise | trait::keeps_range},
      {.name = "BitwiseNot",
       .since = 18,
       .infer = infer_unary<Takes::integers>,
       .run = run_bitwise_not,
       .traits = trait::elementwise},
      {.name = "Gelu",
       .since = 20,
       .attributes = "approximate",
       .infer = infer_gelu,
       .run = run_gelu,
       .traits = trait::elementwise | trait::inexact | trait::keeps_range},
      {.name = "GeGLU", .since = 29, .inputs = {2}, .attributes = "approximate", .expand = expand_gated},
      {.name = "SwiGLU", .since = 28, .inputs = {2}, .attributes = "alpha", .expand = expand_gated},
      {.name = "IsInf",
       .since = 10,
       .attributes = "detect_negative detect_positive",
       .infer = infer_test,
       .run = run_is_inf,
       .traits = trait::elementwise | trait::ignores_rounding | trait::depends_on_type},
      {.name = "IsNaN",
       .since = 9,
       .infer = infer_test,
       .run = run_is_nan,
       .traits = trait::elementwise | trait::ignores_rounding},
      {.name = "Neg", .infer = infer_neg, .run = run_neg, .traits = trait::elementwise | trait::keeps_range},
      {.name = "Not", .infer = infer_unary<Takes::booleans>, .run = run_not, .traits = trait::elementwise},
      {.name = "Relu",
       .infer = infer_unary<Takes::numbers>,
       .run = run_relu,
       .traits = trait::elementwise | trait::keeps_range},
      {.name = "Selu", .attributes = "alpha gamma", .expand = upgrade_selu},
      {.name = "Sign",
       .since = 9,
       .infer = infer_unary<Takes::numbers>,
       .run = run_sign,
       .traits = trait::elementwise | trait::discontinuous},
  };
  for (const Formula& function : kFunctions) operators.push_back(define(function, run_function));
  for (const Activation& activation : kActivations)
    operators.push_back(define(activation, run_activation, activation.attributes, activation.parameters));
  return operators;
}

}  // namespace planish
