// Lowers int8 MatMuls and convolutions, and fuses the scaling of their sums.
#include <cmath>

#include "backends/cpu/gemm/micro_kernel.hpp"
#include "backends/cpu/int8/output_stage.hpp"
#include "backends/cpu/int8/weights.hpp"
#include "backends/cpu/lowering.hpp"
#include "base/convert.hpp"
#include "base/dtype.hpp"
#include "passes/analysis/queries.hpp"

namespace planish::cpu {
namespace {

/// Winograd's method multiplies int16, and so does the direct method where there is no int8 dot product.
ConvolutionCosts int8_costs(const machine::Target& target) {
  return {.direct_rate = target.expects_int8_dot ? machine::kInt8DotMultiplyAddsPerCycle
                                                 : machine::kPairMultiplyAddsPerCycle,
          .winograd_rate = machine::kPairMultiplyAddsPerCycle,
          .weight_bytes = 1,
          .point_bytes = 2};
}

constexpr int64_t kLargestExactFloat = 1 << 24;

/// The inputs of ConvInteger and MatMulInteger, or of their QLinear forms.
struct Operands {
  Operands(const Node& node, bool is_scaled)
      : data(node.input(0)),
        data_zero(node.input(2)),
        weights(node.input(is_scaled ? 3 : 1)),
        weight_zero(node.input(is_scaled ? 5 : 3)),
        bias(node.input(8)) {}

