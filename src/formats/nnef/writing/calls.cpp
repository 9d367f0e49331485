// The call that stands for each operator that moves elements or computes on them.
#include <algorithm>
#include <ranges>

#include "base/convert.hpp"
#include "base/dtype.hpp"
#include "formats/nnef/tensor_file.hpp"
#include "formats/nnef/writing/statements.hpp"
#include "ops/math/reduction.hpp"
#include "ops/movement/geometry.hpp"
#include "ops/support/input_facts.hpp"
#include "ops/support/spelling.hpp"

namespace planish::nnef {
namespace {

/// The operators whose inputs are the operation's arguments as they stand.
constexpr auto kPlain = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"Add", "add"},
    {"Sub", "sub"},
    {"Mul", "mul"},
    {"Div", "div"},
    {"Pow", "pow"},
    {"Min", "min"},
    {"Max", "max"},
    {"Less", "lt"},
    {"Greater", "gt"},
    {"LessOrEqual", "le"},
    {"GreaterOrEqual", "ge"},
    {"Equal", "eq"},
    {"And", "and"},
    {"Or", "or"},
    {"Not", "not"},
    {"Neg", "neg"},
    {"Abs", "abs"},
    {"Sign", "sign"},
    {"Exp", "exp"},
    {"Log", "log"},
    {"Sqrt", "sqrt"},
    {"Tanh", "tanh"},
    {"Sigmoid", "sigmoid"},
    {"Sin", "sin"},
    {"Cos", "cos"},
    {"Floor", "floor"},
    {"Ceil", "ceil"},
    {"Where", "select"},
    {"Round", "tract_core_round_even"},
    {"Xor", "tract_core_xor"},
    {"MatMul", "matmul"},
    {"Erf", "tract_core_erf"},
});
constexpr auto kReductions = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"ReduceSum", "sum"},
    {"ReduceMean", "mean"},
    {"ReduceMax", "max"},
    {"ReduceMin", "min"},
    {"ArgMax", "argmax"},
    {"ArgMin", "argmin"},
});

/// Only the axes that change are named, so the rest can stay symbolic.
std::string reshape(const std::string& x, const Dims& in, const Dims& out) {
  size_t first = 0;
  size_t kept = 0;
  const size_t common = std::min(in.size(), out.size());
  while (first < common && in[first] == out[first]) ++first;
  while (first + kept < common && in[in.size() - 1 - kept] == out[out.size() - 1 - kept]) ++kept;
  if (first + kept == in.size())
    return text("unsqueeze({}, axes = {})", x, list(axis_range(first, out.size() - kept)));
  if (first + kept == out.size())
    return text("squeeze({}, axes = {})", x, list(axis_range(first, in.size() - kept)));
  const Dims middle(out.begin() + static_cast<ptrdiff_t>(first), out.end() - static_cast<ptrdiff_t>(kept));
  return text("reshape({}, shape = {}, axis_start = {}, axis_count = {})", x, list(middle), first,
              in.size() - first - kept);
}

std::string slice(Statements& statements, const Node& node, const std::string& x) {
  const Dims& in = statements.shape(node.input(0));
  const std::vector<SliceAxis> parts = slice_axes(InputFacts(statements.graph(), node));
  Ints axes;
  Ints strides;
  Dims begin;
  Dims end;
  for (size_t axis = 0; axis < in.size(); ++axis) {
    const auto& [start, length, step] = parts[axis];
    if (start == 0 && length == in[axis] && step == 1) continue;
    need(length != 0, "an empty tensor");
    need(step.value() > 0, "a backward slice of a symbolic size");
    axes.push_back(static_cast<int64_t>(axis));
    strides.push_back(step.value());
    begin.push_back(start);
    end.push_back(start + (length - 1) * step + 1);
  }
  if (axes.empty()) return reshape(x, in, in);
  return text("slice({}, axes = {}, begin = {}, end = {}{})", x, list(axes), list(begin), list(end),
              std::ranges::max(strides) > 1 ? ", stride = " + list(strides) : "");
}

