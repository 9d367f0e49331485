// Operators that pick elements by their values.
#include <algorithm>
#include <bit>
#include <cmath>

#include "base/cancellation.hpp"
#include "base/convert.hpp"
#include "base/dtype.hpp"
#include "ops/movement/common.hpp"
#include "ops/support/axis_maps.hpp"
#include "ops/support/spelling.hpp"

namespace planish {
namespace {

using Keys = std::vector<uint64_t>;

constexpr uint64_t kTopBit = uint64_t{1} << 63;

uint64_t real_key(double value) {
  if (std::isnan(value)) return UINT64_MAX;
  const auto bits = std::bit_cast<uint64_t>(value);
  return value < 0 ? ~bits : bits | kTopBit;
}

/// Numbers in the same order as the elements, so that one sort serves every type. NaN comes last, the two
/// zeros are equal, and a complex element has two keys.
Keys sort_keys(const Tensor& tensor) {
  const Tensor parts = real_parts(tensor);
  Keys keys(static_cast<size_t>(parts.size()));
  if (parts.dtype() == DType::string) {
    const auto strings = parts.values<std::string>();
    std::vector<std::string_view> sorted(strings.begin(), strings.end());
    std::ranges::sort(sorted);
    std::ranges::transform(strings, keys.begin(), [&](std::string_view string) {
      return std::ranges::lower_bound(sorted, string) - sorted.begin();
    });
  } else if (is_float(parts.dtype())) {
    std::ranges::transform(to_doubles(parts), keys.begin(), real_key);
  } else {
    const uint64_t sign = is_signed_integer(parts.dtype()) ? kTopBit : 0;
    std::ranges::transform(to_ints(parts), keys.begin(),
                           [=](int64_t value) { return static_cast<uint64_t>(value) ^ sign; });
  }
  return keys;
}

/// Where the elements are that are not zero, false or empty, in row-major order.
Ints true_positions(const Tensor& tensor) {
  Ints positions;
  if (tensor.dtype() == DType::string) {
    for (int64_t i = 0; i < tensor.size(); ++i) {
      if (!tensor.data<std::string>()[i].empty()) positions.push_back(i);
    }
    return positions;
  }
  const Tensor truths = converted(real_parts(tensor), DType::boolean);
  const auto* const flags = static_cast<const uint8_t*>(truths.raw());
  const bool is_paired = truths.size() != tensor.size();
  for (int64_t i = 0; i < tensor.size(); ++i) {
    if ((is_paired ? flags[2 * i] | flags[2 * i + 1] : flags[i]) != 0) positions.push_back(i);
  }
  return positions;
}

/// For Compress and Unique, which flatten their input unless they are given an axis.
void infer_selection(InferContext& ctx, const Dim& count) {
  if (!ctx.attrs().has("axis")) return ctx.set_shape(0, {count});
  Dims shape = ctx.shape(0);
  shape[normalise_axis(ctx.attrs().get_int("axis"), shape.size())] = count;
  ctx.set_shape(0, std::move(shape));
}

class Selection {
 public:
  explicit Selection(const KernelContext& ctx)
      : source_(ctx.attrs().has("axis") ? ctx.input(0) : ctx.input(0).reshaped({ctx.input(0).size()})),
        axis_(normalise_axis(ctx.attrs().get_int("axis", 0), source_.rank())) {}

  AroundAxis layout() const { return {source_.shape(), axis_}; }

  void write_output(KernelContext& ctx, const Ints& positions) const {
    Shape shape = source_.shape();
    shape[axis_] = std::ssize(positions);
    take_slices(source_, layout(), positions, ctx.allocate(0, std::move(shape)));
  }