  ValueId data, data_zero, weights, weight_zero, bias;
};

/// Whether it has one value, or one for each place along the last axis of a result of this rank.
bool is_by_column(const Builder& builder, ValueId id, int64_t columns, size_t rank) {
  const Dims& shape = builder.shape(id);
  return shape.size() <= rank &&
         (product(shape) == 1 || (product(shape) == columns && shape.back() == columns));
}

ConvMethod choose_method(const Node& node, const Convolution& convolution, const Tensor& shaped,
                         const IntegerWeights& weights, const Packing& packing) {
  const int64_t groups = convolution.groups;
  if (groups == shaped.dim(0) && shaped.dim(1) == 1 && shaped.rank() <= 4 &&
      weights.largest_sum() <= kLargestExactFloat)
    return ConvMethod::depthwise;
  if (groups > 1 || !packing.allows_winograd || !weights.suits_winograd(2)) return ConvMethod::indirect;
  return cheapest_method(convolution, shaped, packing.typical_shapes[node.output()],
                         int8_costs(packing.target), weights.suits_winograd(4));
}

/// What takes the sums of a QLinear operator to its result's units; nothing unless all is fixed and finite.
std::optional<Tensor> requantising_scale(Builder& builder, const Node& node, int64_t columns) {
  const Tensor* const data = float_weights(builder, node.inputs[1]);
  const Tensor* const weights = float_weights(builder, node.inputs[4]);
  const Tensor* const result = float_weights(builder, node.inputs[6]);
  if (data == nullptr || weights == nullptr || result == nullptr || data->size() != 1 ||
      result->size() != 1 || !is_by_column(builder, node.inputs[4], columns, 2)) {
    return {};
  }
  std::vector<float> scales;
  for (const float scale : weights->values<float>()) {
    scales.push_back(*data->data<float>() * scale / *result->data<float>());
    if (!std::isfinite(scales.back())) return {};
  }
  return tensor_of(scales);
}

PackedWeights pack_int8(Builder& builder, const IntegerWeights& weights, const GemmParams& layer,
                        Packing& packing) {
  PackedWeights packed = layer.weights;
  packed.format = kInt8Format.name;
  const ConvMethod method = layer.method();
  Tensor values = method == ConvMethod::indirect ? weights.direct(packing.store, layer.groups())
                  : method == ConvMethod::depthwise
                      ? weights.depthwise(packing.store)
                      : weights.winograd(packing.store, method == ConvMethod::winograd2 ? 2 : 4);
  if (method == ConvMethod::indirect && !packing.target.expects_int8_dot) {
    if (const std::optional<Tensor> outliers = weights.clip(values, layer.groups())) {
      packed.format = kClippedInt8Format.name;
      packed.outliers = builder.add_constant(*outliers);
    }
  }
  packed.values = builder.add_constant(values);
  return packed;
}

/// Whether it is an int8 layer whose result is still its plain sums.
bool gives_plain_sums(const GemmParams& layer) {
  const PostOps& post_ops = layer.post_ops;
  return layer.int8 && !layer.int8->scale && !post_ops.bias && !post_ops.residual &&
         !post_ops.has_activation();
}

ValueId with_integer_bias(Builder& builder, ValueId terms_id, const Tensor& bias, int64_t columns) {
  Tensor terms(builder.constant(terms_id)->view());
  int32_t* const sums = terms.data<int32_t>() + OutputStage::integer_bias * terms.dim(1);
  for (int64_t i = 0; i < columns; ++i)
    sums[i] = static_cast<int32_t>(int64_t{sums[i]} + bias.data<int32_t>()[i % bias.size()]);
  return builder.add_constant(terms);
}

}  // namespace

Ids lower_int8_layer(Builder& builder, const Node& node, Packing& packing) {
  const bool is_convolution = is_any_of(node, {"ConvInteger", "QLinearConv"});
  if (!is_convolution && !is_any_of(node, {"MatMulInteger", "QLinearMatMul"})) return {};
  const bool is_scaled = node.op.starts_with("QLinear");
  const Operands in(node, is_scaled);
  if (!are_fixed(builder, {in.weights, in.weight_zero, in.bias, node.input(7)})) return {};
  const Tensor& given = *builder.constant(in.weights);
  if (!is_8_bit(builder.dtype(in.data)) || !is_8_bit(given.dtype()) || given.size() == 0 ||
      (is_convolution ? given.rank() > kMaxSpatialAxes + 2 : given.rank() != 2) ||
      (in.data_zero != kNoValue && product(builder.shape(in.data_zero)) != 1)) {
    return {};
  }
  const Tensor shaped = is_convolution ? given : transposed(given, Ints{1, 0});
  const int64_t columns = shaped.dim(0);
  const IntegerWeights weights(shaped, builder.constant(in.weight_zero));

  Int8Params int8{.terms = builder.add_constant(weights.terms(builder.constant(in.bias))),
                  .data_zero_point = in.data_zero,
                  .has_weight_zero_points = weights.has_zero_points(),
                  .result_type = builder.dtype(node.output())};
  if (is_scaled) {
    const std::optional<Tensor> scales = requantising_scale(builder, node, columns);
    const Tensor& zero = *builder.constant(node.inputs[7]);
    // Only ConvInteger and MatMulInteger may wrap.
    int64_t largest_bias = 0;
    for (const int64_t term : in.bias != kNoValue ? to_ints(*builder.constant(in.bias)) : Ints())
      largest_bias = std::max(largest_bias, std::abs(term));
    if (!scales || !is_8_bit(zero.dtype()) || zero.size() != 1 ||
        weights.largest_sum() + largest_bias > INT32_MAX)
      return {};
    int8.scale = builder.add_constant(*scales);
    int8.result = quant_params_of(zero.dtype(), 1, zero.raw());
  }

  GemmParams layer{.data = in.data, .int8 = int8};
  if (is_convolution) {
    Convolution convolution{Window::of_convolution(node.attrs, spatial_sizes(shaped.shape())),
                            node.attrs.get_int("group", 1)};
    convolution.method = choose_method(node, convolution, shaped, weights, packing);
    layer.convolution = convolution;
    layer.data = packing.layout.enter(builder, in.data, shaped.rank());
  }
  layer.weights = {.channels = shaped.dim(1) * layer.groups(), .columns = columns};
  layer.weights = pack_int8(builder, weights, layer, packing);
  const ValueId y = ops::kGemm.emit(builder, layer).front();
  return {is_convolution ? packing.layout.leave(builder, y) : y};
}

Ids fuse_integer_scale(Builder& builder, const Node& node) {
  if (!is_any_of(node, {"Add", "Cast", "Mul"})) return {};
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    const Node* const producer = sole_producer(builder, node.inputs[i]);
    std::optional<GemmParams> layer = ops::kGemm.match(producer);
    if (!layer || !gives_plain_sums(*layer)) continue;
    Int8Params& int8 = *layer->int8;
    if (node.is("Cast")) {
      int8.result_type = builder.dtype(node.output());
      return int8.result_type == DType::float32 ? ops::kGemm.emit_again(builder, *producer, *layer) : Ids();
    }
    const ValueId other = node.inputs[1 - i];
    const int64_t columns = layer->weights.columns;
    if (!is_by_column(builder, other, columns, builder.rank(node.inputs[i]))) continue;
    if (node.is("Mul") && int8.result_type == DType::float32) {
      int8.scale = other;
    } else if (node.is("Add") && int8.result_type == DType::int32 && builder.constant(other) != nullptr) {
      int8.terms = with_integer_bias(builder, int8.terms.id, *builder.constant(other), columns);
    } else {
      continue;
    }
    return ops::kGemm.emit_again(builder, *producer, *layer);
  }
  return {};
}

}  // namespace planish::cpu
