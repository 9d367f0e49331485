// MatMuls with weights that are floats of four or eight bits, which become ordinary weights at build time.
#include "base/convert.hpp"
#include "ops/contrib/microsoft.hpp"
#include "ops/families.hpp"

namespace planish {
namespace {

/// What each of the 16 codes stands for.
using Codebook = std::array<float, 16>;

/// The top bit of a code is its sign.
constexpr Codebook with_negatives(const std::array<float, 8>& magnitudes) {
  Codebook values{};
  for (size_t i = 0; i < magnitudes.size(); ++i) {
    values[i] = magnitudes[i];
    values[i + magnitudes.size()] = -magnitudes[i];
  }
  return values;
}

constexpr Codebook kE2m1 = with_negatives({0, 0.5F, 1, 1.5F, 2, 3, 4, 6});
// bitsandbytes' two formats. NF4's values are quantiles of the normal distribution.
constexpr Codebook kBnbFp4 = with_negatives({0, 1 / 192.F, 2 / 3.F, 1, 1 / 3.F, 0.5F, 1 / 6.F, 0.25F});
constexpr Codebook kBnbNf4{
    -1,         -0.6961928F, -0.52507305F, -0.3949175F, -0.28444138F, -0.18477343F, -0.09105004F, 0,
    0.0795803F, 0.1609302F,  0.2461123F,   0.33791524F, 0.44070983F,  0.562617F,    0.72295684F,  1};

/// The two values of each byte, along a new last axis.
Term decoded_pairs(Term bytes, const Codebook& codebook, bool is_high_first) {
  require(bytes.dtype() == DType::uint8, "the weights must be uint8, not {}", bytes.dtype());
  std::vector<float> pairs;
  for (size_t byte = 0; byte < 256; ++byte) {
    pairs.push_back(codebook[is_high_first ? byte >> 4 : byte & 15]);
    pairs.push_back(codebook[is_high_first ? byte & 15 : byte >> 4]);
  }
  const Term table(bytes.builder(), bytes.builder().add_constant(tensor_of(pairs, {256, 2})));
  return table.op("Gather", {bytes.cast(DType::int32)});
}

/// Each `block` values along the last axis share a scale.
Term scaled_by_block(Term values, Term scales, int64_t block) {
  require(block > 0, "block_size must be positive, but is {}", block);
  unify(scales.dim(-1), ceil_div(values.dim(-1), Dim(block)), "the scales and the blocks of the weights");
  const Term units = scales.cast(DType::float32).unsqueeze({-1});
  Ints flat(values.rank(), 0);
  flat.back() = -1;
  const Term repeated =
      units.op("Expand", {values.ints({std::min(block, values.dim(-1).value())})}).reshape(flat);
  return values * (repeated.dim(-1) == values.dim(-1)
                       ? repeated
                       : repeated.slice(-1, values.ints({0}), values.size(-1)));
}

/// `weights` are [columns, depth].
Ids times_columns(Term x, Term weights, Term bias, DType result) {
  const Term y = widened(x).op("MatMul", {weights.transpose({1, 0})});
  return ids_of({plus(y, bias.cast(y.dtype())).cast(result)});
}

Ids expand_matmul_bnb4(Builder& builder, const Node& node) {
  const auto [x, bytes, absmax] = input_terms<3>(builder, node);
  const int64_t k = node.attrs.get_int("K"), n = node.attrs.get_int("N"),
                format = node.attrs.get_int("quant_type");
  require(format == 0 || format == 1, "quant_type must be 0 for FP4 or 1 for NF4, not {}", format);
  require(k > 0 && n > 0, "K and N must be positive, but are {} and {}", k, n);
  const int64_t count = (Dim(k) * Dim(n)).value();
  unify(product(bytes.shape()), ceil_div(count, 2), "the bytes of the weights and those that K and N need");
  Term values = decoded_pairs(bytes, format == 0 ? kBnbFp4 : kBnbNf4, true).reshape({-1});
  if (count % 2 != 0) values = values.slice(0, x.ints({0}), x.ints({count}));
  const Term weights =
      scaled_by_block(values, absmax.reshape({-1}), node.attrs.get_int("block_size")).reshape({n, k});
  if (node.attrs.get_bool("transB", true)) return times_columns(x, weights, {}, x.dtype());
  return ids_of({widened(x).op("MatMul", {weights}).cast(x.dtype())});
}

Ids expand_matmul_fp4(Builder& builder, const Node& node) {
  const auto [x, bytes, scale_bytes, common_scale, unused, bias] = input_terms<6>(builder, node);
  const Term scales =
      scale_bytes.op("BitCast", {}, {{"to", DType::float8e4m3fn}}).cast(DType::float32) * common_scale;
  const Term values = decoded_pairs(bytes, kE2m1, false).reshape({0, -1});
  return times_columns(x, scaled_by_block(values, scales, node.attrs.get_int("block_size", 16)), bias,
                       x.dtype());
}

Ids expand_matmul_fp8(Builder& builder, const Node& node) {
  const auto [x, codes, scales, x_scale, bias] = input_terms<5>(builder, node);
  const Term weights =
      scaled_by_block(codes.cast(DType::float32), scales, node.attrs.get_int("block_size", 128));
  const Term rounded =
      x_scale ? (widened(x) / x_scale).cast(DType::float8e4m3fn).cast(DType::float32) * x_scale : x;
  return times_columns(rounded, weights, bias, x.dtype());
}

}  // namespace

OpList small_float_operators() {
  return {
      microsoft_composite("MatMulBnb4", {3}, expand_matmul_bnb4,
                          "K N block_size quant_type training_mode transB"),
      microsoft_composite("MatMulBlockQuantizedFp4Weight", {4, 6}, expand_matmul_fp4, "block_size"),
      microsoft_composite("MatMulBlockQuantizedFp8Weight", {3, 5}, expand_matmul_fp8, "block_size"),
  };
}

}  // namespace planish
