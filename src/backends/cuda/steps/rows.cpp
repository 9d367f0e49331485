// Work along one axis: reductions, softmax, norms and resizing.
#include <algorithm>

#include "backends/cuda/steps/recipe.hpp"
#include "base/convert.hpp"
#include "ops/math/reduction.hpp"
#include "ops/movement/resize.hpp"
#include "ops/support/permuted.hpp"
#include "ops/support/spelling.hpp"

namespace planish::cuda {
namespace {

using Kind = Rows::Kind;

/// The axes in [first, last) make a line.
Lines lines_of(const Shape& shape, size_t first, size_t last) {
  return {static_cast<uint32_t>(product(shape, 0, first)), static_cast<uint32_t>(product(shape, first, last)),
          static_cast<uint32_t>(product(shape, last, shape.size()))};
}

size_t axis_of(const BindRequest& request) {
  return normalise_axis(request.node.attrs.get_int("axis", -1), request.input_shape(0).size());
}

Recipes reduce(const BindRequest& request, Kind kind, const Ints& axes) {
  Shape shape = request.input_shape(0);
  if (axes.empty() || element_count(shape) == 0) return {};
  const DType dtype = request.inputs[0]->dtype;
  Recipe recipe{"reduce"};
  Operand from = Operand::input(0);
  size_t first = axes.front();
  if (axes.back() - axes.front() >= std::ssize(axes)) {
    // Axes that lie apart are first brought together, at the end.
    Ints order = axis_range(0, shape.size());
    std::ranges::stable_partition(order,
                                  [&](int64_t axis) { return !std::ranges::binary_search(axes, axis); });
    const Ints strides = permuted(strides_of(shape), order);
    shape = permuted(shape, order);
    first = shape.size() - axes.size();
    from = recipe.add_scratch(element_count(shape), dtype);
    recipe.launches.push_back({copy_of(dtype, shape, strides, strides_of(shape)), {Operand::input(0)}, from});
  }
  recipe.launches.push_back({Rows{kind, dtype, lines_of(shape, first, first + axes.size())}, {from}});
  return {recipe};
}

template <Kind kKind>
Recipes describe_reduction(const BindRequest& request) {
  const InferContext ctx = request.facts();
  return reduce(request, kKind,
                reduced_axes(ctx.attrs(), ctx.has_input(1) ? ctx.ints(1) : Ints(), ctx.rank(0)));
}

template <Kind kKind>
Recipes describe_global_pool(const BindRequest& request) {
  return reduce(request, kKind, axis_range(2, request.input_shape(0).size()));
}

template <Kind kKind>
Recipes describe_softmax(const BindRequest& request) {
  const size_t axis = axis_of(request);
  return {{"softmax",
           {{Rows{kKind, request.inputs[0]->dtype, lines_of(request.input_shape(0), axis, axis + 1)},
             inputs_of(request)}}}};
}

void infer_norm(InferContext& ctx) {
  const NormParams norm = ops::kNorm.params(ctx.node());
  const Dims& shape = ctx.shape(norm.data);
  require(!norm.residual || may_match(shape, ctx.shape(norm.residual)), "the residual must be {}", shape);
  for (size_t i = 0; i < ctx.output_count(); ++i) {
    ctx.set_dtype(i, i == 0 ? norm.result_type : norm.sum_type);
    ctx.set_shape(i, shape);
  }
}

Recipes describe_norm(const BindRequest& request) {
  const NormParams params = ops::kNorm.params(request.node);
  const Shape shape = request.output_shape();
  const Lines lines = lines_of(shape, params.axis, shape.size());
  RowNorm norm{lines.outer,    lines.length,         {}, params.result_type, params.sum_type,
               params.epsilon, params.subtracts_mean};
  std::vector<Operand> inputs;
  for (const InputRef input : {params.data, params.residual, params.scale, params.bias}) {
    norm.input_types[inputs.size()] = request.input_type(input);
    inputs.push_back(Operand::input(input));
  }
  const Operand sum = request.node.output(1) != kNoValue ? Operand::output(1) : Operand();
  return {{"norm", {{norm, inputs, Operand::output(), sum}}}};
}

bool has_one_type(const InferContext& ctx) {
  return ctx.dtype(1) == ctx.dtype(0) && ctx.dtype(2) == ctx.dtype(0);
}

Recipes describe_group_norm(const BindRequest& request) {
  const Shape shape = request.input_shape(0);
  const int64_t groups =
      request.node.is("GroupNormalization") ? request.node.attrs.get_int("num_groups") : shape[1];
  const Shape grouped{shape[0], groups, shape[1] / groups, product(shape, 2, shape.size())};
  const Rows rows{Kind::group_norm,
                  request.inputs[0]->dtype,
                  lines_of(grouped, 2, 4),
                  request.node.attrs.get_float("epsilon", 1e-5F),
                  static_cast<uint32_t>(groups),
                  static_cast<uint32_t>(grouped[3])};
  return {{"norm", {{rows, inputs_of(request)}}}};
}

/// One axis at a time, with float32 in between.
Recipes describe_resize(const BindRequest& request) {
  Shape shape = request.input_shape(0);
  const auto is_known = [](const Fact* input) { return input == nullptr || input->constant; };
  if (element_count(shape) == 0 || !std::ranges::all_of(request.inputs.subspan(1), is_known)) return {};
  const std::vector<ResizeAxis> axes = resize_axes(request.facts());
  auto left = std::ranges::count_if(axes, [](const ResizeAxis& table) { return table.taps > 0; });
  if (left == 0 || std::ranges::any_of(axes, [](const ResizeAxis& table) { return !table.outside.empty(); }))
    return {};
  Recipe recipe{"resize"};
  Operand from = Operand::input(0);
  DType from_type = request.inputs[0]->dtype;
  for (size_t axis = 0; axis < axes.size(); ++axis) {
    const ResizeAxis& table = axes[axis];
    if (table.taps == 0) continue;
    const bool is_last = --left == 0;
    const Blend blend{lines_of(shape, axis, axis + 1), static_cast<uint32_t>(table.output_size),
                      static_cast<uint32_t>(table.taps), from_type,
                      is_last ? request.outputs[0].dtype : DType::float32};
    shape[axis] = table.output_size;
    const Operand sources = recipe.add_table(converted(tensor_of(table.sources), DType::int32));
    const Operand weights = recipe.add_table(converted(tensor_of(table.weights), DType::float32));
    const Operand to = is_last ? Operand::output() : recipe.add_scratch(element_count(shape), DType::float32);
    recipe.launches.push_back({blend, {from, sources, weights}, to});
    from = to;
    from_type = blend.output_type;
  }
  return {recipe};
}

}  // namespace

StepKinds row_steps() {
  return {{"ReduceSum", describe_reduction<Kind::sum>},
          {"ReduceMean", describe_reduction<Kind::mean>},
          {"ReduceMax", describe_reduction<Kind::max>},
          {"ReduceMin", describe_reduction<Kind::min>},
          {"GlobalAveragePool", describe_global_pool<Kind::mean>},
          {"GlobalMaxPool", describe_global_pool<Kind::max>},
          {"Softmax", describe_softmax<Kind::softmax>},
          {"LogSoftmax", describe_softmax<Kind::log_softmax>},
          {ops::kNorm, describe_norm, false, infer_norm},
          {"InstanceNormalization", describe_group_norm, false, nullptr, has_one_type},
          {"GroupNormalization", describe_group_norm, false, nullptr, has_one_type},
          {"Resize", describe_resize}};
}

}  // namespace planish::cuda
