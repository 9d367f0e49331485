#include "passes/fusion/channels_last.hpp"

#include <algorithm>

#include "base/convert.hpp"
#include "ops/math/reduction.hpp"
#include "ops/support/permuted.hpp"
#include "ops/support/spelling.hpp"
#include "passes/analysis/queries.hpp"

namespace planish {
namespace {

Ints to_channels_last(size_t rank) {
  Ints permutation = axis_range(0, rank);
  std::rotate(permutation.begin() + 1, permutation.begin() + 2, permutation.end());
  return permutation;
}

/// Where these axes of a channels-first image are once it has its channels last.
Ints moved_axes(Ints axes, size_t rank) {
  const Ints places = inverse_permutation(to_channels_last(rank));
  for (int64_t& axis : axes) axis = places[normalise_axis(axis, rank)];
  return axes;
}

}  // namespace

ValueId ChannelsLast::transposed(Builder& builder, ValueId id, const Ints& permutation) {
  if (const Node* earlier = builder.producer(id); earlier != nullptr && earlier->is("Transpose")) {
    return transposed(builder, earlier->inputs[0], permuted(permutation_of(builder, *earlier), permutation));
  }
  if (std::ranges::is_sorted(permutation)) return id;
  const auto found = made_.find({id, permutation});
  return found != made_.end()
             ? found->second
             : made_[{id, permutation}] = builder.op("Transpose", {id}, {{"perm", permutation}});
}

ValueId ChannelsLast::enter(Builder& builder, ValueId image, size_t rank) {
  return transposed(builder, image, to_channels_last(rank));
}

bool ChannelsLast::is_at_hand(const Builder& builder, ValueId image, size_t rank) const {
  const Node* const source = builder.producer(image);
  return (source != nullptr && source->is("Transpose")) || made_.contains({image, to_channels_last(rank)});
}

ValueId ChannelsLast::leave(Builder& builder, ValueId image) {
  const ValueId result =
      transposed(builder, image, inverse_permutation(to_channels_last(builder.rank(image))));
  left_.insert(result);
  return result;
}

ValueId ChannelsLast::enter_as_rank(Builder& builder, ValueId id, size_t rank) {
  if (id == kNoValue || product(builder.shape(id)) == 1) return id;
  const size_t missing = rank - builder.rank(id);
  return enter(builder,
               missing == 0 ? id : builder.op("Unsqueeze", {id, builder.add_ints(axis_range(0, missing))}),
               rank);
}

/// For operators whose first input is the image, and whose other inputs and attributes name its axes.
Ids ChannelsLast::carry_with_axes(Builder& builder, const Node& node, size_t rank) {
  Node moved = node;
  Ids inputs = node.inputs;
  inputs[0] = enter(builder, inputs[0], rank);
  if (is_any_of(node, {"QuantizeLinear", "DequantizeLinear"})) {
    if (node.attrs.get_int("block_size", 0) != 0) return {};
    moved.attrs.set({"axis", moved_axes({node.attrs.get_int("axis", 1)}, rank)[0]});
    return builder.copy(moved, inputs);
  }
  if (node.is("DynamicQuantizeLinear")) return builder.copy(moved, inputs);
  if (is_any_of(node, {"Split", "Softmax", "LogSoftmax"})) {
    moved.attrs.set({"axis", moved_axes({node.attrs.get_int("axis", node.is("Split") ? 0 : -1)}, rank)[0]});
    return builder.copy(moved, inputs);
  }
  if (node.is("Resize")) {
    moved.attrs.set(
        {"axes",
         moved_axes(node.attrs.has("axes") ? node.attrs.get_ints("axes") : axis_range(0, rank), rank)});
    return {builder.op("Resize", inputs, moved.attrs)};
  }
  if (is_any_of(node, {"Slice", "Pad"})) {
    constexpr size_t kAxes = 3;
    const Tensor* const listed = builder.constant(node.input(kAxes));
    if (node.input(kAxes) != kNoValue && listed == nullptr) return {};
    const auto count = node.is("Pad") ? rank : static_cast<size_t>(product(builder.shape(inputs[1])).value());
    if (count > rank) return {};
    inputs.resize(std::max(inputs.size(), kAxes + 1), kNoValue);
    const Tensor axes =
        tensor_of(moved_axes(listed != nullptr ? to_ints(*listed) : axis_range(0, count), rank));
    inputs[kAxes] = builder.add_constant(converted(axes, builder.dtype(inputs[1])));
    return {builder.op(node.op, inputs, node.attrs)};
  }
  if (is_any_of(node, {"GlobalAveragePool", "GlobalMaxPool"})) {
    return {builder.op(node.is("GlobalMaxPool") ? "ReduceMax" : "ReduceMean",
                       {inputs[0], builder.add_ints(axis_range(1, rank - 1))})};
  }
  return {};
}

Ids ChannelsLast::carry(Builder& builder, const Node& node) {
  const auto image = std::ranges::find_if(node.inputs, [&](ValueId id) { return left_.contains(id); });
  if (image == node.inputs.end() || node.output() == kNoValue) return {};
  if (node.is("Transpose")) return {transposed(builder, *image, permutation_of(builder, node))};
  const size_t rank = builder.rank(*image);
  if (is_any_of(node, {"ReduceMean", "ReduceSum", "ReduceMax"}) && image == node.inputs.begin()) {
    const Ints axes = reduced_axes(builder, node);
    if (axes.empty()) return {};
    const ValueId kept =
        leave(builder,
              builder.op(node.op, {enter(builder, *image, rank), builder.add_ints(moved_axes(axes, rank))}));
    return {node.attrs.get_bool("keepdims", true) ? kept
                                                  : builder.op("Squeeze", {kept, builder.add_ints(axes)})};
  }
  if (builder.rank(node.output()) != rank) return {};

  Ids results;
  if (node.def->has(trait::elementwise) || node.is("Concat")) {
    Node moved = node;
    if (node.is("Concat")) moved.attrs.set({"axis", moved_axes({node.attrs.get_int("axis")}, rank)[0]});
    for (ValueId& id : moved.inputs) id = enter_as_rank(builder, id, rank);
    results = builder.copy(moved, moved.inputs);
  } else if (image == node.inputs.begin()) {
    results = carry_with_axes(builder, node, rank);
  }
  for (ValueId& id : results) {
    if (id != kNoValue && builder.rank(id) == rank) id = leave(builder, id);
  }
  return results;
}

}  // namespace planish
