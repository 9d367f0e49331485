// Work that moves into the weights and attributes of a neighbouring layer.
#include <algorithm>
#include <cmath>

#include "base/convert.hpp"
#include "ops/movement/geometry.hpp"
#include "passes/rewrites/rules.hpp"

namespace planish {
namespace {

// Past this, a factor might overflow a weight, and a term may be meant to swallow low bits, as in
// `(x + 2^23) - 2^23`.
constexpr float kLargestFolded = 65536;

// Weights that other nodes read too are copied only up to this size.
constexpr size_t kLargestCopy = size_t{256} << 10;

/// `x * constant` or `x + constant`, in float32.
struct Affine {
  bool multiplies = false;
  Tensor constant;
};

/// One number for each channel, or none if the constant varies along another axis or would widen `shape`.
std::vector<float> per_channel(const Tensor& constant, const Dims& shape, size_t axis) {
  if (constant.rank() > shape.size() || axis >= shape.size()) return {};
  const size_t channels = parameter_count(shape[axis]);
  const std::span<const float> values = constant.values<float>();
  if (values.size() != 1) {
    const size_t skipped = shape.size() - constant.rank();
    if (axis < skipped || values.size() != channels || constant.shape()[axis - skipped] != constant.size()) {
      return {};
    }
  }
  if (!std::ranges::all_of(values, [](float value) { return std::abs(value) <= kLargestFolded; })) return {};
  return values.size() == 1 ? std::vector(channels, values[0]) : std::vector(values.begin(), values.end());
}

/// Sees the weights as [groups, rows, channels in a group, inner].
Tensor scaled(const Tensor& weights, std::span<const float> factors, int64_t groups, int64_t rows) {
  const int64_t width = std::ssize(factors) / groups;
  const int64_t inner = weights.size() / (groups * rows * width);
  require(groups * rows * width * inner == weights.size(), "the weights do not fit the channels");
  Tensor result(DType::float32, weights.shape());
  const float* from = weights.data<float>();
  float* to = result.data<float>();
  for (int64_t row = 0; row < groups * rows; ++row) {
    for (const float factor : factors.subspan(row / rows * width, width)) {
      for (int64_t i = 0; i < inner; ++i) *to++ = *from++ * factor;
    }
  }
  return result;
}

bool has_channels_last(const Node& layer) {
  return is_any_of(layer, {"MatMul", "LayerNormalization", "RMSNormalization"});
}

ValueId scaled_weights(Builder& builder, const Node& layer, std::span<const float> factors) {
  const Tensor* weights = builder.constant(layer.input(1));
  if (weights == nullptr || weights->dtype() != DType::float32 || weights->size() == 0) return kNoValue;
  if (builder.reader_count(layer.input(1)) > 1 && weights->byte_size() > kLargestCopy) return kNoValue;
  int64_t groups = 1;
  int64_t rows = 1;
  if (layer.is("ConvTranspose")) {
    groups = layer.attrs.get_int("group", 1);
    rows = weights->dim(0) / groups;
  } else if (has_channels_last(layer)) {
    // A vector on the right of a MatMul has no axis in the result.
    if (weights->rank() < (layer.is("MatMul") ? 2 : 1) || weights->dim(-1) != std::ssize(factors))
      return kNoValue;
    rows = weights->size() / weights->dim(-1);
  } else if (weights->dim(0) != std::ssize(factors)) {
    return kNoValue;
  }
  return builder.add_constant(scaled(*weights, factors, groups, rows));
}

/// Into a layer whose inputs are data, weights and perhaps a bias.
ValueId into_layer(Builder& builder, const Node& layer, const Affine& affine) {
  if (!has_channels_last(layer) &&
      !is_any_of(layer, {"Conv", "ConvTranspose", "InstanceNormalization", "GroupNormalization"})) {
    return kNoValue;
  }
  if (!affine.multiplies && is_any_of(layer, {"MatMul", "RMSNormalization"})) return kNoValue;
  const ValueId bias = layer.input(2);
  if (bias != kNoValue && builder.constant(bias) == nullptr) return kNoValue;
  const Dims& shape = builder.shape(layer.output());
  const std::vector<float> values =
      per_channel(affine.constant, shape, has_channels_last(layer) ? shape.size() - 1 : 1);
  if (values.empty()) return kNoValue;

  Ids inputs = layer.inputs;
  const ValueId vector = builder.add_constant(tensor_of(values));
  if (affine.multiplies) inputs[1] = scaled_weights(builder, layer, values);
  if (inputs[1] == kNoValue) return kNoValue;
  if (bias != kNoValue) {
    inputs[2] = builder.op(affine.multiplies ? "Mul" : "Add", {bias, vector});
  } else if (!affine.multiplies) {
    inputs = {inputs[0], inputs[1], vector};
  }
  return builder.copy(layer, std::move(inputs)).front();
}

/// Into `MatMul + bias`.
ValueId into_biased_matmul(Builder& builder, const Node& sum, const Affine& affine) {
  const size_t side = builder.constant(sum.input(0)) != nullptr ? 1 : 0;
  const Node* matmul = sole_producer(builder, sum.input(side));
  const Tensor* bias = builder.constant(sum.input(1 - side));
  if (matmul == nullptr || !matmul->is("MatMul") || bias == nullptr) return kNoValue;
  const Dims& shape = builder.shape(matmul->output());
  std::vector<float> terms = per_channel(*bias, shape, shape.size() - 1);
  const std::vector<float> values = per_channel(affine.constant, shape, shape.size() - 1);
  if (terms.empty() || values.empty()) return kNoValue;
  const ValueId result = affine.multiplies ? into_layer(builder, *matmul, affine) : matmul->output();
  if (result == kNoValue) return kNoValue;
  for (size_t c = 0; c < terms.size(); ++c) {
    terms[c] = affine.multiplies ? terms[c] * values[c] : terms[c] + values[c];
  }
  return builder.op("Add", {result, builder.add_constant(tensor_of(terms))});
}

ValueId into_producer(Builder& builder, ValueId x, const Affine& affine) {
  const Node* node = sole_producer(builder, x);
  if (node == nullptr) return kNoValue;
  return node->is("Add") ? into_biased_matmul(builder, *node, affine) : into_layer(builder, *node, affine);
}

}  // namespace

Ids fold_affine(Builder& builder, const Node& node) {
  if (!is_any_of(node, {"Mul", "Add", "Sub"}) || builder.dtype(node.output()) != DType::float32) return {};
  const size_t side = builder.constant(node.input(0)) != nullptr && !node.is("Sub") ? 1 : 0;
  const ValueId x = node.input(side);
  const ValueId operand = node.input(1 - side);
  const Tensor* constant = builder.constant(operand);
  const Node* producer = sole_producer(builder, x);
  if (constant == nullptr || producer == nullptr || constant->rank() > builder.rank(x)) return {};
  if (constant->size() > 1 && std::ranges::max(constant->shape()) != constant->size()) return {};
  Affine affine{node.is("Mul"),
                builder.fact(node.is("Sub") ? builder.op("Neg", {operand}) : operand).constant};

  if (!producer->is("Transpose")) {
    const ValueId result = into_producer(builder, x, affine);
    return result == kNoValue ? Ids() : Ids{result};
  }
  affine.constant =
      transposed_operand(affine.constant, inverse_permutation(permutation_of(builder, *producer)));
  const ValueId result = into_producer(builder, producer->input(0), affine);
  return result == kNoValue ? Ids() : builder.copy(*producer, {result});
}

/// Only Conv takes a Pad over. A pool's own padding is not data, so there the two differ.
Ids fold_padding(Builder& builder, const Node& node) {
  const Node* pad = builder.producer(node.input(0));
  if (!node.is("Conv") || pad == nullptr || !pad->is("Pad")) return {};
  if (pad_mode(pad->attrs) != PadMode::constant) return {};
  if (pad->input(2) != kNoValue && !is_filled_with(builder, pad->input(2), 0)) return {};
  const std::string_view automatic = node.attrs.get_string("auto_pad", "NOTSET");
  if (automatic != "NOTSET" && automatic != "VALID") return {};

  const std::vector<PadAxis> axes = pad_axes(InputFacts(builder, *pad));
  const size_t spatial = axes.size() - 2;
  Ints pads = automatic == "VALID" ? Ints() : node.attrs.get_ints("pads");
  pads.resize(2 * spatial);
  for (size_t axis = 0; axis < axes.size(); ++axis) {
    const int64_t before = axes[axis].before.value();
    const int64_t after = axes[axis].after.value();
    if (before == 0 && after == 0) continue;
    if (axis < 2 || before < 0 || after < 0) return {};
    // `Dim` refuses to overflow.
    pads[axis - 2] = (Dim(before) + pads[axis - 2]).value();
    pads[spatial + axis - 2] = (Dim(after) + pads[spatial + axis - 2]).value();
  }
  Attributes attrs = node.attrs;
  attrs.erase("auto_pad");
  attrs.set({"pads", std::move(pads)});
  return {builder.op("Conv", {pad->input(0), node.input(1), node.input(2)}, std::move(attrs))};
}

}  // namespace planish
