// A MatMul, Conv or ConvTranspose of dequantised operands becomes one of integers, with a scale. That is what
// a QDQ model asks for.
#include "base/dtype.hpp"
#include "ops/quantised/linear.hpp"
#include "ops/support/spelling.hpp"
#include "passes/rewrites/integer_phases.hpp"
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

/// A layer's weights, and its bias. All but `codes` have one value, or one for each column, and may be
/// absent.
struct Columns {
  ValueId codes, scale, zero_point, bias;
};

ValueId integer_layer(Builder& builder, const Node& data, const Columns& columns, const Attributes& attrs) {
  const size_t rank = builder.rank(columns.codes);
  Ints along_columns(rank - 1, 1);
  along_columns[0] = -1;
  const ValueId sums = builder.op(rank > 2 ? "ConvInteger" : "MatMulInteger",
                                  {data.inputs[0], columns.codes, reshaped(builder, data.input(2), {}),
                                   reshaped(builder, columns.zero_point, {-1})},
                                  attrs);
  const ValueId scale = builder.op(
      "Mul", {reshaped(builder, data.inputs[1], {}), reshaped(builder, columns.scale, along_columns)});
  const ValueId y = builder.op("Mul", {cast_to(builder, sums, DType::float32), scale});
  return columns.bias == kNoValue ? y
                                  : builder.op("Add", {y, reshaped(builder, columns.bias, along_columns)});
}

ValueId transposed_integer_layer(Builder& builder, const Node& node, const Node& data, Columns columns) {
  const Tensor& codes = *builder.constant(columns.codes);
  const IntegerPhases phases(node, codes.shape());
  columns.codes = builder.add_constant(phases.weights(codes, builder.constant(columns.zero_point)));
  for (ValueId* const id : {&columns.scale, &columns.zero_point, &columns.bias}) {
    if (*id != kNoValue && product(builder.shape(*id)) != 1)
      *id = builder.op("Tile", {*id, builder.add_ints({phases.count()})});
  }
  return phases.interleaved(builder, integer_layer(builder, data, columns, phases.attributes()));
}

}  // namespace

Ids multiply_as_integers(Builder& builder, const Node& node) {
  const bool is_convolution = node.is("Conv") || node.is("ConvTranspose");
  if (!is_convolution && !node.is("MatMul")) return {};
  const Node* const transpose = builder.producer(node.inputs[1]);
  const bool is_transposed = !is_convolution && transpose != nullptr && transpose->is("Transpose") &&
                             permutation_of(builder, *transpose) == Ints{1, 0};
  const Node* const data = dequantiser_of(builder, node.inputs[0]);
  const Node* const weights = dequantiser_of(builder, is_transposed ? transpose->inputs[0] : node.inputs[1]);
  if (data == nullptr || weights == nullptr || !is_per_tensor(builder, *data)) return {};
  if (!are_fixed(builder, weights->inputs)) return {};

  const Tensor& codes = *builder.constant(weights->inputs[0]);
  const size_t column_axis = node.is("Conv") || is_transposed ? 0 : 1;
  if (codes.size() == 0 || (!is_convolution && codes.rank() != 2) ||
      codes.size() / codes.shape()[column_axis] > kDeepestByteSum) {
    return {};
  }
  if (!is_per_tensor(builder, *weights) &&
      normalise_axis(weights->attrs.get_int("axis", 1), codes.rank()) != column_axis) {
    return {};
  }

  Columns columns{weights->inputs[0], weights->inputs[1], weights->input(2), node.input(2)};
  if (node.is("ConvTranspose"))
    return has_integer_phases(node, codes.shape())
               ? Ids{transposed_integer_layer(builder, node, *data, columns)}
               : Ids();
  if (is_transposed) columns.codes = matrix_transposed(builder, columns.codes);
  return {integer_layer(builder, *data, columns, node.attrs)};
}

}  // namespace planish
