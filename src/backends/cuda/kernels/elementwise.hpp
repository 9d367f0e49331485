// Kernels in which each thread makes its own part of the output from a few inputs. Each has an `item_count`,
// and a `compute` for one item.
#pragma once

#include "backends/cuda/kernels/elements.hpp"

#ifdef __CUDACC__
// Inlined into every lane of every kernel, the long formulas would multiply the size of the module.
#define PLANISH_OUT_OF_LINE __host__ __device__ __noinline__ inline
#else
#define PLANISH_OUT_OF_LINE inline
#endif

namespace planish::cuda {

/// The switches below are the only record of which functions the GPU has, so they also say when it lacks one.
template <class Number>
struct Evaluated {
  Number value;
  bool is_known = true;
};

/// The functions that serve integers too.
template <class Number>
PLANISH_ANYWHERE Evaluated<Number> evaluate_exact(Function function, Number x, Number y, Number z) {
  // Integers wrap.
  using Ring = std::conditional_t<std::is_integral_v<Number>, uint64_t, Number>;
  const auto truth = [](bool is_true) { return Evaluated<Number>{static_cast<Number>(is_true)}; };
  switch (function) {
    case "Identity"_fn:
      return {x};
    case "ToBool"_fn:
      return truth(x != 0);
    case "Add"_fn:
      return {static_cast<Number>(static_cast<Ring>(x) + static_cast<Ring>(y))};
    case "Sub"_fn:
      return {static_cast<Number>(static_cast<Ring>(x) - static_cast<Ring>(y))};
    case "Mul"_fn:
      return {static_cast<Number>(static_cast<Ring>(x) * static_cast<Ring>(y))};
    case "Min"_fn:
      return {smaller(x, y)};
    case "Max"_fn:
      return {larger(x, y)};
    case "Equal"_fn:
      return truth(x == y);
    case "Less"_fn:
      return truth(x < y);
    case "LessOrEqual"_fn:
      return truth(x <= y);
    case "Greater"_fn:
      return truth(x > y);
    case "GreaterOrEqual"_fn:
      return truth(x >= y);
    case "And"_fn:
      return truth(x != 0 && y != 0);
    case "Or"_fn:
      return truth(x != 0 || y != 0);
    case "Xor"_fn:
      return truth((x != 0) != (y != 0));
    case "Not"_fn:
      return truth(x == 0);
    case "Where"_fn:
      return {x != 0 ? y : z};
    default:
      return {x, false};
  }
}

PLANISH_ANYWHERE float clipped(float x, float low, float high) {
  return smaller(larger(x, low), high);
}

PLANISH_ANYWHERE float sigmoid(float x) {
  return 1 / (1 + expf(-x));
}

PLANISH_ANYWHERE float softplus(float x) {
  return larger(x, 0.0F) + log1pf(expf(-fabsf(x)));
}

/// An elementwise operator runs on the GPU, and can be fused there, once it has a case here.
PLANISH_OUT_OF_LINE Evaluated<float> evaluate(Operation operation, float x, float y, float z) {
  constexpr float kRootOfHalf = 0.70710678F;
  constexpr float kRootOfEightOverPi = 1.59576912F;
  const float alpha = operation.alpha;
  switch (operation.function) {
    case "Affine"_fn:
      return {x * alpha + operation.beta};
    case "Clip"_fn:
      return {clipped(x, alpha, operation.beta)};
    case "Square"_fn:
      return {x * x};
    case "Div"_fn:
      return {x / y};
    case "Pow"_fn:
      return {y == 2 ? x * x : powf(x, y)};
    case "PRelu"_fn:
      return {x >= 0 ? x : x * y};
    case "Abs"_fn:
      return {fabsf(x)};
    case "Neg"_fn:
      return {-x};
    case "Sqrt"_fn:
      return {sqrtf(x)};
    case "Reciprocal"_fn:
      return {1 / x};
    case "Exp"_fn:
      return {expf(x)};
    case "Log"_fn:
      return {logf(x)};
    case "Sin"_fn:
      return {sinf(x)};
    case "Cos"_fn:
      return {cosf(x)};
    case "Erf"_fn:
      return {erff(x)};
    case "Tanh"_fn:
      return {tanhf(x)};
    case "Sigmoid"_fn:
      return {sigmoid(x)};
    case "Floor"_fn:
      return {floorf(x)};
    case "Ceil"_fn:
      return {ceilf(x)};
    case "Round"_fn:
      return {rintf(x)};
    case "Gelu"_fn:
      return {x * erfcf(-x * kRootOfHalf) / 2};
    case "GeluTanh"_fn:
      return {x * sigmoid(kRootOfEightOverPi * (x + 0.044715F * x * x * x))};
    case "Swish"_fn:
      return {x * sigmoid(alpha * x)};
    case "HardSwish"_fn:
      return {x * clipped(x / 6 + 0.5F, 0, 1)};
    case "HardSigmoid"_fn:
      return {clipped(alpha * x + operation.beta, 0, 1)};
    case "LeakyRelu"_fn:
      return {x < 0 ? alpha * x : x};
    case "Elu"_fn:
      return {x < 0 ? alpha * expm1f(x) : x};
    case "Softplus"_fn:
      return {softplus(x)};
    case "Mish"_fn:
      return {x * tanhf(softplus(x))};
    case "IsNaN"_fn:
      return {x != x ? 1.0F : 0.0F};
    default:
      return evaluate_exact(operation.function, x, y, z);
  }
}

/// The commonest functions are spared the call.
PLANISH_ANYWHERE float apply(const Operation& operation, float x, float y = 0, float z = 0) {
  if (operation.function == "Identity"_fn) return x;
  if (operation.function == "Add"_fn) return x + y;
  if (operation.function == "Mul"_fn) return x * y;
  if (operation.function == "Affine"_fn) return x * operation.alpha + operation.beta;
  if (operation.function == "Clip"_fn) return clipped(x, operation.alpha, operation.beta);
  return evaluate(operation, x, y, z).value;
}

PLANISH_ANYWHERE int64_t apply(const Operation& operation, int64_t x, int64_t y, int64_t z) {
  return evaluate_exact(operation.function, x, y, z).value;
}

template <class Number, int kCount>
PLANISH_ANYWHERE void map_lanes(const Map& map, const Operands& operands, uint32_t position) {
  Pack<Number, kCount> result{};
  const auto argument = [&](int input) {
    if (input < 0) return result;
    const int32_t offset = map.grid.offset(input, position);
    if (kCount == 1 || map.grid.strides[input][map.grid.rank - 1] != 0) {
      return load_lanes<Number, kCount, true>(map.input_types[input], operands.inputs[input], offset);
    }
    const Number only =
        load_lanes<Number, 1, true>(map.input_types[input], operands.inputs[input], offset).lanes[0];
    Pack<Number, kCount> spread;
    for (Number& lane : spread.lanes) lane = only;
    return spread;
  };
  for (int step = 0; step < map.instruction_count; ++step) {
    const Instruction& instruction = map.instructions[step];
    const auto x = argument(instruction.arguments[0]);
    const auto y = argument(instruction.arguments[1]);
    const auto z = argument(instruction.arguments[2]);
    for (int i = 0; i < kCount; ++i)
      result.lanes[i] = apply(instruction.operation, x.lanes[i], y.lanes[i], z.lanes[i]);
  }
  store_lanes<true>(map.output_type, operands.output, static_cast<int32_t>(position), result);
}

PLANISH_ANYWHERE uint32_t item_count(const Map& map) {
  return map.grid.count / (map.has_lanes ? kLanes : 1);
}

PLANISH_ANYWHERE void compute(const Map& map, const Operands& operands, uint32_t item) {
  if (map.has_lanes) return map_lanes<float, kLanes>(map, operands, item * kLanes);
  map.is_integral ? map_lanes<int64_t, 1>(map, operands, item) : map_lanes<float, 1>(map, operands, item);
}

/// From input 0 to the output; or zeros, if `from` is negative.
PLANISH_ANYWHERE void move_unit(int32_t unit, const Operands& operands, int32_t from, int32_t to) {
  const auto move = [&](auto zero) {
    using Unit = decltype(zero);
    pack_at<Unit>(operands.output, to).lanes[0] =
        from < 0 ? zero : pack_at<Unit>(operands.inputs[0], from).lanes[0];
  };
  if (unit == 16) return move(Pack<uint32_t, 4>{});
  if (unit == 8) return move(uint64_t{});
  if (unit == 4) return move(uint32_t{});
  unit == 2 ? move(uint16_t{}) : move(uint8_t{});
}

PLANISH_ANYWHERE uint32_t item_count(const Copy& copy) {
  return copy.grid.count;
}

PLANISH_ANYWHERE void compute(const Copy& copy, const Operands& operands, uint32_t item) {
  move_unit(copy.unit, operands, copy.from + copy.grid.offset(0, item), copy.to + copy.grid.offset(1, item));
}

PLANISH_ANYWHERE uint32_t item_count(const Gather& gather) {
  return gather.grid.count;
}

PLANISH_ANYWHERE void compute(const Gather& gather, const Operands& operands, uint32_t item) {
  int32_t from = gather.grid.offset(0, item);
  const int32_t tuple = gather.grid.offset(1, item);
  for (int i = 0; i < gather.tuple_size && from >= 0; ++i) {
    const int64_t index = gather.index_type == DType::int64
                              ? pack_at<int64_t>(operands.inputs[1], tuple + i).lanes[0]
                              : pack_at<int32_t>(operands.inputs[1], tuple + i).lanes[0];
    const int32_t length = gather.lengths[i];
    const bool is_in_range = index >= -length && index < length;
    from = is_in_range ? from + static_cast<int32_t>(index < 0 ? index + length : index) * gather.strides[i]
                       : -1;
  }
  if (from < 0) *operands.fault = 1;
  move_unit(gather.unit, operands, from, static_cast<int32_t>(item));
}

PLANISH_ANYWHERE uint32_t item_count(const Blend& blend) {
  return blend.lines.outer * blend.output_length * blend.lines.inner;
}

PLANISH_ANYWHERE void compute(const Blend& blend, const Operands& operands, uint32_t item) {
  const Lines& lines = blend.lines;
  const uint32_t first_tap = item / lines.inner % blend.output_length * blend.taps;
  const uint32_t start =
      item / lines.inner / blend.output_length * lines.length * lines.inner + item % lines.inner;
  // Unlike 0, this changes nothing that is added to it.
  float sum = -0.0F;
  for (uint32_t tap = first_tap; tap < first_tap + blend.taps; ++tap) {
    const int32_t source = static_cast<const int32_t*>(operands.inputs[1])[tap];
    sum += static_cast<const float*>(operands.inputs[2])[tap] *
           load(blend.input_type, operands.inputs[0], start + source * lines.inner);
  }
  store(blend.output_type, operands.output, item, sum);
}

}  // namespace planish::cuda
