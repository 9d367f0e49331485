// Operators that summarise whole axes.
#include "ops/math/reduction.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/convert.hpp"
#include "ops/families.hpp"
#include "ops/support/axis_maps.hpp"
#include "ops/support/numbers.hpp"
#include "ops/support/spelling.hpp"

namespace planish {
namespace {

template <class T>
using Group = std::span<const T>;

/// Gives output 0 one summary for each group of elements that differ only along `axes`.
template <class T, class Result>
void summarise_groups(KernelContext& ctx, const Ints& axes, FunctionRef<Result(Group<T>)> summarise) {
  Tensor y(dtype_of<Result>(), ctx.output(0).shape());
  if (y.size() == 0) return;
  Tensor x = ctx.input(0);
  Ints order = axis_range(0, x.rank());
  std::ranges::stable_partition(order, [&](int64_t axis) { return !std::ranges::binary_search(axes, axis); });
  if (!std::ranges::is_sorted(order)) x = transposed(x, order);
  std::vector<T> group(static_cast<size_t>(x.size() / y.size()));
  int64_t position = 0;
  for (Result& result : y.values<Result>()) {
    convert(x.dtype(), element_at(x, position), dtype_of<T>(), group.data(), std::ssize(group));
    result = summarise(group);
    position += std::ssize(group);
  }
  ctx.set_output(0, y);
}

template <class T>
void reduce(KernelContext& ctx, FunctionRef<T(Group<T>)> summarise) {
  const Ints listed = ctx.has_input(1) ? to_ints(ctx.input(1)) : Ints{};
  summarise_groups(ctx, reduced_axes(ctx.attrs(), listed, ctx.input(0).rank()), summarise);
}

/// Integers stay exact.
template <class Summary>
void reduce_numbers(KernelContext& ctx, const Summary& summary) {
  dispatch_wide(ctx.input(0).dtype(), [&]<class T>(T) { reduce<T>(ctx, summary); });
}

template <class T, class Term>
T sum_of(Group<T> group, Term term) {
  T sum = 0;
  for (const T value : group) sum = plus(sum, term(value));
  return sum;
}

constexpr auto kItself = [](auto x) { return x; };
constexpr auto kSquare = [](auto x) { return times(x, x); };

void run_sum(KernelContext& ctx) {
  reduce_numbers(ctx, [](auto group) { return sum_of(group, kItself); });
}

void run_mean(KernelContext& ctx) {
  reduce_numbers(ctx, []<class T>(Group<T> group) {
    return quotient(sum_of(group, kItself), static_cast<T>(group.size()));
  });
}

void run_sum_square(KernelContext& ctx) {
  reduce_numbers(ctx, [](auto group) { return sum_of(group, kSquare); });
}

void run_l1(KernelContext& ctx) {
  reduce_numbers(ctx, []<class T>(Group<T> group) { return sum_of(group, magnitude<T>); });
}

void run_prod(KernelContext& ctx) {
  reduce_numbers(ctx, []<class T>(Group<T> group) {
    return std::accumulate(group.begin(), group.end(), T{1}, times<T>);
  });
}

void run_l2(KernelContext& ctx) {
  reduce<double>(ctx, [](Group<double> group) { return std::sqrt(sum_of(group, kSquare)); });
}

void run_log_sum(KernelContext& ctx) {
  reduce<double>(ctx, [](Group<double> group) { return std::log(sum_of(group, kItself)); });
}

void run_log_sum_exp(KernelContext& ctx) {
  reduce<double>(ctx, [](Group<double> group) {
    const double peak = std::accumulate(group.begin(), group.end(), -HUGE_VAL, larger<double>);
    if (!std::isfinite(peak)) return peak;
    return peak + std::log(sum_of(group, [=](double x) { return std::exp(x - peak); }));
  });
}

template <bool kIsMax>
void run_extreme(KernelContext& ctx) {
  if (ctx.input(0).size() == 0) {
    // An infinity converts to the end of any numeric type's range.
    const double lowest = ctx.input(0).dtype() == DType::boolean ? 0 : -HUGE_VAL;
    return reduce<double>(ctx, [=](Group<double>) { return kIsMax ? lowest : HUGE_VAL; });
  }
  reduce_numbers(ctx, []<class T>(Group<T> group) {
    T best = group[0];
    for (const T value : group) best = kIsMax ? larger(best, value) : smaller(best, value);
    return best;
  });
}

template <Takes kTakes>
void infer_reduce(InferContext& ctx) {
  require_type(ctx, 0, kTakes);
  const Dims& shape = ctx.shape(0);
  const bool keeps_axes = ctx.attrs().get_bool("keepdims", true);
  Ints listed;
  if (ctx.has_input(1)) {
    require_type(ctx, 1, Takes::integers);
    if (keeps_axes) ctx.set_shape(0, Dims(shape.size()));
    const Dims entries = ctx.elements(1);
    if (!keeps_axes && entries.size() == 1 && !shape.empty()) ctx.set_shape(0, Dims(shape.size() - 1));
    listed = to_shape(entries);
  }
  ctx.set_shape(0, reduced_shape(shape, reduced_axes(ctx.attrs(), listed, shape.size()), keeps_axes));
}

// Exporters count elements as the product of a shape.
void infer_prod(InferContext& ctx) {
  infer_reduce<Takes::numbers>(ctx);
  const std::optional<Dims>& sizes = ctx.fact(0).elements;
  if (!sizes || ctx.dtype(0) != DType::int64 || product(*ctx.output(0).shape) != 1) return;
  double bound = 1;
  for (const Dim& size : *sizes) {
    if (size.is_constant()) bound *= std::max(std::abs(static_cast<double>(size.value())), 1.0);
  }
  if (bound < INT32_MAX) ctx.output(0).elements = Dims{product(*sizes)};
}

Ids upgrade_axes_attribute(Builder& builder, const Node& node) {
  const Ints& axes = node.attrs.get_ints("axes");
  return {builder.op(node.op, {node.inputs[0], axes.empty() ? kNoValue : builder.add_ints(axes)},
                     {{"keepdims", node.attrs.get_bool("keepdims", true)}})};
}

Ints searched_axis(const Attributes& attrs, size_t rank) {
  return {static_cast<int64_t>(normalise_axis(attrs.get_int("axis", 0), rank))};
}

void infer_arg_extreme(InferContext& ctx) {
  require_type(ctx, 0, Takes::numbers);
  ctx.set_dtype(0, DType::int64);
  const Ints axes = searched_axis(ctx.attrs(), ctx.rank(0));
  ctx.set_shape(0, reduced_shape(ctx.shape(0), axes, ctx.attrs().get_bool("keepdims", true)));
}

// As in NumPy, NaN counts as the extreme in either direction.
template <bool kIsMax>
void run_arg_extreme(KernelContext& ctx) {
  const bool takes_last = ctx.attrs().get_bool("select_last_index");
  dispatch_wide(ctx.input(0).dtype(), [&]<class T>(T) {
    const auto beats = [](T a, T b) { return (kIsMax ? a > b : a < b) || (std::isnan(a) && !std::isnan(b)); };
    const auto search = [&](Group<T> group) {
      require(!group.empty(), "cannot search an axis of size 0");
      int64_t best = 0;
      for (int64_t i = 1; i < std::ssize(group); ++i) {
        if (takes_last ? !beats(group[best], group[i]) : beats(group[i], group[best])) best = i;
      }
      return best;
    };
    summarise_groups<T, int64_t>(ctx, searched_axis(ctx.attrs(), ctx.input(0).rank()), search);
  });
}

std::optional<size_t> axis_after_reducing(const InferContext& ctx, const Ints& reduced, size_t axis) {
  if (std::ranges::count(reduced, static_cast<int64_t>(axis)) > 0) return std::nullopt;
  if (ctx.attrs().get_bool("keepdims", true)) return axis;
  return axis - std::ranges::count_if(reduced, [&](int64_t other) { return std::cmp_less(other, axis); });
}

std::optional<size_t> map_reduce_axis(const InferContext& ctx, size_t input, size_t axis) {
  if (input != 0) return std::nullopt;
  return axis_after_reducing(
      ctx, reduced_axes(ctx.attrs(), ctx.has_input(1) ? ctx.ints(1) : Ints(), ctx.rank(0)), axis);
}

std::optional<size_t> map_arg_extreme_axis(const InferContext& ctx, size_t /*input*/, size_t axis) {
  return axis_after_reducing(ctx, {static_cast<int64_t>(working_axis(ctx, 0))}, axis);
}

}  // namespace

Ints reduced_axes(const Attributes& attrs, IntSpan listed, size_t rank) {
  if (listed.empty()) return attrs.get_bool("noop_with_empty_axes") ? Ints{} : axis_range(0, rank);
  std::vector<bool> is_reduced(rank);
  for (const int64_t axis : listed) is_reduced[normalise_axis(axis, rank)] = true;
  Ints axes = axis_range(0, rank);
  std::erase_if(axes, [&](int64_t axis) { return !is_reduced[axis]; });
  return axes;
}

Ints reduced_axes(const Builder& builder, const Node& node) {
  const Tensor* listed = builder.constant(node.input(1));
  if (listed == nullptr && node.input(1) != kNoValue) throw Undetermined{};
  return reduced_axes(node.attrs, listed != nullptr ? to_ints(*listed) : Ints{},
                      builder.rank(node.inputs[0]));
}

Dims reduced_shape(const Dims& shape, IntSpan axes, bool keeps_axes) {
  Dims result;
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    if (!std::ranges::binary_search(axes, axis)) {
      result.push_back(shape[axis]);
    } else if (keeps_axes) {
      result.emplace_back(1);
    }
  }
  return result;
}

