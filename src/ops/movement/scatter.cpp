// Operators that write elements at given indices of a copy of their input.
#include <algorithm>
#include <cmath>

#include "base/cancellation.hpp"
#include "base/convert.hpp"
#include "base/dtype.hpp"
#include "ops/movement/indexing.hpp"

namespace planish {
namespace {

enum class Reduction : uint8_t { none, add, mul, max, min, mean };

// Holds either kind of 64-bit integer, and the sum of any number of them.
using Integer = __int128;

struct Complex {
  double real;
  double imaginary;
};

Reduction reduction_of(const Attributes& attrs) {
  return chosen<Reduction>(attrs, "reduction", {"none", "add", "mul", "max", "min", "mean"});
}

void infer_scatter(InferContext& ctx) {
  ctx.require_same_dtype({0, 2});
  const DType dtype = ctx.dtype(0);
  const Reduction reduction = reduction_of(ctx.attrs());
  const bool is_defined = dtype == DType::string    ? reduction == Reduction::none
                          : is_complex(dtype)       ? reduction <= Reduction::mul
                          : dtype == DType::boolean ? reduction != Reduction::mean
                                                    : true;
  require(is_defined, "this reduction is not defined for {}", dtype);
  ctx.set_shape(0, ctx.shape(0));
}

void check_updates(const InferContext& ctx, const Dims& expected) {
  require(may_match(ctx.shape(2), expected), "the updates must have the shape {}, but have {}", expected,
          ctx.shape(2));
}

void infer_scatter_elements(InferContext& ctx) {
  infer_scatter(ctx);
  check_element_indices(ctx);
  check_updates(ctx, ctx.shape(1));
}

void infer_scatter_nd(InferContext& ctx) {
  infer_scatter(ctx);
  check_updates(ctx, tuple_selection_shape(ctx, 0));
}

double combine(Reduction reduction, double a, double b) {
  if (reduction == Reduction::max) return a > b || std::isnan(a) ? a : b;
  if (reduction == Reduction::min) return a < b || std::isnan(a) ? a : b;
  return reduction == Reduction::mul ? a * b : a + b;
}

Integer combine(Reduction reduction, Integer a, Integer b) {
  if (reduction == Reduction::max) return std::max(a, b);
  if (reduction == Reduction::min) return std::min(a, b);
  return reduction == Reduction::mul ? Integer{static_cast<uint64_t>(a) * static_cast<uint64_t>(b)} : a + b;
}

Complex combine(Reduction reduction, Complex a, Complex b) {
  if (reduction == Reduction::add) return {a.real + b.real, a.imaginary + b.imaginary};
  return {a.real * b.real - a.imaginary * b.imaginary, a.real * b.imaginary + a.imaginary * b.real};
}

double mean(double sum, int64_t count) {
  return sum / static_cast<double>(count);
}

Integer mean(Integer sum, int64_t count) {
  return sum / count - (sum % count < 0 ? 1 : 0);
}

template <class T>
void reduce_into(T* totals, const T* updates, const Places& places, Reduction reduction) {
  for (const int64_t position : places.positions) {
    count_work(places.length);
    T* const run = totals + position * places.length;
    for (int64_t i = 0; i < places.length; ++i) run[i] = combine(reduction, run[i], *updates++);
  }
}

template <class T>
void reduce_reals(std::vector<T>& totals, const std::vector<T>& updates, const Places& places,
                  Reduction reduction) {
  reduce_into(totals.data(), updates.data(), places, reduction);
  if (reduction != Reduction::mean) return;
  const auto length = static_cast<size_t>(places.length);
  Ints counts(totals.size() / length, 1);
  for (const int64_t position : places.positions) ++counts[static_cast<size_t>(position)];
  for (size_t i = 0; i < totals.size(); ++i) totals[i] = mean(totals[i], counts[i / length]);
}

std::vector<Integer> to_integers(const Tensor& tensor) {
  std::vector<Integer> result;
  for (const int64_t value : to_ints(tensor)) {
    result.push_back(tensor.dtype() == DType::uint64 ? Integer{static_cast<uint64_t>(value)}
                                                     : Integer{value});
  }
  return result;
}

void reduce(const Tensor& data, const Tensor& updates, const Places& places, Reduction reduction,
            Tensor& output) {
  if (!is_float(data.dtype()) && !is_complex(data.dtype())) {
    std::vector<Integer> totals = to_integers(data);
    reduce_reals(totals, to_integers(updates), places, reduction);
    const Ints wrapped(totals.begin(), totals.end());
    return convert(DType::int64, wrapped.data(), output.dtype(), output.raw(), output.size());
  }
  std::vector<double> totals = to_doubles(real_parts(data));
  const std::vector<double> terms = to_doubles(real_parts(updates));
  if (is_complex(data.dtype())) {
    reduce_into(reinterpret_cast<Complex*>(totals.data()), reinterpret_cast<const Complex*>(terms.data()),
                places, reduction);
  } else {
    reduce_reals(totals, terms, places, reduction);
  }
  Tensor parts = real_parts(output);
  convert(DType::float64, totals.data(), parts.dtype(), parts.raw(), parts.size());
}

void overwrite(const Tensor& data, const Tensor& updates, const Places& places, Tensor& output) {
  copy_elements(data.dtype(), data.raw(), output.raw(), data.size());
  int64_t next = 0;
  for (const int64_t position : places.positions) {
    copy_elements(data.dtype(), element_at(updates, next), element_at(output, position * places.length),
                  places.length);
    next += places.length;
  }
}

void scatter(KernelContext& ctx, const Places& places) {
  const Reduction reduction = reduction_of(ctx.attrs());
  if (reduction == Reduction::none || ctx.input(2).size() == 0) {
    overwrite(ctx.input(0), ctx.input(2), places, ctx.output(0));
  } else {
    reduce(ctx.input(0), ctx.input(2), places, reduction, ctx.output(0));
  }
}

void run_scatter_elements(KernelContext& ctx) {
  scatter(ctx, element_places(ctx.input(0).shape(), ctx.input(1), ctx.attrs().get_int("axis", 0)));
}

void run_scatter_nd(KernelContext& ctx) {
  scatter(ctx, tuple_places(ctx.input(0).shape(), ctx.input(1), 0));
}

Ids upgrade_scatter(Builder& builder, const Node& node) {
  return {builder.op("ScatterElements", node.inputs, node.attrs)};
}

bool is_circular(const Attributes& attrs) {
  return choice_of(attrs, "mode", {"linear", "circular"}) == 1;
}

void infer_tensor_scatter(InferContext& ctx) {
  is_circular(ctx.attrs());
  ctx.require_same_dtype({0, 1});
  require_integers(ctx, {2});
  const Dims& cache = ctx.shape(0);
  ctx.set_shape(0, cache);
  const size_t time = normalise_axis(ctx.attrs().get_int("axis", -2), cache.size());
  require(time > 0, "the sequence axis must not be the batch axis");
  const Dims& update = ctx.shape(1, cache.size());
  for (size_t axis = 0; axis < cache.size(); ++axis) {
    const bool misfits =
        axis == time ? (update[axis] - cache[axis] - 1).is_non_negative() : differ(update[axis], cache[axis]);
    require(!misfits, "the update {} does not fit the cache {} on axis {}", update, cache, axis);
  }
  if (ctx.has_input(2)) unify(ctx.shape(2, 1)[0], cache[0], "the number of write indices and the batch size");
}

void run_tensor_scatter(KernelContext& ctx) {
  const Tensor& cache = ctx.input(0);
  const Tensor& update = ctx.input(1);
  const size_t time = normalise_axis(ctx.attrs().get_int("axis", -2), cache.rank());
  const AroundAxis whole(cache.shape(), time);
  const int64_t count = update.shape()[time];
  const bool circular = is_circular(ctx.attrs());
  const Ints starts = ctx.has_input(2) ? to_ints(ctx.input(2)) : Ints(static_cast<size_t>(cache.dim(0)));
  Places places{.length = whole.inner};
  for (int64_t block = 0; block < whole.outer && update.size() > 0; ++block) {
    const int64_t start = starts[static_cast<size_t>(block / (whole.outer / cache.dim(0)))];
    require(circular || (start >= 0 && start <= whole.length - count),
            "writing {} entries at {} overruns a cache of {}", count, start, whole.length);
    const int64_t first = start % whole.length + whole.length;
    for (int64_t i = 0; i < count; ++i)
      places.positions.push_back(block * whole.length + (first + i) % whole.length);
  }
  overwrite(cache, update, places, ctx.output(0));
}

}  // namespace

OpList scatter_operators() {
  return {
      {.name = "Scatter", .since = 9, .inputs = {3}, .attributes = "axis", .expand = upgrade_scatter},
      {.name = "ScatterElements",
       .since = 11,
       .inputs = {3},
       .attributes = "axis reduction>=16",
       .infer = infer_scatter_elements,
       .run = run_scatter_elements,
       .traits = trait::copies_elements},
      {.name = "ScatterND",
       .since = 11,
       .inputs = {3},
       .attributes = "reduction>=16",
       .infer = infer_scatter_nd,
       .run = run_scatter_nd,
       .traits = trait::copies_elements},
      {.name = "TensorScatter",
       .since = 24,
       .inputs = {2, 3},
       .attributes = "axis mode",
       .infer = infer_tensor_scatter,
       .run = run_tensor_scatter,
       .traits = trait::copies_elements},
  };
}

}  // namespace planish
