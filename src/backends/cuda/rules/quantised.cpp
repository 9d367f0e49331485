// int8 dense layers, and the quantisation around them.
#include <algorithm>
#include <cmath>

#include "backends/cuda/rules/rules.hpp"
#include "backends/cuda/steps/chain.hpp"
#include "base/convert.hpp"
#include "base/dtype.hpp"
#include "ops/support/spelling.hpp"
#include "passes/analysis/queries.hpp"

namespace planish::cuda {
namespace {

/// Up to here, no sum of products of int8 leaves int32.
constexpr int64_t kDeepestInt8Sum = 1 << 16;
/// Of the rows of the packed weights, which tensor cores take 16 at a time.
constexpr int64_t kInt8RowMultiple = 16;
/// What takes uint8 to int8, which is all that cuBLASLt multiplies.
constexpr int kUnsignedShift = 128;

/// A scale or a zero point, lined up with the axis of the data that it runs along.
ValueId quantisation_parameter(Builder& builder, const Node& node, size_t input) {
  if (node.input(input) == kNoValue) return builder.add_scalar(0, DType::float32);
  const ValueId id = node.inputs[input];
  if (product(builder.shape(id)).value() == 1) return builder.op("Reshape", {id, builder.add_ints({})});
  const size_t rank = builder.rank(node.inputs[0]);
  return with_trailing_units(
      builder, id, static_cast<int64_t>(rank - 1 - normalise_axis(node.attrs.get_int("axis", 1), rank)));
}

/// An instruction of a chain, on the result of the one before and perhaps an operand.
struct Link {
  Operation operation;
  int operand = Program::kUnused;
};

void append(Program& program, const Link& link) {
  const auto last = static_cast<int>(program.operands.size() + program.instructions.size()) - 1;
  program.instructions.push_back(
      {link.operation, {program.instructions.empty() ? 0 : last, link.operand, Program::kUnused}});
}

/// Starts from operand 0. Scalars would not be fused if they were spelt out in operators.
Program chain_of(std::vector<InputRef> operands, std::initializer_list<Link> links) {
  Program program{std::move(operands)};
  for (const Link& link : links) append(program, link);
  return program;
}

ValueId mapped(Builder& builder, Program program, DType result_type = DType::float32) {
  return ops::kMap.emit(builder, {std::move(program), result_type}).front();
}

ValueId quantised(Builder& builder, ValueId x, ValueId scale, ValueId zero_point, DType dtype) {
  const float low = dtype == DType::int8 ? -kUnsignedShift : 0;
  return mapped(
      builder,
      chain_of({x, scale, zero_point},
               {{{"Div"_fn}, 1}, {{"Round"_fn}}, {{"Add"_fn}, 2}, {{"Saturate"_fn, low, low + 255}}}),
      dtype);
}

/// The codes in int8. A chain that made them as uint8 is run again with one more step.
ValueId signed_codes(Builder& builder, ValueId codes) {
  if (builder.dtype(codes) == DType::int8) return codes;
  const std::optional<MapParams> map = ops::kMap.match(builder.producer(codes));
  Program program = map ? map->program : Program{{codes}};
  append(program, {{"Affine"_fn, 1, -kUnsignedShift}});
  return mapped(builder, std::move(program), DType::int8);
}

void pack_integer_weights(Builder& builder, const Tensor& given, const Tensor* zero_points,
                          IntegerMatMulParams& layer) {
  const int64_t depth = given.dim(0), columns = layer.columns = given.dim(1);
  const int64_t shift = given.dtype() == DType::uint8 ? kUnsignedShift : 0;
  const Ints zeros = zero_points != nullptr ? to_ints(*zero_points) : Ints{0};
  layer.has_weight_zero_points = std::ranges::count(zeros, shift) != std::ssize(zeros);
  Tensor packed = Tensor::zeros(
      DType::int8, {round_up(columns + int{layer.has_weight_zero_points}, kInt8RowMultiple), depth});
  const auto* const codes = static_cast<const uint8_t*>(given.raw());
  int8_t* const rows = packed.data<int8_t>();
  std::vector<int32_t> terms(2 * columns);
  for (int64_t column = 0; column < columns; ++column) {
    const int32_t zero = terms[columns + column] = static_cast<int32_t>(zeros[column % zeros.size()] - shift);
    for (int64_t i = 0; i < depth; ++i) {
      rows[column * depth + i] = static_cast<int8_t>(codes[i * columns + column] - shift);
      terms[column] += rows[column * depth + i] - zero;
    }
  }
  // A row of ones has the GEMM sum each row of the data.
  if (layer.has_weight_zero_points) std::fill_n(rows + columns * depth, depth, 1);
  layer.weights = builder.add_constant(packed);
  layer.terms = builder.add_constant(tensor_of(terms));
}

Ids lower_integer_matmul(Builder& builder, const Node& node) {
  const ValueId data = node.inputs[0], zero_point = node.input(2);
  if (!are_fixed(builder, {node.inputs[1], node.input(3)})) return {};
  const Tensor& weights = *builder.constant(node.inputs[1]);
  if (!is_8_bit(builder.dtype(data)) || !is_8_bit(weights.dtype()) || weights.rank() != 2 ||
      weights.size() == 0 || weights.dim(0) > kDeepestInt8Sum || builder.rank(data) > kMaxAxes ||
      (zero_point != kNoValue && product(builder.shape(zero_point)) != 1))
    return {};
  IntegerMatMulParams layer{.data = signed_codes(builder, data), .zero_point = zero_point};
  layer.data_shift = builder.dtype(data) == DType::uint8 ? kUnsignedShift : 0;
  pack_integer_weights(builder, weights, builder.constant(node.input(3)), layer);
  return ops::kIntegerMatMul.emit(builder, layer);
}

/// Of `sign` times the elements, and of 0 unless there are none. NaN is left out. The rows are reduced first,
/// so that many blocks share the work.
ValueId furthest(Builder& builder, ValueId x, float sign) {
  const ValueId distances =
      mapped(builder, chain_of({x}, {{{"Affine"_fn, sign, 0}}, {{"Saturate"_fn, 0, INFINITY}}}));
  return builder.op("ReduceMax", {builder.op("ReduceMax", {distances, builder.add_ints({-1})})},
                    {{"keepdims", 0}});
}

}  // namespace

Ids spell_out_dynamic_quantize(Builder& builder, const Node& node) {
  const ValueId x = node.input(0);
  if (!node.is("DynamicQuantizeLinear") || builder.dtype(x) != DType::float32 ||
      !is_float_tensor(builder, x) || builder.rank(x) == 0)
    return {};
  const auto number = [&](double value) { return builder.add_scalar(value, DType::float32); };
  const ValueId below = furthest(builder, x, -1);
  Program step = chain_of({furthest(builder, x, 1), below, number(255), number(1)},
                          {{{"Add"_fn}, 1}, {{"Saturate"_fn, 0, INFINITY}}, {{"Div"_fn}, 2}});
  // A step of 0 becomes 1.
  const auto last = static_cast<int>(step.operands.size() + step.instructions.size()) - 1;
  step.instructions.push_back({{"Where"_fn}, {last, last, 3}});
  const ValueId scale = mapped(builder, std::move(step));
  const ValueId zero_point = quantised(builder, below, scale, number(0), DType::uint8);
  return {builder.op("QuantizeLinear", {x, scale, zero_point}), scale, zero_point};
}

Ids lower_quantised(Builder& builder, const Node& node) {
  if (node.is("MatMulInteger")) return lower_integer_matmul(builder, node);
  const bool quantises = node.is("QuantizeLinear");
  if (!quantises && !node.is("DequantizeLinear")) return {};
  const ValueId x = node.inputs[0], real = quantises ? x : node.output(),
                codes = quantises ? node.output() : x;
  if (builder.dtype(real) != DType::float32 || builder.dtype(node.inputs[1]) != DType::float32 ||
      !is_8_bit(builder.dtype(codes)) || !is_float_tensor(builder, real) || builder.constant(x) != nullptr ||
      node.attrs.get_int("block_size", 0) != 0 || node.attrs.get_int("precision", 0) > 1)
    return {};
  const ValueId scale = quantisation_parameter(builder, node, 1),
                zero_point = quantisation_parameter(builder, node, 2);
  if (quantises) return {quantised(builder, x, scale, zero_point, builder.dtype(codes))};
  return {mapped(builder, chain_of({x, zero_point, scale}, {{{"Sub"_fn}, 1}, {{"Mul"_fn}, 2}}))};
}

Ids fuse_integer_epilogue(Builder& builder, const Node& node) {
  for (size_t i = 0; i < 2 && node.is("Mul") && builder.dtype(node.output()) == DType::float32; ++i) {
    const Node* const cast = sole_producer(builder, node.inputs[i]);
    const Node* const producer =
        cast != nullptr && cast->is("Cast") ? sole_producer(builder, cast->inputs[0]) : nullptr;
    std::optional<IntegerMatMulParams> layer = ops::kIntegerMatMul.match(producer);
    if (!layer || layer->scale) continue;
    const Dims& scale = builder.shape(node.inputs[1 - i]);
    if (scale.size() > builder.rank(cast->output()) ||
        (product(scale) != 1 && (product(scale) != layer->columns || scale.back() != layer->columns)))
      continue;
    layer->scale = node.inputs[1 - i];
    return ops::kIntegerMatMul.emit_again(builder, *producer, *layer);
  }
  return fuse_post_op(builder, node, [&](const Node& producer, PostOps next) -> Ids {
    std::optional<IntegerMatMulParams> layer = ops::kIntegerMatMul.match(&producer);
    if (!layer || !layer->scale || !has_function(next.activation.function)) return {};
    if (next.bias) {
      next.bias = bias_vector(builder, next.bias.id, producer.output());
      if (!next.bias) return {};
    }
    return layer->post_ops.append(next) ? ops::kIntegerMatMul.emit_again(builder, producer, *layer) : Ids();
  });
}

}  // namespace planish::cuda