OpList reduction_operators() {
  OpList operators{
      {.name = "ArgMax",
       .attributes = "axis keepdims select_last_index>=12",
       .infer = infer_arg_extreme,
       .run = run_arg_extreme<true>,
       .map_axis = map_arg_extreme_axis},
      {.name = "ArgMin",
       .attributes = "axis keepdims select_last_index>=12",
       .infer = infer_arg_extreme,
       .run = run_arg_extreme<false>,
       .map_axis = map_arg_extreme_axis},
  };
  const auto add = [&](std::string_view name, void (*run)(KernelContext&),
                       void (*infer)(InferContext&) = infer_reduce<Takes::numbers>, unsigned traits = 0) {
    const int64_t axes_became_input = name == "ReduceSum" ? 13 : 18;
    operators.push_back({.name = name, .attributes = "axes->1 keepdims", .expand = upgrade_axes_attribute});
    operators.push_back({.name = name,
                         .since = axes_became_input,
                         .inputs = {1, 2},
                         .attributes = "keepdims noop_with_empty_axes",
                         .infer = infer,
                         .run = run,
                         .traits = traits,
                         .map_axis = map_reduce_axis});
  };
  add("ReduceSum", run_sum);
  add("ReduceMean", run_mean, infer_reduce<Takes::numbers>, trait::keeps_range);
  add("ReduceSumSquare", run_sum_square);
  add("ReduceL1", run_l1);
  add("ReduceL2", run_l2);
  add("ReduceProd", run_prod, infer_prod);
  add("ReduceLogSum", run_log_sum);
  add("ReduceLogSumExp", run_log_sum_exp);
  add("ReduceMax", run_extreme<true>, infer_reduce<Takes::numbers_or_booleans>, trait::keeps_range);
  add("ReduceMin", run_extreme<false>, infer_reduce<Takes::numbers_or_booleans>, trait::keeps_range);
  return operators;
}

}  // namespace planish
