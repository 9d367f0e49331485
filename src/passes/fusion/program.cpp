#include "passes/fusion/program.hpp"

#include <algorithm>
#include <cmath>

#include "base/convert.hpp"
#include "base/dtype.hpp"

namespace planish {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();

/// Whether the node's data is of a type whose every value a float parameter can hold.
bool fits_parameters(const InferContext& facts) {
  return is_float(facts.dtype(0)) && facts.dtype(0) != DType::float64;
}

std::optional<float> scalar_value(const InferContext& facts, size_t i) {
  if (!fits_parameters(facts) || !facts.has_input(i) || !facts.fact(i).constant ||
      facts.constant(i).size() != 1)
    return std::nullopt;
  const auto value = static_cast<float>(to_double(facts.constant(i)));
  return std::isnan(value) ? std::nullopt : std::optional(value);
}

/// A function of two values as a function of one, where the other is this number. Adding -0 changes no value,
/// not even -0.
std::optional<Operation> with_number(Function function, float number, bool number_is_first) {
  switch (function) {
    case "Add"_fn:
      return Operation{"Affine"_fn, 1, number};
    case "Sub"_fn:
      return number_is_first ? Operation{"Affine"_fn, -1, number} : Operation{"Affine"_fn, 1, -number};
    case "Mul"_fn:
      return Operation{"Affine"_fn, number, -0.0F};
    case "Max"_fn:
      return Operation{"Clip"_fn, number, kInfinity};
    case "Min"_fn:
      return Operation{"Clip"_fn, -kInfinity, number};
    case "PRelu"_fn:
      return number_is_first ? std::nullopt : std::optional(Operation{"LeakyRelu"_fn, number});
    case "Pow"_fn:
      return number_is_first || number != 2 ? std::nullopt : std::optional(Operation{"Square"_fn});
    default:
      return std::nullopt;
  }
}

Operation operation_of(const InferContext& facts) {
  const Node& node = facts.node();
  if (node.is("Mod") && node.attrs.get_bool("fmod")) return {"FMod"_fn};
  if (node.is("BitShift"))
    return {node.attrs.get_string("direction") == "LEFT" ? "ShiftLeft"_fn : "ShiftRight"_fn};
  if (node.is("IsInf")) {
    const auto wanted = [&](std::string_view name) {
      return node.attrs.get_bool(name, true) ? kInfinity : NAN;
    };
    return {"IsInf"_fn, -wanted("detect_negative"), wanted("detect_positive")};
  }
  if (node.is("Relu") && fits_parameters(facts)) return {"Clip"_fn, 0, kInfinity};
  if (node.is("Cast"))
    return {dtype_from_code(node.attrs.get_int("to")) == DType::boolean ? "ToBool"_fn : "Identity"_fn};
  if (node.is("Gelu") && node.attrs.get_string("approximate", "none") == "tanh") return {"GeluTanh"_fn};
  const auto& [alpha, beta] = node.def->parameters;
  return {function_named(node.op), node.attrs.get_float(alpha.name, alpha.fallback),
          node.attrs.get_float(beta.name, beta.fallback)};
}

InputRef input_of(const Node& node, size_t i) {
  InputRef input(node.inputs[i]);
  input.index = static_cast<uint32_t>(i);
  return input;
}

/// Bounds that cannot be parameters are operands of a Max and a Min.
Program clip_program(const InferContext& facts) {
  const std::optional<float> low = facts.has_input(1) ? scalar_value(facts, 1) : -kInfinity;
  const std::optional<float> high = facts.has_input(2) ? scalar_value(facts, 2) : kInfinity;
  Program program{{input_of(facts.node(), 0)}};
  if (low && high) {
    program.instructions = {{{fits_parameters(facts) ? "Clip"_fn : "Identity"_fn, *low, *high}}};
    return program;
  }
  const int operand_count = 1 + int{facts.has_input(1)} + int{facts.has_input(2)};
  for (const size_t i : {1U, 2U}) {
    if (!facts.has_input(i)) continue;
    const int value = program.instructions.empty() ? 0 : operand_count;
    program.instructions.push_back({{i == 1 ? "Max"_fn : "Min"_fn},
                                    {value, static_cast<int>(program.operands.size()), Program::kUnused}});
    program.operands.push_back(input_of(facts.node(), i));
  }
  return program;
}

/// For a function of two values of which input `i` is a constant scalar.
std::optional<Program> scalar_program(const InferContext& facts, Function function, size_t i) {
  const std::optional<float> number = scalar_value(facts, i);
  const std::optional<Operation> unary = number ? with_number(function, *number, i == 0) : std::nullopt;
  if (!unary) return std::nullopt;
  Program program{{input_of(facts.node(), 1 - i)}, {{*unary}}};
  const std::optional<Dims>& shape = facts.fact(1 - i).shape;
  if (facts.rank(i) > (shape ? shape->size() : 0)) program.operands.push_back(input_of(facts.node(), i));
  return program;
}

}  // namespace

std::optional<Program> Program::of(const InferContext& facts) {
  const Node& node = facts.node();
  if (node.def->infer == infer_map) return params_of<MapParams>(node).program;
  const size_t count = facts.input_count();
  const bool is_variadic = node.def->inputs.most == kAnyCount;
  if (!node.def->has(trait::elementwise) || !node.domain.empty() || (is_variadic ? count != 2 : count > 3))
    return std::nullopt;
  if (node.is("Pow") && !fits_parameters(facts) && facts.fact(1).constant && facts.rank(1) == 0 &&
      to_double(facts.constant(1)) == 2)
    return Program{{input_of(node, 0)}, {{{"Square"_fn}}}};
  if (node.is("Clip")) {
    // A bound of one element does not broadcast, whatever its rank.
    const auto is_scalar = [&](size_t i) {
      return !facts.has_input(i) || scalar_value(facts, i) || facts.fact(i).shape == Dims();
    };
    return is_scalar(1) && is_scalar(2) ? std::optional(clip_program(facts)) : std::nullopt;
  }

  Program program{{}, {{operation_of(facts)}}};
  Instruction& instruction = program.instructions.front();
  for (size_t i = count; count == 2 && i-- > 0;) {
    if (auto unary = scalar_program(facts, instruction.operation.function, i)) return unary;
  }
  for (size_t i = 0; i < count; ++i) {
    if (!facts.has_input(i)) return std::nullopt;
    instruction.arguments.at(i) = static_cast<int>(i);
    program.operands.push_back(input_of(node, i));
  }
  return program;
}

bool Program::reads(size_t operand) const {
  return std::ranges::any_of(instructions, [&](const Instruction& instruction) {
    return std::ranges::count(instruction.arguments, static_cast<int>(operand)) > 0;
  });
}

std::optional<Operation> Program::as_unary() const {
  if (instructions.size() != 1 || instructions[0].arguments != Instruction().arguments) return std::nullopt;
  return instructions[0].operation;
}

void infer_map(InferContext& ctx) {
  ctx.set_dtype(0, params_of<MapParams>(ctx.node()).result_type);
  Dims shape = ctx.shape(0);
  for (size_t i = 1; i < ctx.input_count(); ++i) shape = broadcast(shape, ctx.shape(i));
  ctx.set_shape(0, std::move(shape));
}

}  // namespace planish
