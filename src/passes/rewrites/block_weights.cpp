// Keeps the quantised weights of a float MatMul from being folded into floats.
#include <algorithm>

#include "base/dtype.hpp"
#include "ops/quantised/block_matmul.hpp"
#include "ops/support/spelling.hpp"
#include "passes/rewrites/rules.hpp"

namespace planish {
namespace {

// Smaller blocks would take more room for their scales and padding than they save.
constexpr int64_t kMinBlock = 8;

/// Signed codes moved up by half their range.
Tensor unsigned_codes(const Tensor& codes) {
  const int offset = is_signed_integer(codes.dtype()) ? 1 << (bit_width(codes.dtype()) - 1) : 0;
  Tensor result(DType::uint8, codes.shape());
  const auto* const from = static_cast<const uint8_t*>(codes.raw());
  std::transform(from, from + codes.size(), result.data<uint8_t>(),
                 [=](uint8_t code) { return static_cast<uint8_t>(code + offset); });
  return result;
}

}  // namespace

Ids keep_block_weights(Builder& builder, const Node& node) {
  if (!node.is("MatMul")) return {};
  // A MatMul of two quantised values is left for the integer kernels.
  const Node* const left = builder.producer(node.inputs[0]);
  if (left != nullptr && left->is("DequantizeLinear")) return {};
  const Node* source = builder.producer(node.inputs[1]);
  const bool is_by_column =
      source != nullptr && source->is("Transpose") && permutation_of(builder, *source) == Ints{1, 0};
  if (is_by_column) source = builder.producer(source->inputs[0]);
  if (source == nullptr || !source->is("DequantizeLinear")) return {};
  if (!are_fixed(builder, source->inputs)) return {};
  const Tensor& codes = *builder.constant(source->inputs[0]);
  const int bits = bit_width(codes.dtype());
  if (codes.rank() != 2 || !is_integer(codes.dtype()) || (bits != 4 && bits != 8)) return {};

  const size_t depth_axis = is_by_column ? 1 : 0;
  const int64_t k = codes.shape()[depth_axis];
  const int64_t n = codes.shape()[1 - depth_axis];
  const int64_t stated_block = source->attrs.get_int("block_size", 0);
  const int64_t block = stated_block > 0 ? std::min(stated_block, k) : k;
  const Tensor& scales = *builder.constant(source->inputs[1]);
  const Tensor zeros =
      source->input(2) != kNoValue ? *builder.constant(source->inputs[2]) : Tensor::zeros(codes.dtype(), {});
  const bool runs_down = normalise_axis(source->attrs.get_int("axis", 1), 2) == depth_axis;
  if (n == 0 || block < kMinBlock ||
      (runs_down != (stated_block > 0) && (scales.size() > 1 || zeros.size() > 1)))
    return {};

  const auto by_column = [&](const Tensor& tensor) {
    if (tensor.rank() != 2 || tensor.size() == 1) return tensor.reshaped({tensor.size(), 1});
    return is_by_column ? tensor : transposed(tensor, Ints{1, 0});
  };
  const auto by_block = [&](const Tensor& tensor) {
    return builder.op("Expand",
                      {builder.add_constant(by_column(tensor)), builder.add_ints({n, ceil_div(k, block)})});
  };
  const Tensor columns = by_column(unsigned_codes(codes));
  const ValueId y = builder.op(
      kBlockMatMul,
      {widened(builder, node.inputs[0]), builder.add_constant(bits == 4 ? packed_nibbles(columns) : columns),
       cast_to(builder, by_block(scales), DType::float32), by_block(unsigned_codes(zeros))},
      {{"bits", bits}, {"block_size", block}, {"K", k}});
  return {cast_to(builder, y, builder.dtype(node.output()))};
}

}  // namespace planish
