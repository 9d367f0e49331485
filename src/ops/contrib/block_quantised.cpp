// Weights of a few bits, with a scale for each block, as language models carry them.
#include "base/convert.hpp"
#include "base/dtype.hpp"
#include "ops/contrib/microsoft.hpp"
#include "ops/families.hpp"
#include "ops/quantised/block_matmul.hpp"
#include "ops/support/spelling.hpp"

namespace planish {
namespace {

int64_t setting(const Attributes& attrs, std::string_view name, int64_t least, int64_t most,
                int64_t fallback = -1) {
  const int64_t value = fallback < 0 ? attrs.get_int(name) : attrs.get_int(name, fallback);
  require(value >= least && value <= most, "{} must lie between {} and {}, but is {}", name, least, most,
          value);
  return value;
}

ValueId number(Builder& builder, int64_t value) {
  return builder.add_constant(tensor_of(Ints{value}, {}));
}

/// Along the last axis.
ValueId unpacked(Builder& builder, ValueId bytes, int64_t bits, int64_t count) {
  if (bits == 8) return bytes;
  return builder.op("Unpack", {bytes, number(builder, count)}, {{"bits", bits}});
}

/// The zero point where none is given: the middle of the codes' range.
ValueId middle_like(Builder& builder, ValueId scales, int64_t bits) {
  return builder.op("ConstantOfShape", {builder.op("Shape", {scales})},
                    {{"value", scalar_tensor(1 << (bits - 1), DType::uint8)}});
}

ValueId first_rows(Builder& builder, ValueId x, int64_t count) {
  if (builder.shape(x)[0] == count) return x;
  return builder.op("Slice", {x, builder.add_ints({0}), builder.add_ints({count})});
}

ValueId nbits_product(Builder& builder, const Node& node, int64_t k, int64_t n) {
  // The accuracy_level that allows int8.
  constexpr int64_t kRoundingLevel = 4;
  const int64_t bits = setting(node.attrs, "bits", 2, 8, 4);
  const int64_t block = setting(node.attrs, "block_size", 8, INT32_MAX);
  const ValueId a = node.inputs[0];
  const int64_t blocks = ceil_div(k, block);
  const auto by_column = [&](ValueId x, int64_t length) {
    return builder.op("Reshape", {x, builder.add_ints({n, length})});
  };
  const ValueId bytes = by_column(node.inputs[1], ceil_div(blocks * block * bits, 8));
  const ValueId scales = cast_to(builder, by_column(node.inputs[2], blocks), DType::float32);
  ValueId zeros = node.input(3);
  if (zeros != kNoValue) {
    zeros = is_float(builder.dtype(zeros))
                ? cast_to(builder, by_column(zeros, blocks), DType::float32)
                : unpacked(builder, by_column(zeros, ceil_div(blocks * bits, 8)), bits, blocks);
  }
  if (node.input(4) == kNoValue && 8 % bits == 0) {
    const bool may_round = node.attrs.get_int("accuracy_level", 0) == kRoundingLevel;
    const ValueId y = builder.op(kBlockMatMul, {widened(builder, a), bytes, scales, zeros},
                                 {{"bits", bits}, {"block_size", block}, {"K", k}, {"may_round", may_round}});
    return cast_to(builder, y, builder.dtype(a));
  }

  // Rows that choose their block, and codes that straddle bytes, are turned into floats.
  if (zeros == kNoValue) zeros = middle_like(builder, scales, bits);
  const ValueId codes =
      first_rows(builder, matrix_transposed(builder, unpacked(builder, bytes, bits, blocks * block)), k);
  const ValueId chosen = node.input(4);
  require(chosen == kNoValue || builder.rank(chosen) == 1, "g_idx must be a vector");
  const ValueId rows = builder.op("Range", {number(builder, 0), number(builder, k), number(builder, 1)});
  const ValueId block_of_row = chosen == kNoValue ? builder.op("Div", {rows, number(builder, block)})
                                                  : builder.op("Gather", {chosen, rows});
  const auto for_each_row = [&](ValueId x) {
    return builder.op("Gather",
                      {matrix_transposed(builder, cast_to(builder, x, DType::float32)), block_of_row});
  };
  const ValueId centred = builder.op("Sub", {cast_to(builder, codes, DType::float32), for_each_row(zeros)});
  const ValueId weights = builder.op("Mul", {centred, for_each_row(scales)});
  return builder.op("MatMul", {a, cast_to(builder, weights, builder.dtype(a))});
}

Ids expand_matmul_nbits(Builder& builder, const Node& node) {
  require(!node.attrs.get_bool("weight_prepacked"),
          "weights prepacked for one of ONNX Runtime's GPU kernels cannot be read");
  const int64_t k = setting(node.attrs, "K", 1, INT32_MAX);
  const int64_t n = setting(node.attrs, "N", 1, INT32_MAX);
  const ValueId a = node.inputs[0];
  const std::optional<Dims>& packed_shape = builder.fact(node.inputs[1]).shape;
  ValueId y = kNoValue;
  if (packed_shape && product(*packed_shape) == 0) {
    // Empty weights stand for a projection that has been left out.
    const ValueId shape =
        builder.op("Concat", {builder.op("Shape", {a}, {{"end", -1}}), builder.add_ints({n})}, {{"axis", 0}});
    y = builder.op("ConstantOfShape", {shape}, {{"value", scalar_tensor(0, builder.dtype(a))}});
  } else {
    y = nbits_product(builder, node, k, n);
  }
  return {node.input(5) == kNoValue ? y : builder.op("Add", {y, node.inputs[5]})};
}

// Picking comes first wherever it leaves blocks whole, so that the table is never dequantised.
Ids expand_gather_block_quantized(Builder& builder, const Node& node) {
  const Shape stored = to_shape(builder.shape(node.inputs[0]));
  const size_t rank = stored.size();
  const size_t gather_axis = normalise_axis(node.attrs.get_int("gather_axis", 0), rank);
  const size_t block_axis = normalise_axis(node.attrs.get_int("quantize_axis", 1), rank);
  const bool is_packed = builder.dtype(node.inputs[0]) == DType::uint8;
  const int64_t bits = is_packed ? setting(node.attrs, "bits", 2, 8, 4) : 8;
  require(bits == 8 || (8 % bits == 0 && gather_axis != rank - 1),
          "cannot gather along axis {} from codes of {} bits", gather_axis, bits);
  Shape shape = stored;
  shape.back() = (Dim(shape.back()) * (8 / bits)).value();
  int64_t block = setting(node.attrs, "block_size", 0, INT32_MAX, 128);
  if (block == 0) block = std::max<int64_t>(shape[block_axis], 1);
  Shape blocks = shape;
  blocks[block_axis] = ceil_div(Dim(shape[block_axis]), Dim(block)).value();

  // An index that is out of range gives zeros.
  const ValueId indices = cast_to(builder, node.inputs[1], DType::int64);
  const ValueId clipped = builder.op(
      "Clip", {indices, number(builder, -shape[gather_axis]), number(builder, shape[gather_axis] - 1)});
  const auto picked = [&](ValueId x) { return builder.op("Gather", {x, clipped}, {{"axis", gather_axis}}); };
  const bool picks_first = gather_axis != block_axis;
  const auto early = [&](ValueId x) { return picks_first ? picked(x) : x; };

  ValueId scales = node.inputs[2];
  if (builder.shape(scales) != to_dims(blocks))
    scales = builder.op("Expand", {scales, builder.add_ints(blocks)});
  scales = early(scales);
  ValueId zeros = node.input(3);
  if (zeros != kNoValue) {
    zeros = unpacked(builder, early(zeros), bits, blocks.back());
  } else if (is_packed) {
    zeros = middle_like(builder, scales, bits);
  }
  const auto axis = static_cast<int64_t>(block_axis > gather_axis ? block_axis - rank : block_axis);
  ValueId codes = kNoValue;
  const Tensor* const table = builder.constant(node.inputs[0]);
  if (table != nullptr && is_integer(table->dtype()) && bit_width(table->dtype()) == 4 && picks_first &&
      gather_axis != rank - 1) {
    // A tensor of four bits takes a byte for each.
    codes = unpacked(builder, picked(builder.add_constant(packed_nibbles(*table))), 4, shape.back());
    codes = cast_to(builder, codes, table->dtype());
  } else {
    codes = unpacked(builder, early(node.inputs[0]), bits, shape.back());
  }
  const ValueId y =
      builder.op("DequantizeLinear", {codes, scales, zeros}, {{"axis", axis}, {"block_size", block}});
  const ValueId is_inside = with_trailing_units(builder, builder.op("Equal", {clipped, indices}),
                                                static_cast<int64_t>(rank - 1 - gather_axis));
  return {
      builder.op("Where", {is_inside, picks_first ? y : picked(y), builder.add_scalar(0, builder.dtype(y))})};
}

}  // namespace

OpList block_quantised_operators() {
  return {
      block_matmul_operator(),
      microsoft_composite("MatMulNBits", {3, 6}, expand_matmul_nbits,
                          "K N accuracy_level bits block_size weight_prepacked"),
      microsoft_composite("GatherBlockQuantized", {3, 4}, expand_gather_block_quantized,
                          "bits block_size gather_axis quantize_axis"),
  };
}

}  // namespace planish
