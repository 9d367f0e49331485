#include "backends/cuda/steps/chain.hpp"

#include <algorithm>
#include <cmath>

#include "base/convert.hpp"
#include "base/dtype.hpp"

namespace planish::cuda {
namespace {

using F = Function;

/// An operator, with its attributes' defaults.
struct Spelling {
  std::string_view op;
  Operation operation;
};

constexpr auto kSpellings = std::to_array<Spelling>({
    {"Abs", {F::abs}},
    {"Add", {F::add}},
    {"And", {F::both}},
    {"Cast", {F::copy}},
    {"Ceil", {F::ceil}},
    {"Clip", {F::clip, -INFINITY, INFINITY}},
    {"Cos", {F::cos}},
    {"Div", {F::div}},
    {"Elu", {F::elu, 1}},
    {"Equal", {F::equal}},
    {"Erf", {F::erf}},
    {"Exp", {F::exp}},
    {"Floor", {F::floor}},
    {"Gelu", {F::gelu}},
    {"Greater", {F::greater}},
    {"GreaterOrEqual", {F::greater_or_equal}},
    {"HardSigmoid", {F::hard_sigmoid, 0.2F, 0.5F}},
    {"HardSwish", {F::hard_swish}},
    {"IsNaN", {F::is_nan}},
    {"LeakyRelu", {F::leaky_relu, 0.01F}},
    {"Less", {F::less}},
    {"LessOrEqual", {F::less_or_equal}},
    {"Log", {F::log}},
    {"Max", {F::max}},
    {"Min", {F::min}},
    {"Mish", {F::mish}},
    {"Mul", {F::mul}},
    {"Neg", {F::neg}},
    {"Not", {F::negation}},
    {"Or", {F::either}},
    {"PRelu", {F::prelu}},
    {"Pow", {F::pow}},
    {"Reciprocal", {F::reciprocal}},
    {"Relu", {F::clip, 0, INFINITY}},
    {"Round", {F::round}},
    {"Sigmoid", {F::sigmoid}},
    {"Sin", {F::sin}},
    {"Softplus", {F::softplus}},
    {"Sqrt", {F::sqrt}},
    {"Sub", {F::sub}},
    {"Swish", {F::swish, 1}},
    {"Tanh", {F::tanh}},
    {"Where", {F::where}},
    {"Xor", {F::just_one}},
});

bool is_loadable(DType dtype) {
  return is_gpu_float(dtype) || dtype == DType::int64 || dtype == DType::int32 || dtype == DType::uint8 ||
         dtype == DType::boolean;
}

std::optional<Instruction> instruction_for(const InferContext& ctx) {
  const Node& node = ctx.node();
  const auto found = std::ranges::find(kSpellings, node.op, &Spelling::op);
  if (!node.domain.empty() || found == kSpellings.end()) return std::nullopt;
  Instruction instruction{found->operation, {0, kNoArgument, kNoArgument}};
  Operation& operation = instruction.operation;
  if (operation.function == F::clip) {
    for (size_t i = 1; i < ctx.input_count(); ++i) {
      if (!ctx.has_input(i)) continue;
      if (!ctx.fact(i).constant) return std::nullopt;
      (i == 1 ? operation.alpha : operation.beta) = static_cast<float>(to_double(ctx.constant(i)));
    }
    return instruction;
  }
  for (size_t i = 1; i < ctx.input_count(); ++i) instruction.arguments[i] = static_cast<int8_t>(i);
  operation.alpha = node.attrs.get_float("alpha", operation.alpha);
  operation.beta = node.attrs.get_float("beta", operation.beta);
  if (node.attrs.get_string("approximate", "none") == "tanh" && operation.function == F::gelu)
    operation.function = F::gelu_by_tanh;
  return instruction;
}

// An instruction is saved as its function, its two parameters and its three arguments.
constexpr size_t kSavedFields = 6;

Operation saved_operation(const float* fields) {
  return {static_cast<Function>(fields[0]), fields[1], fields[2]};
}

Chain saved_chain(const InferContext& ctx) {
  const std::vector<float>& fields = ctx.attrs().get_floats("instructions");
  require(fields.size() <= kMaxInstructions * kSavedFields && ctx.input_count() <= kMaxInputs,
          "the chain is too long");
  Chain chain;
  for (size_t at = 0; at + kSavedFields <= fields.size(); at += kSavedFields) {
    Instruction& instruction = chain.instructions.emplace_back(Instruction{saved_operation(&fields[at])});
    for (size_t i = 0; i < 3; ++i) instruction.arguments[i] = static_cast<int8_t>(fields[at + 3 + i]);
  }
  return chain;
}

}  // namespace

std::optional<Chain> Chain::of(const InferContext& ctx) {
  if (ctx.node().is(ops::kMap)) return saved_chain(ctx);
  const std::optional<Instruction> instruction = instruction_for(ctx);
  if (!instruction) return std::nullopt;
  const Function function = instruction->operation.function;
  const DType to = function == F::copy ? dtype_from_code(ctx.attrs().get_int("to"))
                                       : ctx.dtype(function == F::where ? 1 : 0);
  for (size_t i = 0; i < ctx.input_count(); ++i) {
    if (ctx.has_input(i) && !is_loadable(ctx.dtype(i))) return std::nullopt;
  }
  // Floats hold booleans exactly, so only whole numbers need integer arithmetic.
  const bool is_integral = function == F::copy ? is_integer(ctx.dtype(0)) && !is_float(to) : is_integer(to);
  if (!is_loadable(to) || (is_integral && function > F::where)) return std::nullopt;
  return Chain{{*instruction}, is_integral};
}

Attributes Chain::attributes(DType result) const {
  std::vector<float> fields;
  for (const auto& [operation, arguments] : instructions) {
    fields.insert(fields.end(), {static_cast<float>(operation.function), operation.alpha, operation.beta});
    fields.insert(fields.end(), arguments, arguments + 3);
  }
  return {{"instructions", fields}, {"to", result}};
}

Map Chain::over(std::span<const Fact* const> inputs, const Fact& result) const {
  const Shape shape = to_shape(*result.shape);
  Map map{.instruction_count = static_cast<int32_t>(instructions.size()),
          .output_type = result.dtype,
          .is_integral = is_integral};
  std::ranges::copy(instructions, map.instructions);
  std::vector<Ints> strides(inputs.size(), Ints(shape.size()));
  for (const Instruction& instruction : instructions) {
    for (const int8_t input : instruction.arguments) {
      if (input < 0) continue;
      strides.at(input) = broadcast_strides(to_shape(*inputs[input]->shape), shape);
      map.input_types[input] = inputs[input]->dtype;
    }
  }
  map.grid = grid_of(shape, strides);
  map.has_lanes = !is_integral && map.grid.sizes[map.grid.rank - 1] % kLanes == 0;
  return map;
}

Operation activation_of(const Attributes& attrs) {
  const std::vector<float>& fields = attrs.get_floats("activation");
  return fields.size() == 3 ? saved_operation(fields.data()) : Operation();
}

Attribute activation_attribute(const Operation& operation) {
  return {"activation", std::vector{static_cast<float>(operation.function), operation.alpha, operation.beta}};
}

void infer_map(InferContext& ctx) {
  ctx.set_dtype(0, dtype_from_code(ctx.attrs().get_int("to")));
  Dims shape;
  for (size_t i = 0; i < ctx.input_count(); ++i) shape = broadcast(shape, ctx.shape(i));
  ctx.set_shape(0, std::move(shape));
}

Recipes describe_chain(const BindRequest& request) {
  const Map map = Chain::of(request.facts()).value().over(request.inputs, request.outputs[0]);
  std::vector<Operand> inputs = inputs_of(request);
  if (request.node.is("Clip")) inputs.resize(1);
  return {{"map", {{map, inputs}}}};
}

}  // namespace planish::cuda
