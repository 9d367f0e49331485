// Normalisations, Softmax and global pooling, from the reductions that spell them. The axes decide which
// operator a chain is, if any. Scales and biases are left to `fold_affine`, which checks their shapes.
#include <algorithm>

#include "base/convert.hpp"
#include "base/dtype.hpp"
#include "ops/math/reduction.hpp"
#include "ops/support/spelling.hpp"
#include "passes/analysis/pattern.hpp"
#include "passes/rewrites/rules.hpp"

namespace planish {
namespace {

using namespace pattern;

Pattern reduced(std::string_view name, const Pattern& x) {
  return op(name, {x, constant()}) | op(name, {x});
}

Pattern mean_of(const Pattern& x) {
  return reduced("ReduceMean", x) | op("GlobalAveragePool", {x});
}

Pattern square_of(const Pattern& x) {
  return x * x | op("Pow", {x, 2});
}

Pattern inverse_root(const Pattern& x) {
  const Pattern root = op("Sqrt", {x});
  return op("Reciprocal", {root}) | 1 / root | op("Pow", {x, -0.5});
}

/// The axes of the reduction that made this value, or none if it dropped them and so broadcasts elsewhere.
Ints kept_axes(const Builder& builder, ValueId statistic) {
  const Node& node = *builder.producer(statistic);
  if (node.is("GlobalAveragePool")) return axis_range(2, builder.rank(statistic));
  return node.attrs.get_bool("keepdims", true) ? reduced_axes(builder, node) : Ints();
}

ValueId add_filled(Builder& builder, double value, const Dims& sizes, DType dtype) {
  const std::vector<double> values(parameter_count(product(sizes)), value);
  return builder.add_constant(converted(tensor_of(values, to_shape(sizes)), dtype));
}

/// `x` brought to unit variance, or to unit mean square, over these axes.
Ids emit_norm(Builder& builder, ValueId x, const Ints& axes, double epsilon, bool centres) {
  const Dims& shape = builder.shape(x);
  const DType dtype = builder.dtype(x);
  // The operators work in float32, and their epsilon is one.
  if (axes.empty() || dtype == DType::float64) return {};
  Attributes attrs{{"epsilon", static_cast<float>(epsilon)}};
  const Dims trailing(shape.begin() + axes.front(), shape.end());

  if (centres && axes == axis_range(2, shape.size()) && (axes.size() > 1 || !is_concrete(trailing))) {
    const ValueId ones = add_filled(builder, 1, {shape[1]}, dtype);
    return {builder.op("InstanceNormalization", {x, ones, add_filled(builder, 0, {shape[1]}, dtype)}, attrs)};
  }
  const std::string_view name = centres ? "LayerNormalization" : "RMSNormalization";
  if (shape.size() == 4 && axes == Ints{1}) {
    // Each pixel over its channels. A channels-last backend pays nothing for these Transposes.
    const Ints channels_last{0, 2, 3, 1};
    const ValueId pixels = builder.op("Transpose", {x}, {{"perm", channels_last}});
    const ValueId y = builder.op(name, {pixels, add_filled(builder, 1, {shape[1]}, dtype)}, attrs);
    return {builder.op("Transpose", {y}, {{"perm", inverse_permutation(channels_last)}})};
  }
  if (axes != axis_range(axes.front(), shape.size())) return {};
  attrs.set({"axis", -std::ssize(axes)});
  return {builder.op(name, {x, add_filled(builder, 1, trailing, dtype)}, attrs)};
}

/// Keras leaves its norms as `x * gain + (bias - mean * gain)`.
Ids recognise_distributed_norm(Builder& builder, const Node& node) {
  static const Pattern x = any(), scale = constant(), bias = constant(), epsilon = scalar();
  static const Pattern mean = mean_of(x), variance = mean_of(square_of(x - mean));
  static const Pattern spread = inverse_root(variance + epsilon), gain = spread * scale | spread;
  static const Pattern norm = x * gain + (bias - mean * gain);
  const Match found = match(builder, node, norm);
  if (!found) return {};
  const Ints axes = kept_axes(builder, found[mean]);
  if (axes != kept_axes(builder, found[variance])) return {};
  Ids y = emit_norm(builder, found[x], axes, found.number(epsilon), true);
  if (y.empty()) return {};
  if (found.has(scale)) y = {builder.op("Mul", {y.front(), found[scale]})};
  return {builder.op("Add", {y.front(), found[bias]})};
}

}  // namespace

Ids recognise_norm(Builder& builder, const Node& node) {
  if (!is_any_of(node, {"Div", "Mul", "Add"}) || !is_float(builder.dtype(node.output()))) return {};
  if (node.is("Add")) return recognise_distributed_norm(builder, node);
  static const Pattern x = any(), epsilon = scalar(), mean = mean_of(x);
  // If others read the centred values, those are taken as `x` and this is an RMS norm of them.
  static const Pattern centred = (x - mean) | x;
  static const Pattern variance = mean_of(square_of(centred)), padded = variance + epsilon;
  static const Pattern norm = centred / op("Sqrt", {padded}) | centred * inverse_root(padded);
  const Match found = match(builder, node, norm);
  if (!found) return {};
  const Ints axes = kept_axes(builder, found[variance]);
  const bool centres = found.has(mean) && kept_axes(builder, found[mean]) == axes;
  return emit_norm(builder, found[centres ? x : centred], axes, found.number(epsilon), centres);
}

/// PyTorch's spelling: each group is an instance.
Ids recognise_group_norm(Builder& builder, const Node& node) {
  static const Pattern x = any(), scale = constant(), bias = constant();
  static const Pattern groups = op("Reshape", {x, any()});
  static const Pattern instances = op("InstanceNormalization", {groups, scale, bias});
  static const Pattern restored = op("Reshape", {instances, any()});
  const Match found = match(builder, node, restored);
  if (!found) return {};
  const Dims& shape = builder.shape(found[x]);
  const Dims& grouped = builder.shape(found[groups]);
  if (shape != builder.shape(node.output()) || shape.size() < 3 || shape[0] != grouped[0]) return {};
  const auto channels = static_cast<int64_t>(parameter_count(shape[1]));
  const int64_t group_count = grouped[1].value();
  if (builder.dtype(found[x]) == DType::float64 || group_count == 0 || channels % group_count != 0) return {};

  Ints group_of_channel;
  for (int64_t c = 0; c < channels; ++c) group_of_channel.push_back(c / (channels / group_count));
  const auto by_channel = [&](ValueId id) {
    return builder.op("Gather", {id, builder.add_ints(group_of_channel)});
  };
  const float epsilon = found.node(instances)->attrs.get_float("epsilon", 1e-5F);
  return {builder.op("GroupNormalization", {found[x], by_channel(found[scale]), by_channel(found[bias])},
                     {{"num_groups", group_count}, {"epsilon", epsilon}})};
}

/// Only with the maximum taken off: without, the chain overflows where Softmax does not.
Ids recognise_softmax(Builder& builder, const Node& node) {
  if (!node.is("Div")) return {};
  static const Pattern x = any(), peak = reduced("ReduceMax", x), powers = op("Exp", {x - peak});
  static const Pattern total = reduced("ReduceSum", powers), softmax = powers / total;
  const Match found = match(builder, node, softmax);
  if (!found) return {};
  const Ints axes = kept_axes(builder, found[total]);
  if (axes.size() != 1 || axes != kept_axes(builder, found[peak])) return {};
  return {builder.op("Softmax", {found[x]}, {{"axis", axes.front()}})};
}

Ids recognise_global_pool(Builder& builder, const Node& node) {
  if (!node.is("ReduceMean") || !is_float(builder.dtype(node.output()))) return {};
  const size_t rank = builder.rank(node.input(0));
  // At rank 3 the last axis is more often a token's features than a signal's length.
  if (rank < 4 || reduced_axes(builder, node) != axis_range(2, rank)) return {};
  return {view_as(builder, builder.op("GlobalAveragePool", {node.input(0)}), builder.shape(node.output()))};
}

}  // namespace planish
