#include "backends/cpu/elementwise/program.hpp"

#include <algorithm>
#include <cmath>

#include "backends/cpu/steps.hpp"
#include "base/convert.hpp"
#include "base/dtype.hpp"

namespace planish::cpu {
namespace {

using enum Function;

/// An operator that is one function of its inputs.
struct Spelling {
  std::string_view op;
  Function function;
  /// The defaults of its `alpha` and `beta`.
  float alpha = 0;
  float beta = 0;
  bool swaps_inputs = false;
};

constexpr auto kSpellings = std::to_array<Spelling>({
    {"Abs", abs},
    {"Add", add},
    {"And", mul},
    {"Cast", identity},
    {"Ceil", ceil},
    {"Clip", clamp, -kInfinity, kInfinity},
    {"Cos", cos},
    {"Div", div},
    {"Elu", elu, 1},
    {"Equal", equal},
    {"Erf", erf},
    {"Exp", exp},
    {"Floor", floor},
    {"Gelu", gelu},
    {"Greater", less, 0, 0, true},
    {"GreaterOrEqual", less_or_equal, 0, 0, true},
    {"HardSigmoid", hard_sigmoid, 0.2F, 0.5F},
    {"HardSwish", hard_swish},
    {"IsNaN", is_nan},
    {"LeakyRelu", leaky_relu, 0.01F},
    {"Less", less},
    {"LessOrEqual", less_or_equal},
    {"Log", log},
    {"Max", max},
    {"Min", min},
    {"Mish", mish},
    {"Mul", mul},
    {"Neg", affine, -1, -0.0F},
    {"Not", is_zero},
    {"Or", max},
    {"PRelu", prelu},
    {"Pow", pow},
    {"Reciprocal", reciprocal},
    {"Relu", clamp, 0, kInfinity},
    {"Round", round},
    {"Sigmoid", sigmoid},
    {"Sin", sin},
    {"Softplus", softplus},
    {"Sqrt", sqrt},
    {"Sub", sub},
    {"Swish", swish, 1},
    {"Tanh", tanh},
    {"Where", select},
});

constexpr size_t kCodeWidth = 4;

Program decode(const Node& node) {
  const Ints& code = node.attrs.get_ints("code");
  const std::vector<float>& parameters = node.attrs.get_floats("parameters");
  Program program{node.inputs.size()};
  for (size_t i = 0; i < code.size() / kCodeWidth; ++i) {
    Instruction& instruction = program.instructions.emplace_back();
    instruction.operation = {static_cast<Function>(code[i * kCodeWidth]), parameters.at(2 * i),
                             parameters.at(2 * i + 1)};
    std::copy_n(&code[i * kCodeWidth + 1], instruction.arguments.size(), instruction.arguments.begin());
  }
  return program;
}

std::optional<float> scalar_value(std::span<const Fact* const> inputs, size_t i) {
  if (i >= inputs.size() || inputs[i] == nullptr || !inputs[i]->constant || inputs[i]->constant.size() != 1)
    return std::nullopt;
  const auto value = static_cast<float>(to_double(inputs[i]->constant));
  return std::isnan(value) ? std::nullopt : std::optional(value);
}

/// The same as a function of one value, where the other is this number. Adding -0 changes nothing, not even
/// -0.
std::optional<Operation> with_number(Function function, float number, bool number_is_first) {
  switch (function) {
    case add:
      return Operation{affine, 1, number};
    case sub:
      return number_is_first ? Operation{affine, -1, number} : Operation{affine, 1, -number};
    case mul:
      return Operation{affine, number, -0.0F};
    case max:
      return Operation{clamp, number, kInfinity};
    case min:
      return Operation{clamp, -kInfinity, number};
    case prelu:
      return number_is_first ? std::nullopt : std::optional(Operation{leaky_relu, number});
    default:
      return std::nullopt;
  }
}

bool has_program_types(const Node& node, std::span<const Fact* const> inputs) {
  const auto is_held = [](DType dtype) { return dtype == DType::float32 || dtype == DType::boolean; };
  if (!node.is("Cast"))
    return std::ranges::all_of(inputs,
                               [&](const Fact* input) { return input == nullptr || is_held(input->dtype); });
  const DType from = inputs[0]->dtype;
  const DType to = dtype_from_code(node.attrs.get_int("to"));
  return is_held(to) && (is_held(from) || is_integer(from));
}

}  // namespace

std::optional<Program> Program::of(const InferContext& facts) {
  const Node& node = facts.node();
  const std::span inputs = facts.inputs();
  if (!node.domain.empty()) return node.is(ops::kMap) ? std::optional(decode(node)) : std::nullopt;
  const auto* const spelling = std::ranges::find(kSpellings, node.op, &Spelling::op);
  if (spelling == kSpellings.end() || inputs.size() > 3 || !has_program_types(node, inputs))
    return std::nullopt;
  Operation operation{spelling->function, node.attrs.get_float("alpha", spelling->alpha),
                      node.attrs.get_float("beta", spelling->beta)};
  std::array<size_t, 3> arguments{0, inputs.size() > 1 ? 1U : 0U, inputs.size() > 2 ? 2U : 0U};
  if (spelling->swaps_inputs) std::swap(arguments[0], arguments[1]);
  if (node.is("Gelu") && node.attrs.get_string("approximate", "none") == "tanh")
    operation.function = gelu_tanh;
  if (node.is("Cast") && node.attrs.get_int("to") == static_cast<int64_t>(DType::boolean))
    operation.function = is_nonzero;
  if ((operation.function == min || operation.function == max) && inputs.size() != 2) return std::nullopt;
  if (node.is("Clip")) {
    for (size_t i = 1; i < inputs.size(); ++i) {
      if (inputs[i] == nullptr) continue;
      const std::optional<float> bound = scalar_value(inputs, i);
      if (!bound) return std::nullopt;
      (i == 1 ? operation.alpha : operation.beta) = *bound;
    }
    arguments = {};
  } else if (operation.function == pow && scalar_value(inputs, 1) == 2.0F) {
    operation.function = mul;
    arguments = {};
  } else if (inputs.size() == 2) {
    for (const size_t i : {1, 0}) {
      const std::optional<float> number = scalar_value(inputs, i);
      const std::optional<Operation> simpler =
          number ? with_number(operation.function, *number, i == 0) : std::nullopt;
      if (simpler) return Program{inputs.size(), {{*simpler, {1 - i, 1 - i, 1 - i}}}};
    }
  }
  return Program{inputs.size(), {{operation, arguments}}};
}

Attributes Program::attributes(DType result) const {
  Ints code;
  std::vector<float> parameters;
  for (const auto& [operation, arguments] : instructions) {
    code.push_back(static_cast<int64_t>(operation.function));
    code.insert(code.end(), arguments.begin(), arguments.end());
    parameters.insert(parameters.end(), {operation.alpha, operation.beta});
  }
  return {{"code", std::move(code)}, {"parameters", std::move(parameters)}, {"to", result}};
}

bool Program::reads(size_t operand) const {
  return std::ranges::any_of(instructions, [&](const Instruction& instruction) {
    return std::ranges::count(instruction.arguments, operand) > 0;
  });
}

std::vector<std::string_view> programmable_operators() {
  std::vector<std::string_view> names;
  for (const Spelling& spelling : kSpellings) names.push_back(spelling.op);
  return names;
}

}  // namespace planish::cpu
