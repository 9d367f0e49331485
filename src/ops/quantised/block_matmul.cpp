#include "ops/quantised/block_matmul.hpp"

#include "base/convert.hpp"
#include "ops/dot.hpp"

namespace planish {
namespace {

void infer_block_matmul(InferContext& ctx) {
  const int64_t bits = ctx.attrs().get_int("bits");
  const int64_t block = ctx.attrs().get_int("block_size");
  const int64_t k = ctx.attrs().get_int("K");
  require((bits == 2 || bits == 4 || bits == 8) && block > 0 && block <= INT32_MAX && k > 0 && k <= INT32_MAX,
          "cannot read {} codes of {} bits in blocks of {}", k, bits, block);
  require(ctx.dtype(0) == DType::float32 && ctx.dtype(1) == DType::uint8 && ctx.dtype(2) == DType::float32,
          "needs floats, uint8 codes and float scales, but has {}, {} and {}", ctx.dtype(0), ctx.dtype(1),
          ctx.dtype(2));
  const Dims& codes = ctx.shape(1, 2);
  require(!codes[1].is_constant() || codes[1].value() >= ceil_div(k * bits, 8),
          "{} bytes cannot hold {} codes of {} bits", codes[1], k, bits);
  for (size_t i = 2; i < ctx.input_count(); ++i) {
    unify(ctx.shape(i, 2)[0], codes[0], "the columns of the codes and of their scales and zero points");
    unify(ctx.shape(i, 2)[1], ceil_div(k, block), "the blocks of a column and its scales and zero points");
  }
  Dims shape = ctx.shape(0);
  require(!shape.empty(), "cannot multiply a scalar");
  unify(shape.back(), k, "the channels of the data and of the weights");
  shape.back() = codes[0];
  ctx.set_shape(0, std::move(shape));
}

void run_block_matmul(KernelContext& ctx) {
  const int64_t bits = ctx.attrs().get_int("bits");
  const int64_t block = ctx.attrs().get_int("block_size");
  const int64_t k = ctx.attrs().get_int("K");
  const Tensor& codes = ctx.input(1);
  const Tensor& scales = ctx.input(2);
  const std::vector<double> x = to_doubles(ctx.input(0));
  const std::vector<double> zeros =
      ctx.has_input(3) ? to_doubles(ctx.input(3))
                       : std::vector<double>(static_cast<size_t>(scales.size()), 1 << (bits - 1));
  const int64_t n = codes.dim(0);
  float* const y = ctx.output(0).data<float>();
  std::vector<double> weights(static_cast<size_t>(k));
  for (int64_t column = 0; column < n; ++column) {
    const uint8_t* const stream = codes.data<uint8_t>() + column * codes.dim(1);
    for (int64_t i = 0; i < k; ++i) {
      const int64_t index = column * scales.dim(1) + i / block;
      weights[i] = (code_at(stream, bits, i) - zeros[index]) * scales.data<float>()[index];
    }
    for (int64_t row = 0; row < std::ssize(x) / k; ++row)
      y[row * n + column] = static_cast<float>(dot(x.data() + row * k, weights.data(), k));
  }
}

}  // namespace

OpDef block_matmul_operator() {
  return {.domain = "planish",
          .name = "BlockMatMul",
          .inputs = {3, 4},
          .infer = infer_block_matmul,
          .run = run_block_matmul};
}

Tensor packed_nibbles(const Tensor& bytes) {
  Shape shape = bytes.shape();
  const int64_t length = shape.back();
  shape.back() = ceil_div(length, 2);
  Tensor packed(DType::uint8, shape);
  const auto* from = static_cast<const uint8_t*>(bytes.raw());
  auto* to = packed.data<uint8_t>();
  for (int64_t done = 0; done < bytes.size(); done += length, from += length) {
    for (int64_t i = 0; i < length; i += 2)
      *to++ = static_cast<uint8_t>((from[i] & 15) | (i + 1 < length ? from[i + 1] << 4 : 0));
  }
  return packed;
}

}  // namespace planish
