// Reading the operations that compute: elementwise ones, reductions and MatMuls.
#include <algorithm>

#include "base/convert.hpp"
#include "formats/nnef/reading/call.hpp"
#include "ops/support/spelling.hpp"

namespace planish::nnef {
namespace {

const Tensor* constant_of(Term x) {
  return x.builder().constant(x.id());
}

/// A single number that adds no axes to `other` becomes a scalar, which is what rewrites look for.
void simplify_number(Term& x, Term other) {
  if (constant_of(x) != nullptr && constant_of(x)->size() == 1 && x.rank() <= other.rank()) x = x.reshape({});
}

Item unary(const Call& call) {
  return Item::of(call.tensor("x").op(call.onnx));
}

Item binary(const Call& call) {
  Term x = call.tensor("x");
  Term y = call.tensor("y");
  simplify_number(y, x);
  simplify_number(x, y);
  align_ranks({&x, &y});
  align_types(x, y);
  const bool is_zero = y.rank() == 0 && constant_of(y) != nullptr && to_double(*constant_of(y)) == 0;
  if (call.onnx == "Max" && is_zero && x.dtype() == DType::float32) return Item::of(x.op("Relu"));
  return Item::of(x.op(call.onnx, {y}));
}

Item select(const Call& call) {
  Term condition = call.tensor("condition");
  Term if_true = call.tensor("true_value");
  Term if_false = call.tensor("false_value");
  align_ranks({&condition, &if_true, &if_false});
  align_types(if_true, if_false);
  return Item::of(where(condition, if_true, if_false));
}

Item with_alpha(const Call& call) {
  return Item::of(call.tensor("x").op(call.onnx, {}, {{"alpha", static_cast<float>(call.real("alpha", 1))}}));
}

Item prelu(const Call& call) {
  Term x = call.tensor("x");
  Term alpha = call.tensor("alpha");
  align_ranks({&x, &alpha});
  return Item::of(x.op("PRelu", {alpha.cast(x.dtype())}));
}

Term reduced(Term x, std::string_view op, const Ints& axes) {
  return x.op(op, {x.ints(axes)}, {{"noop_with_empty_axes", 1}});
}

Item reduce(const Call& call) {
  const std::string_view op = call.flag("normalize") ? "ReduceMean" : call.onnx;
  return Item::of(reduced(call.tensor("input"), op, call["axes"].as_ints()));
}

Item arg_reduce(const Call& call) {
  return Item::of(call.tensor("input").op(call.onnx, {}, {{"axis", call["axes"].as_list(1)[0].as_int()}}));
}

Item last_arg_reduce(const Call& call) {
  return Item::of(call.tensor("input").op(
      call.onnx, {}, {{"axis", call["axes"].as_list(1)[0].as_int()}, {"select_last_index", 1}}));
}

Item softmax(const Call& call) {
  const Term x = call.tensor("x");
  const Ints axes = call.has("axes") ? call.ints("axes") : Ints{1};
  if (axes.size() == 1) return Item::of(x.op(call.onnx, {}, {{"axis", axes[0]}}));
  const Term shifted = x - reduced(x, "ReduceMax", axes);
  const Term total = reduced(shifted.op("Exp"), "ReduceSum", axes);
  return Item::of(call.onnx == "Softmax" ? shifted.op("Exp") / total : shifted - total.op("Log"));
}

Term swapped(Term x, bool wanted = true) {
  return wanted ? Term(x.builder(), matrix_transposed(x.builder(), x.id())) : x;
}

/// Weights are packed when they are a plain matrix on the right.
bool is_one_matrix(Term x) {
  return constant_of(x) != nullptr && product(x.shape(), 0, x.rank() - 2) == 1;
}

Term as_matrix(Term x) {
  return x.reshape({x.dim(-2).value(), x.dim(-1).value()});
}

Item matmul(const Call& call) {
  Term a = call.tensor("A");
  Term b = call.tensor("B");
  align_ranks({&a, &b});
  require(a.rank() >= 2 && b.rank() >= 2, "needs matrices, but has {} and {}", a.shape(), b.shape());
  const bool flips_a = call.flag("transposeA");
  const bool flips_b = call.flag("transposeB");
  if (is_one_matrix(b)) return Item::of(swapped(a, flips_a).op("MatMul", {swapped(as_matrix(b), flips_b)}));
  if (is_one_matrix(a) && flips_b)
    return Item::of(swapped(b.op("MatMul", {swapped(as_matrix(a), !flips_a)})));
  return Item::of(swapped(a, flips_a).op("MatMul", {swapped(b, flips_b)}));
}

constexpr Operation one(std::string_view name, std::string_view onnx) {
  return {name, "x", unary, onnx};
}
constexpr Operation two(std::string_view name, std::string_view onnx) {
  return {name, "x y", binary, onnx};
}

}  // namespace

std::span<const Operation> arithmetic_operations() {
  static constexpr auto kOperations = std::to_array<Operation>({
      one("copy", "Identity"),
      one("neg", "Neg"),
      one("rcp", "Reciprocal"),
      one("recip", "Reciprocal"),
      one("exp", "Exp"),
      one("log", "Log"),
      one("ln", "Log"),
      one("sqrt", "Sqrt"),
      one("abs", "Abs"),
      one("sign", "Sign"),
      one("not", "Not"),
      one("floor", "Floor"),
      one("ceil", "Ceil"),
      one("sin", "Sin"),
      one("cos", "Cos"),
      one("tan", "Tan"),
      one("asin", "Asin"),
      one("acos", "Acos"),
      one("atan", "Atan"),
      one("sinh", "Sinh"),
      one("cosh", "Cosh"),
      one("tanh", "Tanh"),
      one("asinh", "Asinh"),
      one("acosh", "Acosh"),
      one("atanh", "Atanh"),
      one("sigmoid", "Sigmoid"),
      one("relu", "Relu"),
      one("softplus", "Softplus"),
      one("erf", "Erf"),
      one("tract_core_erf", "Erf"),
      one("tract_core_round_even", "Round"),
      one("tract_core_hard_swish", "HardSwish"),
      one("tract_core_is_nan", "IsNaN"),
      two("add", "Add"),
      two("sub", "Sub"),
      two("mul", "Mul"),
      two("div", "Div"),
      two("pow", "Pow"),
      two("min", "Min"),
      two("max", "Max"),
      two("lt", "Less"),
      two("gt", "Greater"),
      two("le", "LessOrEqual"),
      two("ge", "GreaterOrEqual"),
      two("eq", "Equal"),
      two("and", "And"),
      two("or", "Or"),
      two("tract_core_xor", "Xor"),
      {"select", "condition true_value false_value", select},
      {"elu", "x alpha", with_alpha, "Elu"},
      {"leaky_relu", "x alpha", with_alpha, "LeakyRelu"},
      {"prelu", "x alpha", prelu},
      {"sum_reduce", "input axes normalize", reduce, "ReduceSum"},
      {"mean_reduce", "input axes", reduce, "ReduceMean"},
      {"max_reduce", "input axes", reduce, "ReduceMax"},
      {"min_reduce", "input axes", reduce, "ReduceMin"},
      {"any_reduce", "input axes", reduce, "ReduceMax"},
      {"all_reduce", "input axes", reduce, "ReduceMin"},
      {"tract_core_product_reduce", "input axes", reduce, "ReduceProd"},
      {"argmax_reduce", "input axes", arg_reduce, "ArgMax"},
      {"argmin_reduce", "input axes", arg_reduce, "ArgMin"},
      {"tract_core_argmax_reduce_last", "input axes", last_arg_reduce, "ArgMax"},
      {"tract_core_argmin_reduce_last", "input axes", last_arg_reduce, "ArgMin"},
      {"softmax", "x axes", softmax, "Softmax"},
      {"tract_core_softmax", "x axes exp", softmax, "Softmax"},
      {"tract_core_log_softmax", "x axes", softmax, "LogSoftmax"},
      {"matmul", "A B transposeA transposeB", matmul},
  });
  return kOperations;
}

}  // namespace planish::nnef
