// Operators that turn each line of elements along one axis into another of the same length.
#include <algorithm>
#include <numeric>

#include "base/cancellation.hpp"
#include "base/convert.hpp"
#include "ops/families.hpp"
#include "ops/support/axis_maps.hpp"
#include "ops/support/numbers.hpp"
#include "ops/support/spelling.hpp"

namespace planish {
namespace {

using Line = std::span<double>;

template <class T>
void edit_lines(KernelContext& ctx, int64_t signed_axis, FunctionRef<void(std::span<T>)> edit) {
  const Tensor& x = ctx.input(0);
  const size_t axis = normalise_axis(signed_axis, x.rank());
  Tensor y(dtype_of<T>(), x.shape());
  convert(x, y);
  const int64_t stride = product(x.shape(), axis + 1, x.rank());
  std::vector<T> line(static_cast<size_t>(x.size() == 0 ? 0 : x.shape()[axis]));
  const int64_t length = std::ssize(line);
  for (int64_t slab = 0; slab < y.size(); slab += length * stride) {
    for (int64_t first = slab; first < slab + stride; ++first) {
      T* const values = y.data<T>() + first;
      count_work(length);
      for (int64_t i = 0; i < length; ++i) line[i] = values[i * stride];
      edit(line);
      for (int64_t i = 0; i < length; ++i) values[i * stride] = line[i];
    }
  }
  ctx.set_output(0, y);
}

template <int64_t kDefaultAxis = -1>
void infer_along_axis(InferContext& ctx) {
  ctx.require_float(0);
  ctx.set_shape(0, ctx.shape(0));
  normalise_axis(ctx.attrs().get_int("axis", kDefaultAxis), ctx.rank(0));
}

void edit_real_lines(KernelContext& ctx, FunctionRef<void(Line)> edit) {
  edit_lines(ctx, ctx.attrs().get_int("axis", -1), edit);
}

void subtract_peak(Line line) {
  const double peak = std::accumulate(line.begin(), line.end(), -HUGE_VAL, larger<double>);
  for (double& value : line) value -= peak;
}

void run_softmax(KernelContext& ctx) {
  edit_real_lines(ctx, [](Line line) {
    subtract_peak(line);
    double sum = 0;
    for (double& value : line) sum += value = std::exp(value);
    for (double& value : line) value /= sum;
  });
}

void run_log_softmax(KernelContext& ctx) {
  edit_real_lines(ctx, [](Line line) {
    subtract_peak(line);
    // The peak's own 1 stays out of the sum, where it would swamp the rest.
    const auto peak = std::ranges::find(line, 0.0);
    double rest = 0;
    for (auto value = line.begin(); value != line.end(); ++value)
      rest += value == peak ? 0 : std::exp(*value);
    const double log_sum = std::log1p(rest);
    for (double& value : line) value -= log_sum;
  });
}

void run_hardmax(KernelContext& ctx) {
  edit_real_lines(ctx, [](Line line) {
    auto best = std::ranges::find_if(line, [](double value) { return std::isnan(value); });
    if (best == line.end()) best = std::ranges::max_element(line);
    std::ranges::fill(line, 0);
    *best = 1;
  });
}

// Before opset 13 a line ran over `axis` and all those after it.
Ids upgrade_softmax(Builder& builder, const Node& node) {
  const ValueId x = node.inputs[0];
  const int64_t axis = node.attrs.get_int("axis", 1);
  const std::optional<Dims>& shape = builder.fact(x).shape;
  if (axis == -1 || (shape && product(*shape, normalise_axis(axis, shape->size()) + 1, shape->size()) == 1)) {
    return {builder.op(node.op, {x}, {{"axis", axis}})};
  }
  const ValueId rows = builder.op("Flatten", {x}, {{"axis", axis}});
  return {reshaped_like(builder, builder.op(node.op, {rows}), x)};
}

void infer_lp_normalization(InferContext& ctx) {
  const int64_t order = ctx.attrs().get_int("p", 2);
  require(order == 1 || order == 2, "p must be 1 or 2, but is {}", order);
  infer_along_axis(ctx);
}

void run_lp_normalization(KernelContext& ctx) {
  const bool is_euclidean = ctx.attrs().get_int("p", 2) == 2;
  edit_real_lines(ctx, [=](Line line) {
    double sum = 0;
    for (const double value : line) sum += is_euclidean ? value * value : std::abs(value);
    const double norm = is_euclidean ? std::sqrt(sum) : sum;
    for (double& value : line) value = norm == 0 ? 0 : value / norm;
  });
}

void infer_lrn(InferContext& ctx) {
  require(ctx.attrs().get_int("size") > 0, "size must be positive, but is {}", ctx.attrs().get_int("size"));
  infer_along_axis<1>(ctx);
}

void run_lrn(KernelContext& ctx) {
  const int64_t size = ctx.attrs().get_int("size");
  const double scale = ctx.attrs().get_float("alpha", 1e-4F) / static_cast<double>(size);
  const double beta = ctx.attrs().get_float("beta", 0.75F);
  const double bias = ctx.attrs().get_float("bias", 1);
  std::vector<double> original;
  edit_lines<double>(ctx, 1, [&](Line channels) {
    original.assign(channels.begin(), channels.end());
    for (int64_t i = 0; i < std::ssize(channels); ++i) {
      const auto first = original.begin() + std::max<int64_t>(i - (size - 1) / 2, 0);
      const auto last = original.begin() + std::min(i + size / 2 + 1, std::ssize(channels));
      count_work(last - first);
      channels[i] /= std::pow(bias + scale * std::inner_product(first, last, first, 0.0), beta);
    }
  });
}

void infer_cumulative(InferContext& ctx) {
  require_type(ctx, 0, Takes::numbers);
  require_type(ctx, 1, Takes::integers);
  ctx.set_shape(0, ctx.shape(0));
  if (ctx.fact(1).constant) normalise_axis(to_int(ctx.constant(1)), ctx.rank(0));
}

template <bool kMultiplies>
void run_cumulative(KernelContext& ctx) {
  const bool is_exclusive = ctx.attrs().get_bool("exclusive");
  const bool is_reversed = ctx.attrs().get_bool("reverse");
  const auto accumulate = [&]<class T>(T) {
    edit_lines<T>(ctx, to_int(ctx.input(1)), [&](std::span<T> line) {
      T total = kMultiplies ? 1 : 0;
      for (size_t i = 0; i < line.size(); ++i) {
        T& value = line[is_reversed ? line.size() - 1 - i : i];
        const T before = total;
        total = kMultiplies ? times(total, value) : plus(total, value);
        value = is_exclusive ? before : total;
      }
    });
  };
  is_float(ctx.input(0).dtype()) ? accumulate(double{}) : accumulate(int64_t{});
}

void run_log_cum_sum_exp(KernelContext& ctx) {
  edit_lines<double>(ctx, ctx.attrs().get_int("axis", 0), [](Line line) {
    std::partial_sum(line.begin(), line.end(), line.begin(), log_add_exp);
  });
}

std::optional<size_t> map_cumulative_axis(const InferContext& ctx, size_t input, size_t axis) {
  return axis != normalise_axis(ctx.ints(1).at(0), ctx.rank(0)) ? keeps_all_axes(ctx, input, axis)
                                                                : std::nullopt;
}

}  // namespace

OpList along_axis_operators() {
  return {
      {.name = "Softmax", .attributes = "axis", .expand = upgrade_softmax},
      {.name = "Softmax",
       .since = 13,
       .attributes = "axis",
       .infer = infer_along_axis,
       .run = run_softmax,
       .traits = trait::inexact | trait::keeps_range | trait::bounded,
       .map_axis = keeps_other_axes<-1>},
      {.name = "LogSoftmax", .attributes = "axis", .expand = upgrade_softmax},
      {.name = "LogSoftmax",
       .since = 13,
       .attributes = "axis",
       .infer = infer_along_axis,
       .run = run_log_softmax,
       .traits = trait::inexact,
       .map_axis = keeps_other_axes<-1>},
      {.name = "Hardmax", .attributes = "axis", .expand = upgrade_softmax},
      {.name = "Hardmax",
       .since = 13,
       .attributes = "axis",
       .infer = infer_along_axis,
       .run = run_hardmax,
       .map_axis = keeps_other_axes<-1>},
      {.name = "LpNormalization",
       .attributes = "axis p",
       .infer = infer_lp_normalization,
       .run = run_lp_normalization,
       .map_axis = keeps_other_axes<-1>},
      {.name = "LRN",
       .attributes = "alpha beta bias size",
       .infer = infer_lrn,
       .run = run_lrn,
       .map_axis = keeps_batch_axis},
      {.name = "CumSum",
       .since = 11,
       .inputs = {2},
       .attributes = "exclusive reverse",
       .infer = infer_cumulative,
       .run = run_cumulative<false>,
       .map_axis = map_cumulative_axis},
      {.name = "CumProd",
       .since = 26,
       .inputs = {2},
       .attributes = "exclusive reverse",
       .infer = infer_cumulative,
       .run = run_cumulative<true>,
       .map_axis = map_cumulative_axis},
      {.name = "LogCumSumExp",
       .since = 29,
       .attributes = "axis",
       .infer = infer_along_axis<0>,
       .run = run_log_cum_sum_exp,
       .map_axis = keeps_other_axes<0>},
  };
}

}  // namespace planish
