// Arithmetic on broadcast operands.
#include <algorithm>

#include "ops/families.hpp"
#include "ops/math/binary.hpp"
#include "ops/support/spelling.hpp"

namespace planish {
namespace {

using Pair = std::span<const Dim>;

Ids upgrade_broadcast_axis(Builder& builder, const Node& node) {
  ValueId second = node.inputs[1];
  if (node.attrs.get_bool("broadcast") && node.attrs.has("axis") && builder.rank(second) > 0) {
    const size_t rank = builder.rank(node.inputs[0]);
    const size_t end = normalise_axis(node.attrs.get_int("axis"), rank) + builder.rank(second);
    require(end <= rank || product(builder.shape(second)) == 1, "{} does not fit in {} from axis {}",
            builder.shape(second), builder.shape(node.inputs[0]), node.attrs.get_int("axis"));
    second = with_trailing_units(builder, second, static_cast<int64_t>(rank - end));
  }
  return {builder.op(node.op, {node.inputs[0], second})};
}

template <Dim (*kSymbolic)(const Dim&, const Dim&)>
void infer_arithmetic(InferContext& ctx) {
  infer_binary<Takes::numbers>(ctx);
  map_symbolic(ctx, [](Pair x) { return kSymbolic(x[0], x[1]); });
}

void run_add(KernelContext& ctx) {
  map_pairs(ctx, [](auto a, auto b) { return plus(a, b); });
}
void run_sub(KernelContext& ctx) {
  map_pairs(ctx, [](auto a, auto b) { return minus(a, b); });
}
void run_mul(KernelContext& ctx) {
  map_pairs(ctx, [](auto a, auto b) { return times(a, b); });
}
void run_div(KernelContext& ctx) {
  map_pairs(ctx, [](auto a, auto b) { return quotient(a, b); });
}
void run_min(KernelContext& ctx) {
  map_pairs(ctx, [](auto a, auto b) { return smaller(a, b); });
}
void run_max(KernelContext& ctx) {
  map_pairs(ctx, [](auto a, auto b) { return larger(a, b); });
}

/// Known only where truncating provably gives the floor.
Dim truncated_div(const Dim& a, const Dim& b) {
  if (b == 0) return 0;
  if (a.is_constant() && b.is_constant()) return a.value() / b.value();
  const Dim floor = floor_div(a, b);
  return (a.is_non_negative() && b.is_non_negative()) || floor * b == a ? floor : Dim();
}

void infer_mod(InferContext& ctx) {
  const int64_t truncates = ctx.attrs().get_int("fmod", 0);
  require(truncates == 0 || truncates == 1, "fmod must be 0 or 1, but is {}", truncates);
  infer_binary<Takes::numbers>(ctx);
  map_symbolic(ctx, [&](Pair x) {
    if (x[1] == 0) return Dim(0);
    return x[0] - x[1] * (truncates != 0 ? truncated_div(x[0], x[1]) : floor_div(x[0], x[1]));
  });
}

template <class T>
T modulo(T a, T b, bool truncates) {
  T rest = 0;
  if constexpr (std::is_floating_point_v<T>) {
    rest = std::fmod(a, b);
    if (rest == 0 && !truncates) return std::copysign(0.0, b);
  } else if (b != 0) {
    rest = minus(a, times(quotient(a, b), b));
  }
  return truncates || rest == 0 || (rest > 0) == (b > 0) ? rest : rest + b;
}

void run_mod(KernelContext& ctx) {
  const bool truncates = ctx.attrs().get_bool("fmod");
  map_pairs(ctx, [=](auto a, auto b) { return modulo(a, b, truncates); });
}

void infer_pow(InferContext& ctx) {
  require_type(ctx, 0, Takes::numbers);
  require_type(ctx, 1, Takes::numbers);
  ctx.set_shape(0, broadcast(ctx.shape(0), ctx.shape(1)));
}

int64_t integer_power(int64_t base, int64_t exponent, bool exponent_is_signed) {
  // The reciprocal truncates to zero unless the base is its own.
  if (exponent_is_signed && exponent < 0 && base != 1 && base != -1) return 0;
  int64_t result = 1;
  for (auto bits = static_cast<uint64_t>(exponent); bits != 0; bits >>= 1, base = times(base, base)) {
    if ((bits & 1) != 0) result = times(result, base);
  }
  return result;
}

void run_pow(KernelContext& ctx) {
  const Tensor& bases = ctx.input(0);
  const Tensor& exponents = ctx.input(1);
  if (is_integer(bases.dtype()) && is_integer(exponents.dtype())) {
    const bool is_signed = is_signed_integer(exponents.dtype());
    map_elements<int64_t>(
        ctx.output(0), [=](int64_t a, int64_t b) { return integer_power(a, b, is_signed); }, bases,
        exponents);
  } else {
    map_elements<double>(
        ctx.output(0), [](double a, double b) { return b == 2 ? a * a : std::pow(a, b); }, bases, exponents);
  }
}

ValueId chain(Builder& builder, std::string_view op, const Ids& operands) {
  ValueId result = operands[0];
  require(result != kNoValue, "input 0 is missing");
  for (size_t i = 1; i < operands.size(); ++i) result = builder.op(op, {result, operands[i]});
  return result;
}

Ids expand_to_pairs(Builder& builder, const Node& node) {
  return node.inputs.size() == 2 ? Ids{} : Ids{chain(builder, node.op, node.inputs)};
}

Ids expand_sum(Builder& builder, const Node& node) {
  return {chain(builder, "Add", node.inputs)};
}

Ids expand_mean(Builder& builder, const Node& node) {
  Ids terms;
  for (const ValueId id : node.inputs) terms.push_back(widened(builder, id));
  const ValueId count = builder.add_scalar(static_cast<double>(terms.size()), builder.dtype(terms[0]));
  const ValueId mean = builder.op("Div", {chain(builder, "Add", terms), count});
  return {cast_to(builder, mean, builder.dtype(node.inputs[0]))};
}

void infer_prelu(InferContext& ctx) {
  require_type(ctx, 0, Takes::numbers);
  ctx.require_same_dtype({0, 1});
  ctx.set_shape(0, ctx.shape(0));
  require_broadcasts_to(ctx.shape(1), ctx.shape(0), "the slope");
}

void run_prelu(KernelContext& ctx) {
  map_pairs(ctx, [](auto x, auto slope) { return x >= 0 ? x : times(x, slope); });
}

// Before opset 7 a vector of slopes ran along the channels.
Ids upgrade_prelu(Builder& builder, const Node& node) {
  const Dims& shape = builder.shape(node.inputs[0]);
  ValueId slope = node.inputs[1];
  if (builder.rank(slope) == 1 && shape.size() > 2 && !differ(builder.shape(slope)[0], shape[1])) {
    slope = with_trailing_units(builder, slope, std::ssize(shape) - 2);
  }
  return {builder.op("PRelu", {node.inputs[0], slope})};
}

void infer_clip(InferContext& ctx) {
  require_type(ctx, 0, Takes::numbers);
  ctx.require_same_dtype({0, 1, 2});
  ctx.set_shape(0, ctx.shape(0));
  for (const size_t i : {1, 2}) {
    if (!ctx.has_input(i)) continue;
    require(!differ(product(ctx.shape(i)), 1), "a bound must be a single value, but has the shape {}",
            ctx.shape(i));
  }
}

void run_clip(KernelContext& ctx) {
  const Tensor& x = ctx.input(0);
  const bool has_low = ctx.has_input(1);
  const bool has_high = ctx.has_input(2);
  const auto clip = [=](auto value, auto low, auto high) {
    if (has_low) value = larger(value, low);
    return has_high ? smaller(value, high) : value;
  };
  dispatch_wide(x.dtype(), [&]<class T>(T) {
    map_elements<T>(ctx.output(0), clip, x, has_low ? ctx.input(1) : x, has_high ? ctx.input(2) : x);
  });
}

Ids upgrade_clip(Builder& builder, const Node& node) {
  const ValueId x = node.inputs[0];
  const auto bound = [&](std::string_view name) {
    return node.attrs.has(name) ? builder.add_scalar(node.attrs.get_float(name), builder.dtype(x)) : kNoValue;
  };
  return {builder.op("Clip", {x, bound("min"), bound("max")})};
}

}  // namespace

OpDef form_with_broadcast_axis(std::string_view name) {
  return {.name = name, .inputs = {2}, .attributes = "axis broadcast", .expand = upgrade_broadcast_axis};
}

OpList arithmetic_operators() {
  constexpr Arity kSeveral{1, kAnyCount};
  return {
      form_with_broadcast_axis("Add"),
      {.name = "Add",
       .since = 7,
       .inputs = {2},
       .infer = infer_arithmetic<operator+ >,
       .run = run_add,
       .traits = trait::elementwise | trait::keeps_range},
      form_with_broadcast_axis("Sub"),
      {.name = "Sub",
       .since = 7,
       .inputs = {2},
       .infer = infer_arithmetic<operator- >,
       .run = run_sub,
       .traits = trait::elementwise | trait::keeps_range},
      form_with_broadcast_axis("Mul"),
      {.name = "Mul",
       .since = 7,
       .inputs = {2},
       .infer = infer_arithmetic<operator*>,
       .run = run_mul,
       .traits = trait::elementwise | trait::keeps_range},
      form_with_broadcast_axis("Div"),
      {.name = "Div",
       .since = 7,
       .inputs = {2},
       .infer = infer_arithmetic<truncated_div>,
       .run = run_div,
       .traits = trait::elementwise},
      form_with_broadcast_axis("Pow"),
      {.name = "Pow",
       .since = 7,
       .inputs = {2},
       .infer = infer_pow,
       .run = run_pow,
       .traits = trait::elementwise},
      {.name = "Mod",
       .since = 10,
       .inputs = {2},
       .attributes = "fmod",
       .infer = infer_mod,
       .run = run_mod,
       .traits = trait::elementwise | trait::discontinuous},
      {.name = "Min",
       .inputs = kSeveral,
       .infer = infer_arithmetic<min>,
       .run = run_min,
       .expand = expand_to_pairs,
       .traits = trait::elementwise},
      {.name = "Max",
       .inputs = kSeveral,
       .infer = infer_arithmetic<max>,
       .run = run_max,
       .expand = expand_to_pairs,
       .traits = trait::elementwise},
      {.name = "Sum", .inputs = kSeveral, .expand = expand_sum},
      {.name = "Mean", .inputs = kSeveral, .expand = expand_mean},
      {.name = "PRelu", .inputs = {2}, .expand = upgrade_prelu},
      {.name = "PRelu",
       .since = 7,
       .inputs = {2},
       .infer = infer_prelu,
       .run = run_prelu,
       .traits = trait::elementwise | trait::keeps_range},
      {.name = "Clip", .attributes = "max->2 min->1", .expand = upgrade_clip},
      {.name = "Clip",
       .since = 11,
       .inputs = {1, 3},
       .infer = infer_clip,
       .run = run_clip,
       .traits = trait::elementwise | trait::keeps_range},
  };
}

}  // namespace planish
