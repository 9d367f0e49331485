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

uint64_t combine(Reduction reduction, uint64_t a, uint64_t b) {
  if (reduction == Reduction::max) return std::max(a, b);
  if (reduction == Reduction::min) return std::min(a, b);
  return reduction == Reduction::mul ? a * b : a + b;
}

Complex combine(Reduction reduction, Complex a, Complex b) {
  if (reduction == Reduction::add) return {a.real + b.real, a.imaginary + b.imaginary};
  return {a.real * b.real - a.imaginary * b.imaginary, a.real * b.imaginary + a.imaginary * b.real};
}

template <class T>
void reduce_into(T* totals, const T* updates, const Places& places, Reduction reduction) {
  for (const int64_t position : places.positions) {
    count_work(places.length);
    T* const run = totals + position * places.length;
    for (int64_t i = 0; i < places.length; ++i) run[i] = combine(reduction, run[i], *updates++);
  }
}

/// For each run of elements, how many values its mean is of.
Ints mean_counts(const Tensor& data, const Places& places) {
  Ints counts(data.size() / places.length, 1);
  for (const int64_t position : places.positions) ++counts[position];
  return counts;
}

/// Rounds down. Quotients and remainders are summed apart, so that no sum overflows.
void average_into(std::vector<uint64_t>& totals, const uint64_t* updates, const Places& places,
                  const Ints& counts) {
  std::vector<uint64_t> remainders(totals.size());
  const auto add = [&](size_t i, uint64_t value) {
    const auto count = static_cast<uint64_t>(counts[i / places.length]);
    remainders[i] += value % count;
    totals[i] += value / count + remainders[i] / count;
    remainders[i] %= count;
  };
  for (size_t i = 0; i < totals.size(); ++i) add(i, std::exchange(totals[i], 0));
  for (const int64_t position : places.positions) {
    count_work(places.length);
    for (int64_t i = 0; i < places.length; ++i) add(position * places.length + i, *updates++);
  }
}

void reduce_integers(const Tensor& data, const Tensor& updates, const Places& places, Reduction reduction,
                     Tensor& output) {
  // Flipping the sign bit adds 2^63, which keeps the order and the mean of signed values. Sums and products
  // wrap.
  const uint64_t flip = reduction > Reduction::mul && data.dtype() != DType::uint64 ? uint64_t{1} << 63 : 0;
  const auto flipped = [=](const auto& values) {
    std::vector<uint64_t> result(values.begin(), values.end());
    for (uint64_t& value : result) value ^= flip;
    return result;
  };
  std::vector<uint64_t> totals = flipped(to_ints(data));
  const std::vector<uint64_t> terms = flipped(to_ints(updates));
  reduction == Reduction::mean ? average_into(totals, terms.data(), places, mean_counts(data, places))
                               : reduce_into(totals.data(), terms.data(), places, reduction);
  convert(DType::int64, flipped(totals).data(), output.dtype(), output.raw(), output.size());
}

void reduce(const Tensor& data, const Tensor& updates, const Places& places, Reduction reduction,
            Tensor& output) {
  if (!is_float(data.dtype()) && !is_complex(data.dtype()))
    return reduce_integers(data, updates, places, reduction, output);
  std::vector<double> totals = to_doubles(real_parts(data));
  const std::vector<double> terms = to_doubles(real_parts(updates));
  if (is_complex(data.dtype())) {
    reduce_into(reinterpret_cast<Complex*>(totals.data()), reinterpret_cast<const Complex*>(terms.data()),
                places, reduction);
  } else {
    reduce_into(totals.data(), terms.data(), places, reduction);
  }
  if (reduction == Reduction::mean) {
    const Ints counts = mean_counts(data, places);
    for (size_t i = 0; i < totals.size(); ++i) totals[i] /= static_cast<double>(counts[i / places.length]);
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
