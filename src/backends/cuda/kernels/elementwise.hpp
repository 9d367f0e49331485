// Elementwise chains. Like the other kernels in which each thread makes its own part of the output, each has
// an `item_count`, and a `compute` for one item.
#pragma once

#include "backends/cuda/kernels/elements.hpp"

namespace planish::cuda {

/// Inlined into every lane of every kernel, all the formulas would multiply the size of the module.
[[gnu::noinline]] __device__ inline float evaluate_out_of_line(Operation operation, float x, float y,
                                                               float z) {
  return evaluate(operation, x, y, z).value;
}

/// The commonest functions are spared the call.
PLANISH_DEVICE float apply(const Operation& operation, float x, float y = 0, float z = 0) {
  if (operation.function == "Identity"_fn) return x;
  if (operation.function == "Add"_fn) return x + y;
  if (operation.function == "Mul"_fn) return x * y;
  if (operation.function == "Affine"_fn) return x * operation.alpha + operation.beta;
  if (operation.function == "Clip"_fn) return clipped(x, operation.alpha, operation.beta);
  return evaluate_out_of_line(operation, x, y, z);
}

PLANISH_DEVICE int64_t apply(const Operation& operation, int64_t x, int64_t y, int64_t z) {
  return evaluate_exact(operation.function, x, y, z).value;
}

/// With the function known to the compiler, only its formula is left of `evaluate`.
template <Function kFunction, int kCount>
PLANISH_DEVICE bool activate_if(const Operation& operation, Pack<float, kCount>& values) {
  if (operation.function != kFunction) return false;
  PLANISH_UNROLL
  for (float& x : values.lanes) x = evaluate({kFunction, operation.alpha, operation.beta}, x, 0, 0).value;
  return true;
}

/// A function of one value, chosen once for all the lanes.
template <int kCount>
PLANISH_DEVICE void activate(const Operation& operation, Pack<float, kCount>& values) {
  if (operation.function == "Identity"_fn || activate_if<"Clip"_fn>(operation, values) ||
      activate_if<"Affine"_fn>(operation, values) || activate_if<"Gelu"_fn>(operation, values) ||
      activate_if<"Swish"_fn>(operation, values) || activate_if<"HardSwish"_fn>(operation, values))
    return;
  PLANISH_UNROLL
  for (float& x : values.lanes) x = evaluate_out_of_line(operation, x, 0, 0);
}

template <class Number, int kCount, bool kAnyType>
PLANISH_DEVICE Pack<Number, kCount> load_operand(const Map& map, const Operands& operands, int input,
                                                 uint32_t position) {
  const int32_t offset = map.grid.offset(input, position);
  if (kCount == 1 || map.grid.strides[input][map.grid.rank - 1] != 0)
    return load_lanes<Number, kCount, kAnyType>(map.input_types[input], operands.inputs[input], offset);
  const auto only = load_lanes<Number, 1, kAnyType>(map.input_types[input], operands.inputs[input], offset);
  Pack<Number, kCount> spread;
  for (Number& lane : spread.lanes) lane = only.lanes[0];
  return spread;
}

template <class Number, int kCount>
PLANISH_DEVICE void interpret(const Map& map, const Operands& operands, uint32_t position) {
  Pack<Number, kCount> result{};
  const auto argument = [&](int input) {
    return input < 0 ? result : load_operand<Number, kCount, true>(map, operands, input, position);
  };
  for (int step = 0; step < map.instruction_count; ++step) {
    const Instruction& instruction = map.instructions[step];
    const auto x = argument(instruction.arguments[0]);
    const auto y = argument(instruction.arguments[1]);
    const auto z = argument(instruction.arguments[2]);
    PLANISH_UNROLL
    for (int i = 0; i < kCount; ++i)
      result.lanes[i] = apply(instruction.operation, x.lanes[i], y.lanes[i], z.lanes[i]);
  }
  store_lanes<true>(map.output_type, operands.output, static_cast<int32_t>(position), result);
}

PLANISH_ANYWHERE uint32_t item_count(const Map& map) {
  return map.grid.count / (map.has_lanes ? kLanes : 1);
}

PLANISH_DEVICE void compute(const Map& map, const Operands& operands, uint32_t item) {
  if (map.has_lanes) return interpret<float, kLanes>(map, operands, item * kLanes);
  map.is_integral ? interpret<int64_t, 1>(map, operands, item) : interpret<float, 1>(map, operands, item);
}

PLANISH_ANYWHERE uint32_t item_count(const MultiplyAdd& chain) {
  return chain.map.grid.count / kVector;
}

PLANISH_DEVICE void compute(const MultiplyAdd& chain, const Operands& operands, uint32_t item) {
  const auto operand = [&](int input) {
    return load_operand<float, kVector, false>(chain.map, operands, input, item * kVector);
  };
  Vector result = operand(chain.x);
  activate(chain.before, result);
  if (chain.factor != kNoArgument) {
    const Vector factor = operand(chain.factor);
    for (int i = 0; i < kVector; ++i) result.lanes[i] *= factor.lanes[i];
  }
  for (const int input : chain.addends) {
    if (input == kNoArgument) break;
    const Vector addend = operand(input);
    for (int i = 0; i < kVector; ++i) result.lanes[i] += addend.lanes[i];
  }
  activate(chain.after, result);
  store_lanes(chain.map.output_type, operands.output, static_cast<int32_t>(item * kVector), result);
}

}  // namespace planish::cuda
