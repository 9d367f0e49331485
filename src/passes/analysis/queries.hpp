// Questions that rules ask of a graph, and the small pieces that several of them emit.
#pragma once

#include "ops/builder.hpp"

namespace planish {

/// Takes what `Node::is` does.
bool is_any_of(const Node& node, std::initializer_list<std::string_view> ops);

/// The axis of output 0 that follows this axis of this input, if any: see `AxisMap`.
std::optional<size_t> output_axis(const InferContext& inputs, size_t input, size_t axis);

/// The node whose first output this is, if that has one reader and the node's other outputs have none; so
/// replacing the reader removes the node. Otherwise null.
const Node* sole_producer(const Builder& builder, ValueId id);

/// Whether each of these is a constant or is left out.
bool are_fixed(const Builder& builder, const Ids& values);

/// Whether the value is a constant whose every element has exactly the bits of `number` in its type.
bool is_filled_with(const Builder& builder, ValueId id, double number);

/// Whether broadcasting `operand` against `target` is sure to give the shape of `target`.
bool broadcasts_into(const Builder& builder, ValueId operand, ValueId target);

/// The size of a parameter that a rule is about to make. Throws `Undetermined` if it is symbolic, or so large
/// that a rewrite would inflate the model.
size_t parameter_count(const Dim& size);

/// The permutation of a Transpose node, spelt out.
Ints permutation_of(const Builder& builder, const Node& transpose);
Ints inverse_permutation(const Ints& permutation);

/// A constant that broadcasts against a tensor of the permutation's rank, as it must be once that tensor has
/// been transposed.
Tensor transposed_operand(const Tensor& operand, const Ints& permutation);

/// The value under a shape of as many elements, through at most one view whose other inputs are constant.
/// Throws `Undetermined` if no such view provably gives that shape.
ValueId view_as(Builder& builder, ValueId id, const Dims& shape);

}  // namespace planish