std::string operands(Statements& statements, const Node& node) {
  return text(
      "{}",
      fmt::join(node.inputs | std::views::transform([&](ValueId id) { return statements.name(id); }), ", "));
}

/// Empty for an operator that does more than move elements.
std::string movement(Statements& statements, const Node& node) {
  const Dims& in = statements.shape(node.input(0));
  const Dims& out = statements.shape(node.output());
  const auto axis = [&] { return normalise_axis(node.attrs.get_int("axis", 0), in.size()); };
  if (node.is("ConstantOfShape")) {
    const Tensor value =
        node.attrs.has("value") ? node.attrs.get_tensor("value") : scalar_tensor(0, DType::float32);
    return text("tract_core_broadcast({}, shape = {})",
                statements.variable(value.reshaped(Shape(out.size(), 1))), list(out));
  }
  const std::string x = statements.name(node.input(0));
  if (node.def->is_view) return reshape(x, in, out);
  if (node.is("Slice")) return slice(statements, node, x);
  if (node.is("Concat")) return text("concat([{}], axis = {})", operands(statements, node), axis());
  if (node.is("Expand")) return text("tract_core_broadcast({}, shape = {})", x, list(out));
  if (node.is("Tile"))
    return text("tile({}, repeats = {})", x, list(to_ints(statements.constant(node.input(1)))));
  if (node.is("Cast"))
    return text("tract_core_cast({}, to = '{}')", x, type_name(statements.fact(node.output()).dtype));
  if (node.is("Transpose")) {
    const std::vector<size_t> order = transpose_axes(node.attrs, in.size());
    return text("transpose({}, axes = {})", x, list(Ints(order.begin(), order.end())));
  }
  if (!node.is("Gather")) return {};
  const bool is_tract = statements.output().is_tract;
  need(is_tract || statements.fact(node.input(1)).constant, "indices that may be negative");
  return text("{}gather({}, axis = {})", is_tract ? "tract_core_" : "", operands(statements, node), axis());
}

std::string plain(Statements& statements, const Node& node, std::string_view operation) {
  const DType dtype = statements.fact(node.input(0)).dtype;
  for (const ValueId id : node.inputs) {
    need(statements.shape(id).size() == statements.shape(node.output()).size() &&
             (node.is("Where") || statements.fact(id).dtype == dtype),
         "these operands");
  }
  return text("{}({})", operation, operands(statements, node));
}

std::string reduction(Statements& statements, const Node& node, std::string_view operation) {
  const size_t rank = statements.shape(node.input(0)).size();
  Ints listed;
  if (operation.starts_with("arg")) {
    need(!node.attrs.get_bool("select_last_index"), "select_last_index");
    listed = {node.attrs.get_int("axis", 0)};
  } else if (node.input(1) != kNoValue) {
    listed = to_ints(statements.constant(node.input(1)));
  }
  const std::string axes = list(reduced_axes(node.attrs, listed, rank));
  std::string call = text("{}_reduce({}, axes = {})", operation, statements.name(node.input(0)), axes);
  if (statements.shape(node.output()).size() == rank) return call;
  return text("squeeze({}, axes = {})", statements.emit(call), axes);
}

}  // namespace

std::string call_of(Statements& statements, const Node& node) {
  if (std::string call = movement(statements, node); !call.empty()) return call;
  const DType dtype = statements.fact(node.input(0)).dtype;
  need(statements.output().is_tract || !is_integer(dtype), "arithmetic on integers");
  for (const auto& [op, operation] : kPlain) {
    if (op == node.op) return plain(statements, node, operation);
  }
  need(is_float(dtype), text("{} on {}", node.op, dtype));
  for (const auto& [op, operation] : kReductions) {
    if (op == node.op) return reduction(statements, node, operation);
  }
  if (!node.is("Softmax")) return window_call_of(statements, node);
  return text("softmax({}, axes = [{}])", statements.name(node.input(0)),
              normalise_axis(node.attrs.get_int("axis", -1), statements.shape(node.input(0)).size()));
}

}  // namespace planish::nnef
