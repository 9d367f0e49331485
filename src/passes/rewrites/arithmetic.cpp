// Cheaper arithmetic for the same result, to within a rounding or two. Floats narrower than 32 bits are left
// alone: each extra step would round, or overflow, in their own precision.
#include <algorithm>
#include <cmath>

#include "base/convert.hpp"
#include "base/dtype.hpp"
#include "passes/analysis/pattern.hpp"
#include "passes/rewrites/rules.hpp"

namespace planish {
namespace {

using namespace pattern;

// `x * gain - mean * gain` loses this many times the rounding error of the result's usual size.
constexpr double kMaxCancellation = 256;

ValueId add_vector(Builder& builder, const std::vector<double>& values, Shape shape, DType dtype) {
  return builder.add_constant(converted(tensor_of(values, std::move(shape)), dtype));
}

Ids divide_by_constant(Builder& builder, const Node& node) {
  const Tensor* divisor = builder.constant(node.input(1));
  if (divisor == nullptr) return {};
  std::vector<double> factors = to_doubles(*divisor);
  for (double& factor : factors) {
    factor = 1 / factor;
    if (!std::isnormal(static_cast<float>(factor))) return {};
  }
  return {
      builder.op("Mul", {node.input(0), add_vector(builder, factors, divisor->shape(), divisor->dtype())})};
}

// Sqrt is no substitute for a power of 0.5: they part at -0 and at minus infinity.
Ids small_power(Builder& builder, const Node& node) {
  static const Pattern x = any(), exponent = scalar(), power = op("Pow", {x, exponent});
  const Match found = match(builder, node, power);
  if (!found) return {};
  const auto square = [&](ValueId id) { return builder.op("Mul", {id, id}); };
  const double degree = found.number(exponent);
  if (degree == -1) return {builder.op("Reciprocal", {found[x]})};
  if (degree == 2) return {square(found[x])};
  if (degree == 3) return {builder.op("Mul", {square(found[x]), found[x]})};
  if (degree == 4) return {square(square(found[x]))};
  return {};
}

}  // namespace

Ids reduce_strength(Builder& builder, const Node& node) {
  if (!is_any_of(node, {"Div", "Pow"}) || !is_wide_float(builder.dtype(node.output()))) return {};
  return node.is("Div") ? divide_by_constant(builder, node) : small_power(builder, node);
}

/// The Mul and Add then fold into the layer before them, or join an elementwise chain.
Ids split_batch_norm(Builder& builder, const Node& node) {
  if (!node.is("BatchNormalization") || node.attrs.get_bool("training_mode")) return {};
  ValueId x = node.input(0);
  const DType dtype = builder.dtype(x);
  if (!is_wide_float(dtype) || builder.rank(x) < 2) return {};
  std::vector<std::vector<double>> parameters;
  for (size_t i = 1; i <= 4; ++i) {
    const Tensor* tensor = builder.constant(node.input(i));
    if (tensor == nullptr || tensor->rank() != 1) return {};
    parameters.push_back(to_doubles(*tensor));
    if (parameters.back().size() != parameters.front().size()) return {};
  }
  const std::vector<double>&scale = parameters[0], &bias = parameters[1];
  const std::vector<double>&mean = parameters[2], &variance = parameters[3];
  const double epsilon = node.attrs.get_float("epsilon", 1e-5F);

  std::vector<double> gain(scale.size()), shift(scale.size());
  bool cancels = false;
  for (size_t c = 0; c < scale.size(); ++c) {
    gain[c] = scale[c] / std::sqrt(variance[c] + epsilon);
    if (!std::isfinite(static_cast<float>(gain[c]))) return {};
    shift[c] = bias[c] - mean[c] * gain[c];
    cancels = cancels || std::abs(mean[c] * gain[c]) > kMaxCancellation * std::max(1.0, std::abs(scale[c]));
  }
  Shape shape(builder.rank(x) - 1, 1);
  shape.front() = std::ssize(scale);
  if (cancels) x = builder.op("Sub", {x, add_vector(builder, mean, shape, dtype)});
  x = builder.op("Mul", {x, add_vector(builder, gain, shape, dtype)});
  return {builder.op("Add", {x, add_vector(builder, cancels ? bias : shift, shape, dtype)})};
}

}  // namespace planish
