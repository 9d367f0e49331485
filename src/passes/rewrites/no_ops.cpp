// Nodes whose output is one of their inputs, bit for bit.
#include <algorithm>

#include "base/dtype.hpp"
#include "ops/movement/geometry.hpp"
#include "passes/rewrites/rules.hpp"

namespace planish {
namespace {

/// Whether every value of `narrow` survives a Cast to `wide` and back.
bool survives(DType narrow, DType wide) {
  if (narrow == DType::boolean) return is_wide_float(wide) || is_integer(wide);
  if (is_16_bit_float(narrow)) return is_wide_float(wide);
  if (narrow == DType::float32) return wide == DType::float64;
  return is_integer(narrow) && is_integer(wide) && bit_width(wide) >= bit_width(narrow);
}

ValueId before_cast(const Builder& builder, const Node& node) {
  const ValueId x = node.input(0);
  const DType dtype = builder.dtype(node.output());
  if (builder.dtype(x) == dtype) return x;
  const Node* inner = builder.producer(x);
  if (inner == nullptr || !inner->is("Cast")) return kNoValue;
  const ValueId source = inner->input(0);
  return builder.dtype(source) == dtype && survives(dtype, builder.dtype(x)) ? source : kNoValue;
}

/// The operand that an identity element leaves as it is. For sums of floats that element is -0, since
/// -0 + 0 is 0.
ValueId beside_identity(const Builder& builder, const Node& node) {
  const double identity = is_any_of(node, {"Mul", "Div", "Pow", "And"}) ? 1 : node.is("Add") ? -0.0 : 0.0;
  const size_t sides = is_any_of(node, {"Sub", "Div", "Pow"}) ? 1 : 2;
  for (size_t side = 0; side < sides; ++side) {
    const ValueId x = node.input(side);
    const ValueId other = node.input(1 - side);
    if (is_filled_with(builder, other, identity) && broadcasts_into(builder, other, x)) return x;
  }
  return kNoValue;
}

ValueId chosen_by_constant(const Builder& builder, const Node& where) {
  const bool is_true = is_filled_with(builder, where.input(0), 1);
  if (!is_true && !is_filled_with(builder, where.input(0), 0)) return kNoValue;
  const ValueId chosen = where.input(is_true ? 1 : 2);
  const auto fits = [&](ValueId id) { return broadcasts_into(builder, id, chosen); };
  return std::ranges::all_of(where.inputs, fits) ? chosen : kNoValue;
}

bool moves_nothing(const Builder& builder, const Node& node) {
  const auto keeps_shape = [&] { return builder.shape(node.input(0)) == builder.shape(node.output()); };
  if (node.def->is_view || is_any_of(node, {"Expand", "Tile"})) {
    return builder.fact(node.input(0)).is_tensor() && keeps_shape();
  }
  if (node.is("Transpose")) return std::ranges::is_sorted(permutation_of(builder, node));
  if (node.is("Concat")) return node.inputs.size() == 1;
  if (node.is("Split")) return node.outputs.size() == 1 && keeps_shape();
  if (node.is("Slice")) {
    const auto is_forward = [](const SliceAxis& axis) { return axis.step == 1; };
    return keeps_shape() && std::ranges::all_of(slice_axes(InputFacts(builder, node)), is_forward);
  }
  return node.is("Pad") && is_filled_with(builder, node.input(1), 0);
}

ValueId unchanged_input(const Builder& builder, const Node& node) {
  if (node.is("Cast")) return before_cast(builder, node);
  if (node.is("Where")) return chosen_by_constant(builder, node);
  if (is_any_of(node, {"Add", "Sub", "Mul", "Div", "Pow", "And", "Or"}))
    return beside_identity(builder, node);
  if (is_any_of(node, {"Not", "Neg"})) {
    const Node* inner = builder.producer(node.input(0));
    return inner != nullptr && inner->is(node.op) ? inner->input(0) : kNoValue;
  }
  return moves_nothing(builder, node) ? node.input(0) : kNoValue;
}

}  // namespace

Ids remove_no_op(Builder& builder, const Node& node) {
  const ValueId input = unchanged_input(builder, node);
  return input == kNoValue ? Ids() : Ids{input};
}

}  // namespace planish
