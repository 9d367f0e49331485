// Operators that reorder, join, divide or repeat whole axes.
#include <algorithm>

#include "ops/movement/common.hpp"
#include "ops/movement/geometry.hpp"
#include "ops/support/axis_maps.hpp"
#include "ops/support/spelling.hpp"

namespace planish {
namespace {

void infer_transpose(InferContext& ctx) {
  if (const Ints& axes = ctx.attrs().get_ints("perm"); !axes.empty()) ctx.set_shape(0, Dims(axes.size()));
  Dims shape;
  for (const size_t axis : transpose_axes(ctx.attrs(), ctx.rank(0))) shape.push_back(ctx.shape(0)[axis]);
  ctx.set_shape(0, std::move(shape));
}

void run_transpose(KernelContext& ctx) {
  const Tensor& input = ctx.input(0);
  const Ints dense = strides_of(input.shape());
  Ints strides;
  for (const size_t axis : transpose_axes(ctx.attrs(), input.rank())) strides.push_back(dense[axis]);
  read_box(input, 0, strides, ctx.output(0));
}

void infer_concat(InferContext& ctx) {
  const int64_t given_axis = ctx.attrs().get_int("axis");
  std::optional<Dims> joined;
  Dim length = 0;
  for (size_t i = 0; i < ctx.input_count(); ++i) {
    ctx.require_same_dtype({0, i});
    if (ctx.dtype(i) != DType::undefined) ctx.set_dtype(0, ctx.dtype(i));
    if (!ctx.fact(i).shape) {
      length = {};
      continue;
    }
    if (!joined) joined = ctx.shape(i);
    const Dims& part = ctx.shape(i, joined->size());
    const size_t axis = normalise_axis(given_axis, part.size());
    for (size_t other = 0; other < part.size(); ++other) {
      if (other == axis) continue;
      require(!differ((*joined)[other], part[other]),
              "input {} has the shape {}, which does not join {} on axis {}", i, part, *joined, axis);
      (*joined)[other] = unify((*joined)[other], part[other], "sizes");
    }
    length = length + part[axis];
  }
  if (!joined) return;
  (*joined)[normalise_axis(given_axis, joined->size())] = length;
  ctx.set_shape(0, std::move(*joined));
}

void run_concat(KernelContext& ctx) {
  Tensor& output = ctx.output(0);
  const size_t axis = normalise_axis(ctx.attrs().get_int("axis"), output.rank());
  int64_t start = 0;
  for (const Value& part : ctx.values()) {
    write_part(part.tensor(), axis, start, output);
    start += part.tensor().shape()[axis];
  }
}

Ids upgrade_concat(Builder& builder, const Node& node) {
  return {builder.op("Concat", node.inputs, {{"axis", node.attrs.get_int("axis", 1)}})};
}

void infer_split(InferContext& ctx) {
  require_integers(ctx, {1});
  Dims shape = ctx.shape(0);
  const SplitParts parts = split_parts(ctx);
  for (size_t i = 0; i < parts.lengths.size(); ++i) {
    shape[parts.axis] = parts.lengths[i];
    ctx.set_shape(i, shape);
  }
}

void run_split(KernelContext& ctx) {
  const Tensor& input = ctx.input(0);
  const size_t axis = normalise_axis(ctx.attrs().get_int("axis", 0), input.rank());
  int64_t start = 0;
  for (size_t i = 0; i < ctx.output_count(); ++i) {
    if (ctx.has_output(i)) read_part(input, axis, start, ctx.output(i));
    start += ctx.output_fact(i).shape.value()[axis].value();
  }
}

Ids upgrade_split(Builder& builder, const Node& node) {
  ValueId lengths = node.attrs.get_ints("split").empty() ? kNoValue : ints_input(builder, node, "split");
  // The first form could also take them as an input, of the data's own type.
  if (node.input(1) != kNoValue) lengths = builder.op("Cast", {node.input(1)}, {{"to", DType::int64}});
  return builder.op("Split", {node.input(0), lengths}, {{"axis", node.attrs.get_int("axis", 0)}},
                    node.outputs.size());
}

void infer_expand(InferContext& ctx) {
  require_integers(ctx, {1});
  ctx.set_shape(0, broadcast(ctx.shape(0), ctx.elements(1)));
}

void run_expand(KernelContext& ctx) {
  Tensor& output = ctx.output(0);
  // The rule can tell the shape without the target where no axis of the input is 1.
  broadcast(to_dims(output.shape()), to_dims(to_ints(ctx.input(1))));
  read_box(ctx.input(0), 0, broadcast_strides(ctx.input(0).shape(), output.shape()), output);
}

void infer_tile(InferContext& ctx) {
  require_integers(ctx, {1});
  if (ctx.fact(0).shape) ctx.set_shape(0, Dims(ctx.rank(0)));
  const Dims repeats = ctx.elements(1);
  ctx.set_shape(0, Dims(repeats.size()));
  Dims shape = ctx.shape(0, repeats.size());
  for (size_t axis = 0; axis < shape.size(); ++axis) shape[axis] = shape[axis] * repeats[axis];
  ctx.set_shape(0, std::move(shape));
}

// Each axis of the output is read as two: the repeat, which stands still in the input, and the input's own.
void run_tile(KernelContext& ctx) {
  const Tensor& input = ctx.input(0);
  Tensor& output = ctx.output(0);
  if (output.size() == 0) return;
  const Ints dense = strides_of(input.shape());
  Shape shape;
  Ints strides;
  for (size_t axis = 0; axis < input.rank(); ++axis) {
    shape.insert(shape.end(), {output.shape()[axis] / input.shape()[axis], input.shape()[axis]});
    strides.insert(strides.end(), {0, dense[axis]});
  }
  strided_copy(input.dtype(), shape, input.raw(), strides, output.raw(), strides_of(shape));
}

std::optional<size_t> map_transpose_axis(const InferContext& ctx, size_t /*input*/, size_t axis) {
  const std::vector<size_t> order = transpose_axes(ctx.attrs(), ctx.rank(0));
  return std::ranges::find(order, axis) - order.begin();
}

std::optional<size_t> map_concat_axis(const InferContext& /*ctx*/, size_t /*input*/, size_t axis) {
  return axis;
}

std::optional<size_t> map_expand_axis(const InferContext& ctx, size_t input, size_t axis) {
  return keeps_all_axes(ctx, input, axis + std::max(ctx.rank(0), ctx.elements(1).size()) - ctx.rank(0));
}

}  // namespace

std::vector<size_t> transpose_axes(const Attributes& attrs, size_t rank) {
  Ints axes = attrs.get_ints("perm");
  if (axes.empty()) {
    axes = axis_range(0, rank);
    std::ranges::reverse(axes);
  }
  require(axes.size() == rank, "the permutation {} does not fit rank {}", axes, rank);
  return distinct_axes(axes, rank);
}

SplitParts split_parts(const InferContext& ctx) {
  const size_t axis = normalise_axis(ctx.attrs().get_int("axis", 0), ctx.rank(0));
  const Dim& whole = ctx.shape(0)[axis];
  const size_t count = ctx.node().outputs.size();
  const auto parts = static_cast<int64_t>(count);
  require(ctx.attrs().get_int("num_outputs", parts) == parts, "num_outputs must be the number of outputs, {}",
          count);
  if (!ctx.has_input(1)) {
    Dims lengths(count, ceil_div(whole, parts));
    lengths.back() = whole - lengths.front() * (parts - 1);
    require(!lengths.back().is_constant() || lengths.back().value() >= 0,
            "cannot split {} into {} even parts", whole, count);
    return {axis, std::move(lengths)};
  }
  const Fact& given = ctx.fact(1);
  Dims lengths = given.constant || given.elements ? ctx.elements(1) : Dims(count);
  require(lengths.size() == count, "has {} outputs, but {} lengths", count, lengths.size());
  Dim total = 0;
  for (const Dim& length : lengths) total = total + length;
  require(!differ(total, whole), "the lengths {} do not add up to {}", lengths, whole);
  return {axis, std::move(lengths)};
}

OpList layout_operators() {
  return {
      {.name = "Transpose",
       .attributes = "perm",
       .infer = infer_transpose,
       .run = run_transpose,
       .moved_inputs = 1,
       .traits = trait::keeps_range,
       .map_axis = map_transpose_axis},
      {.name = "Concat", .inputs = {1, kAnyCount}, .attributes = "axis", .expand = upgrade_concat},
      {.name = "Concat",
       .since = 4,
       .inputs = {1, kAnyCount},
       .attributes = "axis",
       .infer = infer_concat,
       .run = run_concat,
       .moved_inputs = kAnyCount,
       .traits = trait::keeps_range,
       .map_axis = map_concat_axis},
      {.name = "Split",
       .inputs = {1, 2},
       .outputs = {1, kAnyCount},
       .attributes = "axis split->1",
       .expand = upgrade_split},
      {.name = "Split",
       .since = 13,
       .inputs = {1, 2},
       .outputs = {1, kAnyCount},
       .attributes = "axis num_outputs>=18",
       .infer = infer_split,
       .run = run_split,
       .moved_inputs = 1,
       .traits = trait::keeps_range,
       .map_axis = keeps_other_axes<0>},
      {.name = "Expand",
       .since = 8,
       .inputs = {2},
       .infer = infer_expand,
       .run = run_expand,
       .moved_inputs = 1,
       .traits = trait::keeps_range,
       .map_axis = map_expand_axis,
       .shape_input = 1},
      {.name = "Tile",
       .since = 6,
       .inputs = {2},
       .infer = infer_tile,
       .run = run_tile,
       .moved_inputs = 1,
       .traits = trait::keeps_range,
       .map_axis = keeps_all_axes,
       .shape_input = 1},
  };
}

}  // namespace planish
