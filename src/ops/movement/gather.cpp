// Operators that read elements at given indices.
#include <algorithm>
#include <utility>

#include "ops/movement/indexing.hpp"
#include "ops/support/axis_maps.hpp"

namespace planish {
namespace {

void infer_gather(InferContext& ctx) {
  require_integers(ctx, {1});
  Dims shape = ctx.shape(0);
  const auto axis = static_cast<ptrdiff_t>(normalise_axis(ctx.attrs().get_int("axis", 0), shape.size()));
  const Dims& indices = ctx.shape(1);
  shape.insert(shape.erase(shape.begin() + axis), indices.begin(), indices.end());
  ctx.set_shape(0, std::move(shape));
}

void run_gather(KernelContext& ctx) {
  const Tensor& data = ctx.input(0);
  const AroundAxis source(data.shape(), normalise_axis(ctx.attrs().get_int("axis", 0), data.rank()));
  Ints positions = to_ints(ctx.input(1));
  for (int64_t& position : positions) position = checked_index(position, source.length);
  take_slices(data, source, positions, ctx.output(0));
}

void take_places(const Tensor& data, const Places& places, Tensor& output) {
  if (output.size() == 0) return;
  const AroundAxis source(std::array{data.size() / places.length, places.length}, 0);
  take_slices(data, source, places.positions, output);
}

void infer_gather_elements(InferContext& ctx) {
  ctx.set_shape(0, ctx.shape(1));
  check_element_indices(ctx);
}

void run_gather_elements(KernelContext& ctx) {
  const Tensor& data = ctx.input(0);
  take_places(data, element_places(data.shape(), ctx.input(1), ctx.attrs().get_int("axis", 0)),
              ctx.output(0));
}

void infer_gather_nd(InferContext& ctx) {
  ctx.set_shape(0, tuple_selection_shape(ctx, ctx.attrs().get_int("batch_dims", 0)));
}

void run_gather_nd(KernelContext& ctx) {
  const Tensor& data = ctx.input(0);
  const auto batch_dims = static_cast<size_t>(ctx.attrs().get_int("batch_dims", 0));
  take_places(data, tuple_places(data.shape(), ctx.input(1), batch_dims), ctx.output(0));
}

std::optional<size_t> map_gather_axis(const InferContext& ctx, size_t input, size_t axis) {
  const size_t indexed = working_axis(ctx, 0);
  if (input == 1) return indexed + axis;
  if (axis == indexed) return std::nullopt;
  return axis < indexed ? axis : axis + ctx.rank(1) - 1;
}

std::optional<size_t> map_gather_elements_axis(const InferContext& ctx, size_t /*input*/, size_t axis) {
  // Data of a fixed size may be longer than the indices.
  const bool is_batch = axis == 0 && working_axis(ctx, 0) != 0 && !ctx.shape(0)[0].is_constant();
  return is_batch ? std::optional(axis) : std::nullopt;
}

}  // namespace

void check_element_indices(const InferContext& ctx) {
  require_integers(ctx, {1});
  const Dims& data = ctx.shape(0);
  const Dims& indices = ctx.shape(1, data.size());
  const size_t indexed = normalise_axis(ctx.attrs().get_int("axis", 0), data.size());
  for (size_t axis = 0; axis < data.size(); ++axis) {
    require(axis == indexed || !(indices[axis] - data[axis] - 1).is_non_negative(),
            "the indices {} are larger than the data {} on axis {}", indices, data, axis);
  }
}

Places element_places(const Shape& data, const Tensor& indices, int64_t axis) {
  const size_t indexed = normalise_axis(axis, data.size());
  Ints strides = strides_of(data);
  const int64_t indexed_stride = std::exchange(strides[indexed], 0);
  Places places{to_ints(indices)};
  Ints row(data.size() - 1);
  for (auto next = places.positions.begin(); next != places.positions.end();
       planish::advance(row, indices.shape())) {
    const int64_t base = offset_of(row, strides);
    for (int64_t i = 0; i < indices.shape().back(); ++i, ++next) {
      *next = base + i * strides.back() + checked_index(*next, data[indexed]) * indexed_stride;
    }
  }
  return places;
}

Dims tuple_selection_shape(const InferContext& ctx, int64_t batch_dims) {
  require_integers(ctx, {1});
  const Dims& data = ctx.shape(0);
  Dims shape = ctx.shape(1);
  require(batch_dims >= 0 && batch_dims < std::min(std::ssize(data), std::ssize(shape)),
          "data {} and indices {} need more than {} axes each", data, shape, batch_dims);
  const int64_t indexed = (shape.back() + batch_dims).value();
  require(indexed <= std::ssize(data), "the indices {} name more axes than the data {} has", shape, data);
  for (size_t axis = 0; axis < static_cast<size_t>(batch_dims); ++axis) {
    shape[axis] = unify(shape[axis], data[axis], "the batch sizes of the indices and the data");
  }
  shape.pop_back();
  shape.insert(shape.end(), data.begin() + indexed, data.end());
  return shape;
}

Places tuple_places(const Shape& data, const Tensor& indices, size_t batch_dims) {
  const size_t end = batch_dims + static_cast<size_t>(indices.shape().back());
  const int64_t batches = product(data, 0, batch_dims);
  const int64_t tuples = product(indices.shape(), batch_dims, indices.rank() - 1);
  const Ints coordinates = to_ints(indices);
  auto next = coordinates.begin();
  Places places{.length = product(data, end, data.size())};
  places.positions.reserve(static_cast<size_t>(batches * tuples));
  for (int64_t i = 0; i < batches * tuples; ++i) {
    int64_t position = i / tuples;
    for (size_t axis = batch_dims; axis < end; ++axis) {
      position = position * data[axis] + checked_index(*next++, data[axis]);
    }
    places.positions.push_back(position);
  }
  return places;
}

OpList gather_operators() {
  return {
      {.name = "Gather",
       .inputs = {2},
       .attributes = "axis",
       .infer = infer_gather,
       .run = run_gather,
       .moved_inputs = 1,
       .traits = trait::keeps_range,
       .map_axis = map_gather_axis},
      {.name = "GatherElements",
       .since = 11,
       .inputs = {2},
       .attributes = "axis",
       .infer = infer_gather_elements,
       .run = run_gather_elements,
       .moved_inputs = 1,
       .map_axis = map_gather_elements_axis},
      {.name = "GatherND",
       .since = 11,
       .inputs = {2},
       .attributes = "batch_dims>=12",
       .infer = infer_gather_nd,
       .run = run_gather_nd,
       .moved_inputs = 1},
  };
}

}  // namespace planish
