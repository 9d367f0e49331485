// Products and convolutions of integers, and the scaling of their sums.
#include <cmath>

#include "backends/cpu/int8/output_stage.hpp"
#include "backends/cpu/int8/weights.hpp"
#include "backends/cpu/lowering.hpp"
#include "base/convert.hpp"
#include "base/dtype.hpp"
#include "passes/analysis/queries.hpp"

namespace planish::cpu {
namespace {

// Multiplying words takes as long as bytes that have been widened do.
constexpr ConvolutionCosts kIntegerCosts{.multiply_adds_per_cycle = 32, .weight_bytes = 1, .point_bytes = 2};
// A dot product of bytes is twice as quick as one of words, which Winograd's method needs.
constexpr ConvolutionCosts kByteProductCosts{
    .multiply_adds_per_cycle = 32, .weight_bytes = 1, .point_bytes = 2, .direct_speedup = 2};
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

ConvMethod choose_method(const Node& node, const Tensor& shaped, const IntegerWeights& weights,
                         const Packing& packing) {
  const int64_t groups = node.attrs.get_int("group", 1);
  if (groups == shaped.dim(0) && shaped.dim(1) == 1 && shaped.rank() <= 4 &&
      weights.largest_sum() <= kLargestExactFloat)
    return ConvMethod::depthwise;
  if (groups > 1 || packing.must_be_exact.empty() || !weights.suits_winograd(2)) return ConvMethod::indirect;
  return cheapest_method(node.attrs, shaped, packing.typical_shapes[node.output()],
                         packing.expects_byte_products ? kByteProductCosts : kIntegerCosts,
                         weights.suits_winograd(4));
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

/// The IntegerProduct that makes this value for one reader alone, if nothing but its sums is in it yet.
const Node* unscaled_product(const Builder& builder, ValueId id) {
  const Node* const node = sole_producer(builder, id);
  return node != nullptr && node->is(ops::kIntegerProduct) && !Epilogue::has_activation(node->attrs) &&
                 node->input(OutputStage::kScale) == kNoValue && node->input(Epilogue::kBias) == kNoValue &&
                 node->input(Epilogue::kResidual) == kNoValue
             ? node
             : nullptr;
}

ValueId with_integer_bias(Builder& builder, const Node& product, const Tensor& bias) {
  Tensor terms(builder.constant(product.inputs[OutputStage::kTerms])->view());
  int32_t* const sums = terms.data<int32_t>() + OutputStage::integer_bias * terms.dim(1);
  for (int64_t i = 0; i < product.attrs.get_int("columns"); ++i)
    sums[i] = static_cast<int32_t>(int64_t{sums[i]} + bias.data<int32_t>()[i % bias.size()]);
  return builder.add_constant(terms);
}

}  // namespace

Ids lower_integer_product(Builder& builder, const Node& node, Packing& packing) {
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
  Attributes attrs = is_convolution ? window_settings(node.attrs) : Attributes();
  const int64_t groups = attrs.get_int("group", 1);
  const IntegerWeights weights(shaped, builder.constant(in.weight_zero));

  ValueId scale = kNoValue;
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
    scale = builder.add_constant(*scales);
    attrs.set(encodings_attribute({quant_params_of(zero.dtype(), 1, zero.raw())}));
  }
  const ConvMethod method =
      is_convolution ? choose_method(node, shaped, weights, packing) : ConvMethod::indirect;
  Tensor packed = method == ConvMethod::indirect ? weights.direct(packing.store, groups)
                  : method == ConvMethod::depthwise
                      ? weights.depthwise(packing.store)
                      : weights.winograd(packing.store, method == ConvMethod::winograd2 ? 2 : 4);
  const std::optional<Tensor> outliers = method == ConvMethod::indirect && !packing.expects_byte_products
                                             ? weights.clipped(packed, groups)
                                             : std::nullopt;
  const IntSpan kernel = spatial_sizes(shaped.shape());
  if (is_convolution) attrs.set({"kernel_shape", Ints(kernel.begin(), kernel.end())});
  attrs.set({"channels", shaped.dim(1) * groups});
  attrs.set({"columns", columns});
  attrs.set({"method", method});
  attrs.set({"has_weight_zero_points", weights.has_zero_points()});
  attrs.set({"output_dtype", builder.dtype(node.output())});
  const ValueId data = is_convolution ? packing.layout.enter(builder, in.data, shaped.rank()) : in.data;
  const ValueId y = builder.op(ops::kIntegerProduct,
                               {data, builder.add_constant(packed), kNoValue, kNoValue,
                                builder.add_constant(weights.terms(builder.constant(in.bias))), in.data_zero,
                                scale, outliers ? builder.add_constant(*outliers) : kNoValue},
                               std::move(attrs));
  return {is_convolution ? packing.layout.leave(builder, y) : y};
}

Ids fuse_integer_scale(Builder& builder, const Node& node) {
  if (!is_any_of(node, {"Add", "Cast", "Mul"})) return {};
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    const Node* const product = unscaled_product(builder, node.inputs[i]);
    if (product == nullptr) continue;
    Node fused = *product;
    fused.inputs.resize(OutputStage::kExcess + 1, kNoValue);
    const DType from = builder.dtype(node.inputs[i]), to = builder.dtype(node.output());
    if (node.is("Cast")) {
      if (to != DType::float32) return {};
      fused.attrs.set({"output_dtype", to});
      return builder.copy(fused, fused.inputs);
    }
    const ValueId other = node.inputs[1 - i];
    if (!is_by_column(builder, other, fused.attrs.get_int("columns"), builder.rank(node.inputs[i]))) continue;
    if (node.is("Mul") && from == DType::float32) {
      fused.inputs[OutputStage::kScale] = other;
    } else if (node.is("Add") && from == DType::int32 && builder.constant(other) != nullptr) {
      fused.inputs[OutputStage::kTerms] = with_integer_bias(builder, *product, *builder.constant(other));
    } else {
      continue;
    }
    return builder.copy(fused, fused.inputs);
  }
  return {};
}

}  // namespace planish::cpu
