// Lets attention read its heads where they lie, in place of copies.
#include "base/convert.hpp"
#include "ops/movement/geometry.hpp"
#include "ops/support/permuted.hpp"
#include "ops/support/spelling.hpp"
#include "passes/analysis/queries.hpp"
#include "passes/fusion/attention.hpp"

namespace planish {
namespace {

/// What an input of an Attention is made from by repeating each head, as exporters spell it: [batch, heads,
/// 1, tokens, size] is expanded along its third axis, which then joins the second. Otherwise `kNoValue`.
ValueId unrepeated(const Builder& builder, const StridedInput& input) {
  if (!input.permutation.empty() && input.permutation != Ints{0, 1, 3, 2}) return kNoValue;
  const Node* const merge = builder.producer(input.values.id);
  const Node* const expand =
      merge != nullptr && merge->def->is_view ? builder.producer(merge->inputs[0]) : nullptr;
  const Node* const split =
      expand != nullptr && expand->is("Expand") ? builder.producer(expand->inputs[0]) : nullptr;
  if (split == nullptr || !split->def->is_view) return kNoValue;
  const Dims& x = builder.shape(split->inputs[0]);
  const Dims& repeated = builder.shape(expand->output());
  const bool repeats = x.size() == 4 && repeated.size() == 5 &&
                       builder.shape(split->output()) == Dims{x[0], x[1], 1, x[2], x[3]} &&
                       repeated == Dims{x[0], x[1], repeated[2], x[2], x[3]} &&
                       builder.shape(merge->output()) == Dims{x[0], x[1] * repeated[2], x[2], x[3]};
  return repeats ? split->inputs[0] : kNoValue;
}

/// Where one GEMM makes queries, keys and values together, each is then picked out by a Gather or a Split.
/// Makes the input read the whole tensor in its place, and returns whether it did.
bool read_part(Builder& builder, StridedInput& input) {
  if (input.heads) return false;
  ValueId id = input.values.id;
  const Dims& shape = builder.shape(id);
  if (const Node* const view = builder.producer(id); view != nullptr && view->def->is_view)
    id = view->inputs[0];
  const Node* const picker = builder.producer(id);
  if (picker == nullptr || !is_any_of(*picker, {"Gather", "Split"})) return false;
  const Dims& whole = builder.shape(picker->inputs[0]);
  const size_t axis = normalise_axis(picker->attrs.get_int("axis", 0), whole.size());
  int64_t parts = std::ssize(picker->outputs),
          part = std::ranges::find(picker->outputs, id) - picker->outputs.begin();
  if (picker->is("Gather")) {
    const Tensor* const index = builder.constant(picker->inputs[1]);
    if (index == nullptr || index->size() != 1) return false;
    parts = whole[axis].value(), part = to_int(*index);
  } else {
    const auto is_like = [&](ValueId other) {
      return other != kNoValue && builder.shape(other) == builder.shape(id);
    };
    if (!std::ranges::all_of(picker->outputs, is_like)) return false;
  }
  if (part < 0 || part >= parts || axis >= shape.size() || product(shape, 0, axis) != product(whole, 0, axis))
    return false;

  Dims stacked = shape;
  stacked.insert(stacked.begin() + static_cast<ptrdiff_t>(axis), parts);
  StridedInput stack{view_as(builder, picker->inputs[0], stacked), axis_range(0, stacked.size())};
  read_through_transpose(builder, stack, true);
  Ints permutation{stack.permutation[axis]};
  stack.permutation.erase(stack.permutation.begin() + static_cast<ptrdiff_t>(axis));
  std::ranges::copy(permuted(stack.permutation, input.permutation), std::back_inserter(permutation));
  input = {stack.values, std::move(permutation), part};
  return true;
}

/// The first column that a Slice or a Split along the last axis gives to this output.
std::optional<int64_t> first_column_of(const Builder& builder, const Node& picker, ValueId output) {
  const Dims &whole = builder.shape(picker.inputs[0]), &part = builder.shape(output);
  const InputFacts facts(builder, picker);
  if (picker.is("Split")) {
    const auto [axis, lengths] = split_parts(facts);
    Dim first = 0;
    for (size_t i = 0; picker.outputs[i] != output; ++i) first = first + lengths[i];
    return axis + 1 == whole.size() ? std::optional(first.value()) : std::nullopt;
  }
  const std::vector<SliceAxis> axes = slice_axes(facts);
  const bool is_range = std::equal(whole.begin(), whole.end() - 1, part.begin()) &&
                        std::ranges::all_of(axes, [](const SliceAxis& axis) { return axis.step == 1; });
  return is_range ? std::optional(axes.back().start.value()) : std::nullopt;
}

}  // namespace

bool splits_into_heads(const Dims& rows, const Dims& heads) {
  return !rows.empty() && heads.size() == rows.size() + 1 &&
         std::equal(rows.begin(), rows.end() - 1, heads.begin()) && heads.back().is_constant() &&
         heads.end()[-2].is_constant();
}

bool read_head_columns(const Builder& builder, StridedInput& input) {
  const Node* const view = builder.producer(input.values.id);
  const Node* const picker =
      view != nullptr && view->def->is_view ? builder.producer(view->inputs[0]) : nullptr;
  if (picker == nullptr || !is_any_of(*picker, {"Slice", "Split"}) || input.heads || input.part >= 0)
    return false;
  const Dims& shape = builder.shape(input.values.id);
  if (!splits_into_heads(builder.shape(view->inputs[0]), shape)) return false;
  const std::optional<int64_t> first = first_column_of(builder, *picker, view->inputs[0]);
  if (!first) return false;
  input.values = picker->inputs[0];
  input.heads = HeadColumns{*first, shape.end()[-2].value(), shape.back().value()};
  return true;
}

Ids read_packed_heads(Builder& builder, const Node& node, BackendOp<AttentionParams> op) {
  std::optional<AttentionParams> params = op.match(&node);
  if (!params || params->group > 1) return {};
  bool is_changed = false;
  for (StridedInput* const input : {&params->queries, &params->keys, &params->values})
    is_changed |= read_part(builder, *input);
  return is_changed ? op.emit_again(builder, node, *params) : Ids();
}

Ids share_heads(Builder& builder, const Node& node, BackendOp<AttentionParams> op) {
  std::optional<AttentionParams> params = op.match(&node);
  if (!params || params->group > 1) return {};
  const ValueId keys = unrepeated(builder, params->keys), values = unrepeated(builder, params->values);
  if (keys == kNoValue || values == kNoValue) return {};
  const int64_t heads = builder.shape(params->keys.values.id)[1].value();
  const int64_t key_heads = builder.shape(keys)[1].value();
  if (heads == 0 || builder.rank(node.output()) != 4 || builder.shape(params->values.values.id)[1] != heads ||
      builder.shape(values)[1] != key_heads)
    return {};
  params->keys.values = keys;
  params->values.values = values;
  params->group = heads / key_heads;
  return op.emit_again(builder, node, *params);
}

}  // namespace planish
