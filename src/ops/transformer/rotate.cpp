#include "ops/transformer/rotate.hpp"

#include "base/cancellation.hpp"
#include "base/convert.hpp"
#include "ops/families.hpp"

namespace planish {
namespace {

void infer_rotate(InferContext& ctx) {
  ctx.require_same_dtype({0, 1, 2});
  ctx.require_float(0);
  Dims x = ctx.shape(0), angles = ctx.shape(1);
  require(!x.empty() && !angles.empty(), "cannot rotate a scalar");
  require(may_match(angles, ctx.shape(2)), "the cosines are {}, but the sines {}", angles, ctx.shape(2));
  const Dim& size = x.back();
  const Dim width = ctx.attrs().get_bool("per_feature") ? angles.back() : angles.back() * 2;
  require(!(width - size - 1).is_non_negative(), "cannot rotate {} of {} features", width, size);
  angles.back() = size;
  ctx.set_shape(0, broadcast(x, angles));
}

void run_rotate(KernelContext& ctx) {
  const std::vector<double> x = to_doubles(ctx.input(0)), cosines = to_doubles(ctx.input(1)),
                            sines = to_doubles(ctx.input(2));
  Tensor& output = ctx.output(0);
  if (output.size() == 0) return;
  const bool is_interleaved = ctx.attrs().get_bool("interleaved"),
             per_feature = ctx.attrs().get_bool("per_feature");
  const int64_t size = output.dim(-1), pairs = ctx.input(1).dim(-1) / (per_feature ? 2 : 1);
  Shape rows = output.shape();
  const Ints x_strides = broadcast_strides(ctx.input(0).shape(), rows);
  rows.back() = ctx.input(1).dim(-1);
  const Ints table_strides = broadcast_strides(ctx.input(1).shape(), rows);
  rows.pop_back();

  std::vector<double> turned(size);
  Ints row(rows.size());
  int64_t done = 0;
  do {
    count_work(size);
    const double* const from = x.data() + offset_of(row, x_strides);
    std::copy_n(from, size, turned.begin());
    for (int64_t pair = 0; pair < pairs; ++pair) {
      const int64_t a = is_interleaved ? 2 * pair : pair, b = a + (is_interleaved ? 1 : pairs);
      const int64_t first = offset_of(row, table_strides) + pair,
                    second = per_feature ? first + pairs : first;
      turned[a] = from[a] * cosines[first] - from[b] * sines[first];
      turned[b] = from[b] * cosines[second] + from[a] * sines[second];
    }
    convert(DType::float64, turned.data(), output.dtype(), element_at(output, size * done++), size);
  } while (planish::advance(row, rows));
}

std::optional<size_t> map_rotate_axis(const InferContext& ctx, size_t input, size_t axis) {
  if (axis + 1 == ctx.rank(input)) return std::nullopt;
  return axis + std::max(ctx.rank(0), ctx.rank(1)) - ctx.rank(input);
}

}  // namespace

Term rotate(Term x, Term cosines, Term sines, bool interleaved) {
  const Term wide = widened(x);
  return wide
      .op(kRotate, {cosines.cast(wide.dtype()), sines.cast(wide.dtype())}, {{"interleaved", interleaved}})
      .cast(x.dtype());
}

OpList rotate_operators() {
  return {{.domain = "planish",
           .name = "Rotate",
           .inputs = {3},
           .infer = infer_rotate,
           .run = run_rotate,
           .map_axis = map_rotate_axis}};
}

}  // namespace planish
