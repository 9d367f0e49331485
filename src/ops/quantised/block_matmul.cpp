#include "ops/quantised/block_matmul.hpp"

#include <map>

#include "base/cancellation.hpp"
#include "base/convert.hpp"
#include "ops/math/dot.hpp"

namespace planish {
namespace {

/// The codes are input 1, of this rank, and the zeros follow the scales.
void check_block_weights(const InferContext& ctx, size_t rank, size_t scales) {
  const int64_t bits = ctx.attrs().get_int("bits");
  const int64_t block = ctx.attrs().get_int("block_size");
  const int64_t k = ctx.attrs().get_int("K");
  require((bits == 2 || bits == 4 || bits == 8) && block > 0 && block <= INT32_MAX && k > 0 && k <= INT32_MAX,
          "cannot read {} codes of {} bits in blocks of {}", k, bits, block);
  require(
      ctx.dtype(0) == DType::float32 && ctx.dtype(1) == DType::uint8 && ctx.dtype(scales) == DType::float32,
      "needs floats, uint8 codes and float scales, but has {}, {} and {}", ctx.dtype(0), ctx.dtype(1),
      ctx.dtype(scales));
  const Dims& codes = ctx.shape(1, rank);
  require(!codes.back().is_constant() || codes.back().value() >= ceil_div(k * bits, 8),
          "{} bytes cannot hold {} codes of {} bits", codes.back(), k, bits);
  for (size_t i = scales; i < ctx.input_count(); ++i) {
    for (size_t axis = 0; axis + 1 < rank; ++axis)
      unify(ctx.shape(i, rank)[axis], codes[axis],
            "the columns of the codes and of their scales and zero points");
    unify(ctx.shape(i).back(), ceil_div(k, block), "the blocks of a column and its scales and zero points");
  }
  require(ctx.rank(0) > 0, "cannot multiply a scalar");
  unify(ctx.shape(0).back(), k, "the channels of the data and of the weights");
}

/// Dequantises the weights a column at a time.
class BlockColumns {
 public:
  BlockColumns(const KernelContext& ctx, size_t scales)
      : bits_(ctx.attrs().get_int("bits")),
        block_(ctx.attrs().get_int("block_size")),
        codes_(ctx.input(1)),
        scales_(ctx.input(scales)),
        zeros_(ctx.has_input(scales + 1) ? converted(ctx.input(scales + 1), DType::float32) : Tensor()),
        weights_(static_cast<size_t>(ctx.attrs().get_int("K"))) {}

  /// Valid until the next call.
  const double* operator[](int64_t column) {
    const uint8_t* const stream = codes_.data<uint8_t>() + column * codes_.dim(-1);
    for (int64_t i = 0; i < std::ssize(weights_); ++i) {
      const int64_t index = column * scales_.dim(-1) + i / block_;
      const double zero = zeros_ ? double{zeros_.data<float>()[index]} : 1 << (bits_ - 1);
      weights_[i] = (code_at(stream, bits_, i) - zero) * scales_.data<float>()[index];
    }
    return weights_.data();
  }

 private:
  int64_t bits_, block_;
  Tensor codes_, scales_, zeros_;
  std::vector<double> weights_;
};

void infer_block_matmul(InferContext& ctx) {
  check_block_weights(ctx, 2, 2);
  Dims shape = ctx.shape(0);
  shape.back() = ctx.shape(1)[0];
  ctx.set_shape(0, std::move(shape));
}

void run_block_matmul(KernelContext& ctx) {
  const std::vector<double> x = to_doubles(ctx.input(0));
  const int64_t k = ctx.attrs().get_int("K"), n = ctx.input(1).dim(0);
  float* const y = ctx.output(0).data<float>();
  BlockColumns columns(ctx, 2);
  for (int64_t column = 0; column < n; ++column) {
    count_work(std::ssize(x) + k);
    const double* const weights = columns[column];
    for (int64_t row = 0; row < std::ssize(x) / k; ++row)
      y[row * n + column] = static_cast<float>(dot(x.data() + row * k, weights, k));
  }
}

void infer_grouped_block_matmul(InferContext& ctx) {
  require(ctx.dtype(2) == DType::int64, "the choices must be int64, not {}", ctx.dtype(2));
  check_block_weights(ctx, 3, 3);
  const Dims& choices = ctx.shape(2, 2);
  ctx.set_shape(0, {unify(ctx.shape(0, 2)[0], choices[0], "the rows of the data and of the choices"),
                    choices[1], ctx.shape(1)[1]});
}

void run_grouped_block_matmul(KernelContext& ctx) {
  const std::vector<double> x = to_doubles(ctx.input(0));
  const Tensor& choices = ctx.input(2);
  const int64_t k = ctx.attrs().get_int("K"), groups = ctx.input(1).dim(0), n = ctx.input(1).dim(1);
  std::map<int64_t, Ints> choosers;
  for (int64_t i = 0; i < choices.size(); ++i) choosers[choices.data<int64_t>()[i]].push_back(i);
  float* const y = ctx.output(0).data<float>();
  BlockColumns columns(ctx, 3);
  for (const auto& [group, places] : choosers) {
    require(group >= 0 && group < groups, "there is no group {} among {}", group, groups);
    for (int64_t column = 0; column < n; ++column) {
      count_work(std::ssize(places) * k);
      const double* const weights = columns[group * n + column];
      for (const int64_t i : places)
        y[i * n + column] = static_cast<float>(dot(x.data() + i / choices.dim(1) * k, weights, k));
    }
  }
}

}  // namespace

OpDef block_matmul_operator() {
  return {.domain = "planish",
          .name = "BlockMatMul",
          .inputs = {3, 4},
          .infer = infer_block_matmul,
          .run = run_block_matmul,
          .map_axis = [](const InferContext& ctx, size_t input, size_t axis) {
            return input == 0 && axis + 1 < ctx.rank(0) ? std::optional(axis) : std::nullopt;
          }};
}

OpDef grouped_block_matmul_operator() {
  return {.domain = "planish",
          .name = "GroupedBlockMatMul",
          .inputs = {4, 5},
          .infer = infer_grouped_block_matmul,
          .run = run_grouped_block_matmul};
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
