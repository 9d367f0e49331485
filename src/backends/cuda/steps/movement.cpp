// Operators that only move data, in any element type.
#include <algorithm>
#include <numeric>

#include "backends/cuda/steps/recipe.hpp"
#include "ops/movement/common.hpp"
#include "ops/movement/geometry.hpp"

namespace planish::cuda {
namespace {

constexpr int32_t kWidestUnit = 16;

/// Pairs neighbouring units of the first `count` tensors, if every pair would be whole and aligned.
bool pair_units(Grid& grid, int32_t& unit, int count) {
  const int last = grid.rank - 1;
  bool can_pair = unit < kWidestUnit && grid.sizes[last] % 2 == 0;
  for (int i = 0; i < count; ++i) {
    can_pair =
        can_pair && grid.strides[i][last] == 1 &&
        std::all_of(grid.strides[i], grid.strides[i] + last, [](int32_t stride) { return stride % 2 == 0; });
  }
  if (!can_pair) return false;
  for (int i = 0; i < count; ++i) {
    for (int axis = 0; axis < last; ++axis) grid.strides[i][axis] /= 2;
  }
  grid.sizes[last] /= 2;
  grid.count /= 2;
  unit *= 2;
  return true;
}

/// A copy that writes along one axis and reads along another, if both are long enough to fill half a tile.
std::optional<Transposition> as_transposition(const Copy& copy) {
  constexpr uint32_t kShortestSide = 16;
  const Grid& grid = copy.grid;
  const int written = grid.rank - 1;
  const auto read = std::find(grid.strides[0], grid.strides[0] + written, 1) - grid.strides[0];
  if (read == written || grid.strides[1][written] != 1 || std::abs(grid.strides[0][written]) <= 1 ||
      std::min(grid.sizes[read], grid.sizes[written]) < kShortestSide || copy.unit == kWidestUnit)
    return std::nullopt;
  Transposition tiled{copy, static_cast<int32_t>(grid.sizes[written]), static_cast<int32_t>(grid.sizes[read]),
                      grid.strides[0][written], grid.strides[1][read]};
  Grid& matrices = tiled.matrices.grid;
  matrices.count /= grid.sizes[read] * grid.sizes[written];
  matrices.sizes[read] = matrices.sizes[written] = 1;
  return tiled;
}

DType dtype_of(const BindRequest& request) {
  return request.inputs[0]->dtype;
}

/// Fills the output, seen as `shape`, from input 0.
Recipes read_through(const BindRequest& request, const Shape& shape, const Ints& strides,
                     int64_t offset = 0) {
  return {{"copy",
           {{copy_of(dtype_of(request), shape, strides, strides_of(shape), offset), {Operand::input(0)}}}}};
}

Recipes describe_transpose(const BindRequest& request) {
  const Ints stored = strides_of(request.input_shape(0));
  Ints strides;
  for (const size_t axis : transpose_axes(request.node.attrs, stored.size())) strides.push_back(stored[axis]);
  return read_through(request, request.output_shape(), strides);
}

Recipes describe_expand(const BindRequest& request) {
  return read_through(request, request.output_shape(),
                      broadcast_strides(request.input_shape(0), request.output_shape()));
}

Recipes describe_tile(const BindRequest& request) {
  const Shape from = request.input_shape(0), to = request.output_shape();
  const Ints stored = strides_of(from);
  Ints shape, strides;
  for (size_t axis = 0; axis < from.size(); ++axis) {
    shape.insert(shape.end(), {to[axis] / from[axis], from[axis]});
    strides.insert(strides.end(), {0, stored[axis]});
  }
  return read_through(request, shape, strides);
}

Recipes describe_slice(const BindRequest& request) {
  const SourceBox box = slice_box(request.facts());
  return read_through(request, request.output_shape(), box.strides, box.offset);
}

void infer_copy(InferContext& ctx) {
  ctx.set_shape(0, ops::kCopy.params(ctx.node()).shape_from(ctx.shape(0)));
}

Recipes describe_copy(const BindRequest& request) {
  const StridedLayout layout(request, ops::kCopy.params(request.node));
  return read_through(request, layout.shape, layout.strides, layout.start);
}

Recipes describe_split(const BindRequest& request) {
  const auto [axis, lengths] = split_parts(request.facts());
  Shape part = request.input_shape(0);
  const Ints whole = strides_of(part);
  Recipe recipe{"copy"};
  int64_t start = 0;
  for (size_t i = 0; i < lengths.size(); ++i) {
    part[axis] = lengths[i].value();
    if (request.node.outputs[i] != kNoValue && element_count(part) > 0) {
      recipe.launches.push_back({copy_of(dtype_of(request), part, whole, strides_of(part), start),
                                 {Operand::input(0)},
                                 Operand::output(i)});
    }
    start += part[axis] * whole[axis];
  }
  return {recipe};
}

Recipes concatenate_at_once(const BindRequest& request, size_t axis) {
  Concatenation joined{.rows = static_cast<uint32_t>(product(request.output_shape(), 0, axis)),
                       .input_count = static_cast<int32_t>(request.inputs.size()),
                       .unit = kWidestUnit};
  Ints row_bytes;
  for (size_t i = 0; i < request.inputs.size(); ++i) {
    row_bytes.push_back(
        static_cast<int64_t>(dense_bytes(dtype_of(request), request.input_shape(i)) / joined.rows));
    joined.unit = static_cast<int32_t>(std::gcd(row_bytes.back(), joined.unit));
  }
  for (size_t i = 0; i < row_bytes.size(); ++i)
    joined.starts[i + 1] = joined.starts[i] + static_cast<uint32_t>(row_bytes[i] / joined.unit);
  return {{"copy", {{joined, inputs_of(request)}}}};
}

Recipes describe_concat(const BindRequest& request) {
  const Ints whole = strides_of(request.output_shape());
  const size_t axis = normalise_axis(request.node.attrs.get_int("axis"), whole.size());
  if (request.inputs.size() <= kMaxInputs) return concatenate_at_once(request, axis);
  Recipe recipe{"copy"};
  int64_t start = 0;
  for (size_t i = 0; i < request.inputs.size(); ++i) {
    const Shape part = request.input_shape(i);
    if (element_count(part) == 0) continue;
    recipe.launches.push_back(
        {copy_of(dtype_of(request), part, strides_of(part), whole, 0, start), {Operand::input(i)}});
    start += part[axis] * whole[axis];
  }
  return {recipe};
}

bool only_adds_a_constant(const InferContext& ctx) {
  const auto crops = [](const Dim& amount) { return amount.is_constant() && amount.value() < 0; };
  return pad_mode(ctx.attrs()) == PadMode::constant &&
         std::ranges::none_of(pad_axes(ctx),
                              [&](const PadAxis& pad) { return crops(pad.before) || crops(pad.after); });
}

Recipes describe_pad(const BindRequest& request) {
  const Shape inner = request.input_shape(0), outer = request.output_shape();
  const int64_t value_count = request.has_input(2) ? element_count(request.input_shape(2)) : 0;
  if (element_count(inner) == 0 || value_count > 1) return {};
  const Ints strides = strides_of(outer);
  Ints corner;
  for (const PadAxis& pad : pad_axes(request.facts())) corner.push_back(pad.before.value());
  const DType dtype = dtype_of(request);
  Recipe recipe{"pad"};
  const Operand value = value_count == 1 ? Operand::input(2) : recipe.add_table(Tensor::zeros(dtype, {}));
  recipe.launches = {{copy_of(dtype, outer, Ints(outer.size()), strides), {value}},
                     {copy_of(dtype, inner, strides_of(inner), strides, 0, offset_of(corner, strides)),
                      {Operand::input(0)}}};
  return {recipe};
}

/// Each tuple of indices moves along `tuple_size` axes of the data, from `first_axis` on.
Recipes gather_by(const BindRequest& request, const Grid& grid, size_t first_axis, size_t tuple_size) {
  const DType index_type = request.inputs[1]->dtype;
  if (tuple_size > kMaxAxes || (index_type != DType::int64 && index_type != DType::int32)) return {};
  const Shape shape = request.input_shape(0);
  const Ints strides = strides_of(shape);
  Gather gather{.grid = grid,
                .tuple_size = static_cast<int32_t>(tuple_size),
                .index_type = index_type,
                .unit = static_cast<int32_t>(element_size(dtype_of(request)))};
  for (size_t i = 0; i < tuple_size; ++i) {
    gather.lengths[i] = static_cast<int32_t>(shape[first_axis + i]);
    gather.strides[i] = static_cast<int32_t>(strides[first_axis + i]);
  }
  const auto is_even = [](int32_t stride) { return stride % 2 == 0; };
  while (grid.strides[1][grid.rank - 1] == 0 && std::ranges::all_of(gather.strides, is_even) &&
         pair_units(gather.grid, gather.unit, 1)) {
    for (int32_t& stride : gather.strides) stride /= 2;
  }
  return {{"gather", {{gather, inputs_of(request)}}}};
}

size_t gathered_axis(const BindRequest& request) {
  return normalise_axis(request.node.attrs.get_int("axis", 0), request.input_shape(0).size());
}

Recipes describe_gather(const BindRequest& request) {
  const size_t axis = gathered_axis(request);
  const AroundAxis data(request.input_shape(0), axis);
  const Shape shape{data.outer, element_count(request.input_shape(1)), data.inner};
  return gather_by(request, grid_of(shape, {{data.length * data.inner, 0, 1}, {0, 1, 0}}), axis, 1);
}

Recipes describe_gather_elements(const BindRequest& request) {
  const size_t axis = gathered_axis(request);
  const Shape data = request.input_shape(0), shape = request.output_shape();
  for (size_t other = 0; other < shape.size(); ++other) {
    if (other != axis && shape[other] > data[other]) return {};
  }
  Ints strides = strides_of(data);
  strides[axis] = 0;
  return gather_by(request, grid_of(shape, {strides, strides_of(shape)}), axis, 1);
}

Recipes describe_gather_tuples(const BindRequest& request) {
  const Shape data = request.input_shape(0), indices = request.input_shape(1);
  const auto batch_rank = static_cast<size_t>(request.node.attrs.get_int("batch_dims", 0));
  const int64_t tuple_size = indices.back();
  if (!std::equal(data.begin(), data.begin() + batch_rank, indices.begin())) return {};
  const int64_t tuples = product(indices, batch_rank, indices.size() - 1);
  const Shape shape{product(data, 0, batch_rank), tuples,
                    product(data, batch_rank + tuple_size, data.size())};
  return gather_by(
      request,
      grid_of(shape, {{product(data, batch_rank, data.size()), 0, 1}, {tuples * tuple_size, tuple_size, 0}}),
      batch_rank, tuple_size);
}

}  // namespace

Work copy_of(DType dtype, IntSpan shape, const Ints& from_strides, const Ints& to_strides, int64_t from,
             int64_t to) {
  Copy copy{grid_of(shape, {from_strides, to_strides}), static_cast<int32_t>(from), static_cast<int32_t>(to),
            static_cast<int32_t>(element_size(dtype))};
  while (copy.from % 2 == 0 && copy.to % 2 == 0 && pair_units(copy.grid, copy.unit, 2)) {
    copy.from /= 2;
    copy.to /= 2;
  }
  if (const std::optional<Transposition> tiled = as_transposition(copy)) return *tiled;
  return copy;
}

StepKinds movement_steps() {
  return {
      {"Transpose", describe_transpose, true},   {ops::kCopy, describe_copy, true, infer_copy},
      {"Expand", describe_expand, true},         {"Tile", describe_tile, true},
      {"Slice", describe_slice, true},           {"Split", describe_split, true},
      {"Concat", describe_concat, true},         {"Pad", describe_pad, true, nullptr, only_adds_a_constant},
      {"Gather", describe_gather, true},         {"GatherElements", describe_gather_elements, true},
      {"GatherND", describe_gather_tuples, true}};
}

}  // namespace planish::cuda
