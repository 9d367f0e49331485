#include "formats/nnef/writing/lowering.hpp"

#include "formats/nnef/identifiers.hpp"
#include "ops/support/spelling.hpp"

namespace planish::nnef {
namespace {

// What a rule emits may need lowering in its turn.
constexpr int kMaxSweeps = 8;

Ids split(Builder& builder, const Node& node) {
  const Term x(builder, node.input(0));
  const int64_t axis = node.attrs.get_int("axis", 0);
  Ids parts;
  int64_t start = 0;
  for (const ValueId id : node.outputs) {
    const int64_t end = start + Term(builder, id).dim(axis).value();
    parts.push_back(x.slice(axis, x.ints({start}), x.ints({end})).id());
    start = end;
  }
  return parts;
}

Ids with_equal_ranks(Builder& builder, const Node& node) {
  constexpr std::string_view kBroadcasting =
      " Add Sub Mul Div Pow Min Max Less Greater LessOrEqual GreaterOrEqual Equal And Or Xor Where MatMul "
      "Expand ";
  if (!is_among(node.op, kBroadcasting)) return {};
  const size_t rank = builder.rank(node.output());
  Ids inputs = node.inputs;
  for (ValueId& id : std::span(inputs).first(node.is("Expand") ? 1 : inputs.size())) {
    if (builder.rank(id) < rank)
      id = Term(builder, id).unsqueeze(axis_range(0, rank - builder.rank(id))).id();
  }
  return inputs == node.inputs ? Ids() : builder.copy(node, inputs);
}

/// Khronos' executor reads past the end of an operand whose batch is broadcast.
Term with_equal_batches(Term a, Term b, const Shape& result) {
  if (a.rank() < 2 || b.rank() < 2) return {};
  if (b.rank() == 2 && a.rank() > 2)
    return a.reshape({-1, a.dim(-1).value()}).op("MatMul", {b}).reshape(result);
  const auto expanded = [&](Term x) {
    Shape shape = result;
    shape[shape.size() - 2] = x.dim(-2).value();
    shape.back() = x.dim(-1).value();
    return shape == to_shape(x.shape()) ? x : x.op("Expand", {x.ints(shape)});
  };
  const Term left = expanded(a);
  const Term right = expanded(b);
  return left.id() == a.id() && right.id() == b.id() ? Term() : left.op("MatMul", {right});
}

/// Where the standard has less than tract.
Term for_khronos(Builder& builder, const Node& node) {
  const Term x(builder, node.input(0));
  const Term y(builder, node.output());
  if (node.is("Cast") && x.dtype() == DType::boolean) return where(x, y.scalar(1), y.scalar(0));
  if (node.is("MatMul")) return with_equal_batches(x, {builder, node.input(1)}, to_shape(y.shape()));
  if (!node.is("Expand") || x.rank() != y.rank()) return {};
  Ints repeats = to_shape(y.shape());
  for (size_t axis = 0; axis < x.rank(); ++axis) {
    if (x.shape()[axis] != 1) repeats[axis] = 1;
  }
  return x.op("Tile", {x.ints(repeats)});
}

}  // namespace

void lower(Graph& graph, NnefDialect dialect) {
  const auto rule = [&](Builder& builder, const Node& node) -> Ids {
    const auto [x, second, third] = input_terms<3>(builder, node);
    if (!x || !node.domain.empty()) return {};
    if (node.is("Split")) return split(builder, node);
    if (node.is("LSTM") || node.is("GRU") || node.is("RNN"))
      return dialect == NnefDialect::tract ? lower_recurrence(builder, node) : Ids();
    if (node.output(1) != kNoValue || node.output(2) != kNoValue) return {};
    if (const Term y = dialect == NnefDialect::khronos ? for_khronos(builder, node) : Term()) return {y.id()};
    if (const Term y = lower_formula(builder, node)) return {y.id()};
    if (const Term y = lower_geometry(builder, node)) return {y.id()};
    return with_equal_ranks(builder, node);
  };
  for (int sweep = 0; sweep < kMaxSweeps && rewrite(graph, rule);) ++sweep;
  edit_subgraphs(graph, [&](Graph& body) { lower(body, dialect); });
}

}  // namespace planish::nnef
