// Activations that exporters spell out. Each spelling agrees with its operator on NaN and the infinities.
#include <numbers>

#include "base/convert.hpp"
#include "base/dtype.hpp"
#include "passes/analysis/pattern.hpp"
#include "passes/rewrites/rules.hpp"

namespace planish {
namespace {

using namespace pattern;

constexpr double kSqrtTwoOverPi = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
constexpr double kGeluCubic = 0.044715;

bool gives_floats(const Builder& builder, const Node& node, std::initializer_list<std::string_view> ops) {
  return is_any_of(node, ops) && is_float(builder.dtype(node.output()));
}

/// x, times `slope` where it is negative.
Ids emit_leaky(Builder& builder, ValueId x, ValueId slope) {
  const Tensor* fixed = builder.constant(slope);
  if (fixed == nullptr || !broadcasts_into(builder, slope, x)) return {};
  if (fixed->size() != 1 || fixed->dtype() == DType::float64) return {builder.op("PRelu", {x, slope})};
  return {builder.op("LeakyRelu", {x}, {{"alpha", static_cast<float>(to_double(*fixed))}})};
}

}  // namespace

Ids recognise_gelu(Builder& builder, const Node& node) {
  if (!gives_floats(builder, node, {"Mul"})) return {};
  static const Pattern x = any();
  static const Pattern cube = op("Pow", {x, 3}) | (x * x) * x;
  static const Pattern cubic_term = cube * kGeluCubic | product(kGeluCubic, x, x) * x;
  static const Pattern argument =
      (x + cubic_term) * kSqrtTwoOverPi | product(x, kSqrtTwoOverPi, 1 + product(kGeluCubic, x, x));
  static const Pattern by_tanh = op("Tanh", {argument});
  static const Pattern curve = op("Erf", {x / std::numbers::sqrt2}) | by_tanh;
  static const Pattern gelu = product(x, 0.5, curve + 1) | x * (curve * 0.5 + 0.5);
  const Match found = match(builder, node, gelu);
  if (!found) return {};
  return {builder.op("Gelu", {found[x]}, {{"approximate", found.has(by_tanh) ? "tanh" : "none"}})};
}

/// Swish, HardSwish and Mish: x times a gate that is a function of x.
Ids recognise_gated(Builder& builder, const Node& node) {
  if (!gives_floats(builder, node, {"Mul", "Div"})) return {};
  static const Pattern x = any(), alpha = scalar();
  static const Pattern swish = x * op("Sigmoid", {x | x * alpha});
  if (const Match found = match(builder, node, swish)) {
    const double steepness = found.has(alpha) ? found.number(alpha) : 1;
    if (static_cast<float>(steepness) != steepness) return {};
    return {builder.op("Swish", {found[x]}, {{"alpha", static_cast<float>(steepness)}})};
  }

  static const Pattern mish = x * op("Tanh", {op("Softplus", {x})});
  if (const Match found = match(builder, node, mish)) return {builder.op("Mish", {found[x]})};

  // HardSwish is defined with a float32 sixth, which a double would notice.
  static const Pattern ramp = op("HardSigmoid", {x}), relu6 = op("Clip", {x + 3, 0, 6});
  static const Pattern hard_swish = x * (ramp | relu6 / 6) | (x * relu6) / 6 | (x / 6) * relu6;
  const Match found = match(builder, node, hard_swish);
  if (!found || builder.dtype(found[x]) == DType::float64) return {};
  if (const Node* gate = found.node(ramp)) {
    if (gate->attrs.get_float("alpha", 0.2F) != 1.0F / 6 || gate->attrs.get_float("beta", 0.5F) != 0.5F)
      return {};
  }
  return {builder.op("HardSwish", {found[x]})};
}

Ids recognise_leaky_relu(Builder& builder, const Node& node) {
  if (!gives_floats(builder, node, {"Where", "Max", "Add", "Sub", "Mul"})) return {};
  static const Pattern x = any(), slope = constant(), leak = x * slope;
  static const Pattern is_positive = op("Greater", {x, 0}) | op("GreaterOrEqual", {x, 0});
  static const Pattern is_negative = op("Less", {x, 0}) | op("LessOrEqual", {x, 0});
  static const Pattern positive_part = op("Relu", {x}) | op("Max", {x, 0});
  static const Pattern mirrored = op("Relu", {op("Neg", {x})}) * slope;
  static const Pattern leaky = op("Where", {is_positive, x, leak}) | op("Where", {is_negative, leak, x}) |
                               (positive_part + op("Min", {x, 0}) * slope) | (positive_part - mirrored);
  if (const Match found = match(builder, node, leaky)) return emit_leaky(builder, found[x], found[slope]);

  static const Pattern keras = positive_part + mirrored;
  if (const Match found = match(builder, node, keras)) {
    return emit_leaky(builder, found[x], builder.op("Neg", {found[slope]}));
  }

  static const Pattern fraction = scalar(), larger = op("Max", {x, x * fraction});
  if (const Match found = match(builder, node, larger)) {
    const bool is_fraction = found.number(fraction) > 0 && found.number(fraction) <= 1;
    return is_fraction ? emit_leaky(builder, found[x], found[fraction]) : Ids();
  }

  // tf2onnx's `where(x > 0, x, 0)`, and what tract leaves of it. It makes NaN of minus infinity, as a slope
  // of 0 does and Relu does not.
  static const Pattern mask = op("Greater", {x, 0});
  static const Pattern kept = op("Cast", {mask}) * x;
  static const Pattern masked = (kept + op("Cast", {op("Not", {mask})}) * 0) | kept;
  const Match found = match(builder, node, masked);
  return found ? emit_leaky(builder, found[x], builder.add_scalar(0, builder.dtype(found[x]))) : Ids();
}

}  // namespace planish
