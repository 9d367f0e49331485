#include "backends/cuda/steps/chain.hpp"

#include <algorithm>

#include "backends/cuda/kernels/functions.hpp"
#include "base/dtype.hpp"

namespace planish::cuda {
namespace {

bool is_loadable(DType dtype) {
  return is_gpu_float(dtype) || dtype == DType::int64 || dtype == DType::int32 || dtype == DType::uint8 ||
         dtype == DType::int8 || dtype == DType::boolean;
}

/// The form that the kernel without an interpreter takes, if the chain has it.
std::optional<MultiplyAdd> as_multiply_add(const Map& map) {
  const auto is_float_or_unused = [](DType dtype) {
    return is_gpu_float(dtype) || dtype == DType::undefined;
  };
  if (map.grid.sizes[map.grid.rank - 1] % kVector != 0 || !is_gpu_float(map.output_type) ||
      !std::ranges::all_of(map.input_types, is_float_or_unused))
    return std::nullopt;
  MultiplyAdd chain{map, map.instructions[0].arguments[0]};
  std::vector<Instruction> left;
  for (int i = 0; i < map.instruction_count; ++i) {
    Instruction instruction = map.instructions[i];
    auto& [first, second, third] = instruction.arguments;
    // Only Add and Mul are taken with two arguments, and those commute.
    if (second == kLastResult) std::swap(first, second);
    if ((i > 0 && first != kLastResult) || second == kLastResult || third != kNoArgument) return std::nullopt;
    if (instruction.operation.function != "Identity"_fn) left.push_back(instruction);
  }
  auto next = left.begin();
  const auto take_unary = [&] {
    return next != left.end() && next->arguments[1] == kNoArgument ? next++->operation : Operation();
  };
  const auto take_operand_of = [&](Function function) {
    return next != left.end() && next->operation.function == function ? next++->arguments[1] : kNoArgument;
  };
  chain.before = take_unary();
  chain.factor = take_operand_of("Mul"_fn);
  for (int8_t& addend : chain.addends) addend = take_operand_of("Add"_fn);
  chain.after = take_unary();
  return next == left.end() ? std::optional(chain) : std::nullopt;
}

}  // namespace

bool has_function(Function function) {
  return evaluate({function}, 1, 1, 1).is_known;
}

std::optional<Chain> Chain::of(const InferContext& ctx) {
  const Node& node = ctx.node();
  std::optional<Program> program = Program::of(ctx);
  if (!program) return std::nullopt;
  if (node.is(ops::kMap)) return Chain{std::move(*program)};
  // Another backend's Map.
  if (!node.domain.empty()) return std::nullopt;

  const auto can_load = [&](InputRef operand) { return is_loadable(ctx.dtype(operand.index)); };
  const DType to =
      node.is("Cast") ? dtype_from_code(ctx.attrs().get_int("to")) : ctx.dtype(node.is("Where") ? 1 : 0);
  // Floats hold booleans exactly, so only whole numbers need integer arithmetic.
  const bool is_integral = node.is("Cast") ? is_integer(ctx.dtype(0)) && !is_float(to) : is_integer(to);
  const Function function = program->instructions[0].operation.function;
  const bool has_kernel =
      is_integral ? evaluate_exact<int64_t>(function, 1, 1, 1).is_known : has_function(function);
  if (!has_kernel || !is_loadable(to) || !std::ranges::all_of(program->operands, can_load))
    return std::nullopt;
  return Chain{std::move(*program), is_integral};
}

bool Chain::fits(const Program& program) {
  const auto operand_count = static_cast<int>(program.operands.size());
  int last_result = operand_count - 1;
  for (const Program::Instruction& instruction : program.instructions) {
    const auto is_older_result = [&](int argument) {
      return argument >= operand_count && argument < last_result;
    };
    if (std::ranges::any_of(instruction.arguments, is_older_result)) return false;
    ++last_result;
  }
  return operand_count <= kMaxInputs && program.instructions.size() <= kMaxInstructions;
}

Work Chain::over(std::span<const Fact* const> operands, const Fact& result) const {
  require(fits(program), "the program is no chain");
  const Shape shape = to_shape(*result.shape);
  Map map{.output_type = result.dtype, .is_integral = is_integral};
  std::vector<Ints> strides(operands.size(), Ints(shape.size()));
  for (const auto& [operation, arguments] : program.instructions) {
    Instruction& instruction = map.instructions[map.instruction_count++] = {operation};
    for (size_t i = 0; i < arguments.size() && arguments[i] != Program::kUnused; ++i) {
      const int argument = arguments[i];
      const bool is_operand = argument < std::ssize(operands);
      instruction.arguments[i] = is_operand ? static_cast<int8_t>(argument) : kLastResult;
      if (!is_operand) continue;
      strides[argument] = broadcast_strides(to_shape(*operands[argument]->shape), shape);
      map.input_types[argument] = operands[argument]->dtype;
    }
  }
  map.grid = grid_of(shape, strides);
  map.has_lanes = !is_integral && map.grid.sizes[map.grid.rank - 1] % kLanes == 0;
  if (const std::optional<MultiplyAdd> plain = as_multiply_add(map)) return *plain;
  return map;
}

Recipes describe_chain(const BindRequest& request) {
  const Chain chain = Chain::of(request.facts()).value();
  std::vector<const Fact*> facts;
  std::vector<Operand> inputs;
  for (const InputRef operand : chain.program.operands) {
    facts.push_back(request.inputs[operand.index]);
    inputs.push_back(Operand::input(operand));
  }
  return {{"map", {{chain.over(facts, request.outputs[0]), inputs}}}};
}

}  // namespace planish::cuda