 private:
  Tensor source_;
  size_t axis_;
};

void infer_compress(InferContext& ctx) {
  const Fact& condition = ctx.fact(1);
  require(condition.dtype == DType::boolean || condition.dtype == DType::undefined,
          "the condition must be bool, but is {}", condition.dtype);
  infer_selection(ctx, {});
  ctx.shape(1, 1);
}

void run_compress(KernelContext& ctx) {
  const Selection selection(ctx);
  const Ints positions = true_positions(ctx.input(1));
  if (!positions.empty()) checked_index(positions.back(), selection.layout().length);
  selection.write_output(ctx, positions);
}

void infer_non_zero(InferContext& ctx) {
  ctx.output(0) = Fact::tensor(DType::int64, Dims(2));
  ctx.set_shape(0, {std::ssize(ctx.shape(0)), Dim()});
}

void run_non_zero(KernelContext& ctx) {
  const Shape& shape = ctx.input(0).shape();
  Ints positions = true_positions(ctx.input(0));
  auto* const rows = ctx.allocate(0, {std::ssize(shape), std::ssize(positions)}).data<int64_t>();
  for (size_t axis = shape.size(); axis-- > 0;) {
    int64_t* next = rows + axis * positions.size();
    for (int64_t& position : positions) {
      *next++ = position % shape[axis];
      position /= shape[axis];
    }
  }
}

void infer_unique(InferContext& ctx) {
  for (size_t i = 1; i < 4; ++i) ctx.output(i) = Fact::tensor(DType::int64, Dims(1));
  infer_selection(ctx, {});
  const Dims& shape = ctx.shape(0);
  const bool has_axis = ctx.attrs().has("axis");
  ctx.set_shape(
      2, {has_axis ? shape[normalise_axis(ctx.attrs().get_int("axis"), shape.size())] : product(shape)});
}

/// For each slice along the axis, the first that equals it; and those first ones in ascending order.
std::pair<Ints, Ints> find_equal_slices(const Tensor& tensor, const AroundAxis& slices) {
  const Keys keys = sort_keys(tensor);
  const int64_t width = keys.empty() ? 0 : slices.inner * (std::ssize(keys) / tensor.size());
  const auto compare = [&](int64_t a, int64_t b) {
    count_work(1);
    for (auto block = keys.begin(); block != keys.end(); block += slices.length * width) {
      const auto [ours, theirs] =
          std::mismatch(block + a * width, block + (a + 1) * width, block + b * width);
      if (ours != block + (a + 1) * width) return *ours <=> *theirs;
    }
    return std::strong_ordering::equal;
  };
  Ints order = axis_range(0, static_cast<size_t>(slices.length));
  std::ranges::stable_sort(order, [&](int64_t a, int64_t b) { return compare(a, b) < 0; });
  Ints first_equal(order.size());
  Ints firsts;
  for (const int64_t slice : order) {
    if (firsts.empty() || compare(firsts.back(), slice) != 0) firsts.push_back(slice);
    first_equal[static_cast<size_t>(slice)] = firsts.back();
  }
  return {std::move(first_equal), std::move(firsts)};
}

void run_unique(KernelContext& ctx) {
  const Selection selection(ctx);
  auto [inverse, firsts] = find_equal_slices(ctx.input(0), selection.layout());
  if (!ctx.attrs().get_bool("sorted", true)) std::ranges::sort(firsts);
  std::vector<size_t> places(inverse.size());
  for (size_t place = 0; place < firsts.size(); ++place) places[static_cast<size_t>(firsts[place])] = place;
  Ints counts(firsts.size());
  for (int64_t& entry : inverse) {
    const size_t place = places[static_cast<size_t>(entry)];
    ++counts[place];
    entry = static_cast<int64_t>(place);
  }
  selection.write_output(ctx, firsts);
  ctx.set_output(1, tensor_of(firsts));
  ctx.set_output(2, tensor_of(inverse));
  ctx.set_output(3, tensor_of(counts));
}

void infer_top_k(InferContext& ctx) {
  require_integers(ctx, {1});
  const DType dtype = ctx.dtype(0);
  require(is_float(dtype) || is_integer(dtype) || dtype == DType::undefined, "does not take {} tensors",
          dtype);
  ctx.set_dtype(1, DType::int64);
  Dims shape = ctx.shape(0);
  Dim& length = shape[normalise_axis(ctx.attrs().get_int("axis", -1), shape.size())];
  const Dim k = only_element(ctx, 1);
  require(!(k - length - 1).is_non_negative(), "cannot take {} of {} elements", k, length);
  length = k;
  ctx.set_shape(0, shape);
  ctx.set_shape(1, shape);
}

// Always sorted, which also meets `sorted=0`. Of equal elements the earlier comes first.
void run_top_k(KernelContext& ctx) {
  const Tensor& input = ctx.input(0);
  Tensor& values = ctx.output(0);
  auto* const indices = ctx.output(1).data<int64_t>();
  if (values.size() == 0) return;
  const size_t axis = normalise_axis(ctx.attrs().get_int("axis", -1), input.rank());
  const AroundAxis lines(input.shape(), axis);
  const int64_t k = values.shape()[axis];
  const uint64_t flip = ctx.attrs().get_bool("largest", true) ? UINT64_MAX : 0;
  const Keys keys = sort_keys(input);
  std::vector<std::pair<uint64_t, int64_t>> line(static_cast<size_t>(lines.length));
  const auto precedes = [](const auto& a, const auto& b) {
    count_work(1);
    return a < b;
  };
  for (int64_t block = 0; block < lines.outer; ++block) {
    for (int64_t lane = 0; lane < lines.inner; ++lane) {
      const auto source = [&](int64_t i) { return (block * lines.length + i) * lines.inner + lane; };
      for (int64_t i = 0; i < lines.length; ++i)
        line[static_cast<size_t>(i)] = {keys[static_cast<size_t>(source(i))] ^ flip, i};
      std::nth_element(line.begin(), line.begin() + k, line.end(), precedes);
      std::sort(line.begin(), line.begin() + k, precedes);
      for (int64_t i = 0; i < k; ++i) {
        const int64_t target = (block * k + i) * lines.inner + lane;
        indices[target] = line[static_cast<size_t>(i)].second;
        copy_elements(input.dtype(), element_at(input, source(indices[target])), element_at(values, target),
                      1);
      }
    }
  }
}

Ids upgrade_top_k(Builder& builder, const Node& node) {
  return builder.op("TopK", {node.input(0), builder.add_ints({node.attrs.get_int("k")})},
                    {{"axis", node.attrs.get_int("axis", -1)}}, 2);
}

}  // namespace

OpList selection_operators() {
  return {
      {.name = "Compress",
       .since = 9,
       .inputs = {2},
       .attributes = "axis",
       .infer = infer_compress,
       .run = run_compress,
       .traits = trait::copies_elements},
      {.name = "NonZero", .since = 9, .infer = infer_non_zero, .run = run_non_zero},
      {.name = "Unique",
       .since = 11,
       .outputs = {1, 4},
       .attributes = "axis sorted",
       .infer = infer_unique,
       .run = run_unique,
       .traits = trait::depends_on_type},
      {.name = "TopK", .outputs = {2}, .attributes = "axis k->1", .expand = upgrade_top_k},
      {.name = "TopK",
       .since = 10,
       .inputs = {2},
       .outputs = {2},
       .attributes = "axis largest>=11 sorted>=11",
       .infer = infer_top_k,
       .run = run_top_k,
       .traits = trait::copies_elements,
       .map_axis = keeps_other_axes<-1>},
  };
}

}  // namespace planish
