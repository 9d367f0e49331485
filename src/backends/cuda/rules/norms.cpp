// Norms, and the residual sums and changes of type that they can do on the way.
#include <algorithm>

#include "backends/cuda/rules/rules.hpp"
#include "ops/support/spelling.hpp"
#include "passes/analysis/queries.hpp"

namespace planish::cuda {
namespace {

/// Makes the norm add the two inputs of the Add that makes its data, and returns whether it did.
bool take_sum(const Builder& builder, NormParams& norm) {
  const Node* const add = builder.producer(norm.data.id);
  const auto is_whole = [&](ValueId id) { return builder.shape(id) == builder.shape(norm.data.id); };
  if (norm.residual || add == nullptr || !add->is("Add") || !std::ranges::all_of(add->inputs, is_whole))
    return false;
  norm.data = before_widening(builder, add->inputs[0]);
  norm.residual = before_widening(builder, add->inputs[1]);
  return true;
}

}  // namespace

/// The shared passes leave a BatchNormalization alone if it is in 16-bit floats or its parameters are inputs.
/// Spelt out in float32 it becomes one chain, which rounds only at its end.
Ids spell_out_batch_norm(Builder& builder, const Node& node) {
  const auto is_float = [&](ValueId id) { return is_float_tensor(builder, id); };
  if (!node.is("BatchNormalization") || node.attrs.get_bool("training_mode") ||
      !std::ranges::all_of(node.inputs, is_float))
    return {};
  const ValueId x = node.inputs[0];
  const int64_t spatial_rank = std::ssize(builder.shape(x)) - 2;
  Ids parameters(node.inputs.begin() + 1, node.inputs.end());
  for (ValueId& id : parameters) {
    if (spatial_rank < 0 || builder.rank(id) != 1) return {};
    id = with_trailing_units(builder, widened(builder, id), spatial_rank);
  }
  const ValueId scale = parameters[0], bias = parameters[1], mean = parameters[2], variance = parameters[3];
  const ValueId epsilon = builder.add_scalar(node.attrs.get_float("epsilon", 1e-5F), DType::float32);
  const ValueId deviation = builder.op("Sqrt", {builder.op("Add", {variance, epsilon})});
  const ValueId standard = builder.op("Div", {builder.op("Sub", {widened(builder, x), mean}), deviation});
  return {
      cast_to(builder, builder.op("Add", {builder.op("Mul", {standard, scale}), bias}), builder.dtype(x))};
}

Ids lower_row_norm(Builder& builder, const Node& node) {
  if (!is_any_of(node, {"LayerNormalization", "RMSNormalization"}) ||
      builder.reader_count(node.output(1)) + builder.reader_count(node.output(2)) > 0)
    return {};
  const Dims& shape = builder.shape(node.inputs[0]);
  const size_t axis = normalise_axis(node.attrs.get_int("axis", -1), shape.size());
  const Dims row(shape.begin() + static_cast<ptrdiff_t>(axis), shape.end());
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    if (node.inputs[i] == kNoValue) continue;
    const Dims& own = builder.shape(node.inputs[i]);
    // A size that is not known to be the row's may turn out to be 1, and broadcast.
    const bool spans_row = own.size() >= row.size() && std::equal(row.rbegin(), row.rend(), own.rbegin());
    if (!is_gpu_float(builder.dtype(node.inputs[i])) ||
        (i > 0 && !(spans_row && product(own) == product(row))))
      return {};
  }
  return ops::kNorm.emit(builder, {node.inputs[0],
                                   {},
                                   node.inputs[1],
                                   node.input(2),
                                   axis,
                                   node.attrs.get_float("epsilon", 1e-5F),
                                   node.is("LayerNormalization"),
                                   builder.dtype(node.output())});
}

Ids fuse_into_norm(Builder& builder, const Node& node) {
  if (node.is("Cast")) {
    const Node* const producer = sole_producer(builder, node.inputs[0]);
    std::optional<NormParams> norm = ops::kNorm.match(producer);
    if (!norm || norm->result_type != DType::float32 || !is_gpu_float(builder.dtype(node.output())))
      return {};
    norm->result_type = builder.dtype(node.output());
    return ops::kNorm.emit_again(builder, *producer, *norm);
  }
  std::optional<NormParams> norm = ops::kNorm.match(&node);
  if (!norm) return {};
  if (builder.reader_count(norm->data.id) > 1 || !take_sum(builder, *norm))
    norm->data = before_widening(builder, norm->data.id);
  return ops::kNorm.emit_again(builder, node, *norm);
}

Ids fuse_shared_sum(Builder& builder, const Node& node) {
  std::optional<NormParams> norm = ops::kNorm.match(&node);
  if (!norm) return {};
  const ValueId sum = norm->data.id;
  // An earlier reader would need the sum too soon.
  if (builder.reader_count(sum) != builder.later_reader_count(sum) + 1 || !take_sum(builder, *norm))
    return {};
  norm->sum_type = builder.dtype(sum);
  const Ids results = ops::kNorm.emit(builder, *norm, 2);
  builder.replace(sum, results[1]);
  return {results[0]};
}

}  // namespace planish::cuda
