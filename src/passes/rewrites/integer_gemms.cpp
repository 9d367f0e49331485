// A MatMul or Conv of dequantised operands becomes one of integers, with a scale. That is what a QDQ model
// asks for.
#include "base/dtype.hpp"
#include "ops/quantised/linear.hpp"
#include "ops/support/spelling.hpp"
#include "passes/rewrites/rules.hpp"

namespace planish {
namespace {

const Node* dequantiser_of(const Builder& builder, ValueId id) {
  const Node* const node = builder.producer(id);
  if (node == nullptr || !node->is("DequantizeLinear") || node->attrs.get_int("block_size", 0) != 0)
    return nullptr;
  const DType codes = builder.dtype(node->inputs[0]);
  const bool is_float32 =
      builder.dtype(id) == DType::float32 && builder.dtype(node->inputs[1]) == DType::float32;
  return is_float32 && (codes == DType::uint8 || codes == DType::int8) ? node : nullptr;
}

bool is_per_tensor(const Builder& builder, const Node& dequantiser) {
  const auto is_single = [&](ValueId id) { return id == kNoValue || product(builder.shape(id)) == 1; };
  return is_single(dequantiser.input(1)) && is_single(dequantiser.input(2));
}

ValueId reshaped(Builder& builder, ValueId id, const Ints& shape) {
  return id == kNoValue ? id : builder.op("Reshape", {id, builder.add_ints(shape)});
}

}  // namespace

Ids multiply_as_integers(Builder& builder, const Node& node) {
  const bool is_convolution = node.is("Conv");
  if (!is_convolution && !node.is("MatMul")) return {};
  const Node* const transpose = builder.producer(node.inputs[1]);
  const bool is_transposed = !is_convolution && transpose != nullptr && transpose->is("Transpose") &&
                             permutation_of(builder, *transpose) == Ints{1, 0};
  const Node* const data = dequantiser_of(builder, node.inputs[0]);
  const Node* const weights = dequantiser_of(builder, is_transposed ? transpose->inputs[0] : node.inputs[1]);
  if (data == nullptr || weights == nullptr || !is_per_tensor(builder, *data)) return {};
  if (!are_fixed(builder, weights->inputs)) return {};

  const Tensor& codes = *builder.constant(weights->inputs[0]);
  const size_t column_axis = is_convolution || is_transposed ? 0 : 1;
  if (codes.size() == 0 || (!is_convolution && codes.rank() != 2) ||
      codes.size() / codes.shape()[column_axis] > kDeepestByteSum) {
    return {};
  }
  if (!is_per_tensor(builder, *weights) &&
      normalise_axis(weights->attrs.get_int("axis", 1), codes.rank()) != column_axis) {
    return {};
  }

  Ints along_columns(is_convolution ? codes.rank() - 1 : 1, 1);
  along_columns[0] = -1;
  const ValueId sums = builder.op(
      is_convolution ? "ConvInteger" : "MatMulInteger",
      {data->inputs[0], is_transposed ? matrix_transposed(builder, weights->inputs[0]) : weights->inputs[0],
       reshaped(builder, data->input(2), {}), reshaped(builder, weights->input(2), {-1})},
      node.attrs);
  const ValueId scale = builder.op(
      "Mul", {reshaped(builder, data->inputs[1], {}), reshaped(builder, weights->inputs[1], along_columns)});
  const ValueId y = builder.op("Mul", {cast_to(builder, sums, DType::float32), scale});
  return {node.input(2) == kNoValue
              ? y
              : builder.op("Add", {y, reshaped(builder, node.inputs[2], along_columns)})};
}

}  // namespace planish
