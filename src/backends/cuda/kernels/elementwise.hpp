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

template <class Number>
PLANISH_ANYWHERE Number apply_exact(Function function, Number x, Number y, Number z) {
  // Integers wrap.
  using Ring = std::conditional_t<std::is_integral_v<Number>, uint64_t, Number>;
  switch (function) {
    case Function::add:
      return static_cast<Number>(static_cast<Ring>(x) + static_cast<Ring>(y));
    case Function::sub:
      return static_cast<Number>(static_cast<Ring>(x) - static_cast<Ring>(y));
    case Function::mul:
      return static_cast<Number>(static_cast<Ring>(x) * static_cast<Ring>(y));
    case Function::min:
      return smaller(x, y);
    case Function::max:
      return larger(x, y);
    case Function::equal:
      return x == y;
    case Function::less:
      return x < y;
    case Function::less_or_equal:
      return x <= y;
    case Function::greater:
      return x > y;
    case Function::greater_or_equal:
      return x >= y;
    case Function::both:
      return x != 0 && y != 0;
    case Function::either:
      return x != 0 || y != 0;
    case Function::just_one:
      return (x != 0) != (y != 0);
    case Function::negation:
      return x == 0;
    case Function::where:
      return x != 0 ? y : z;
    default:
      return x;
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

PLANISH_OUT_OF_LINE float apply_any(Operation operation, float x, float y, float z) {
  constexpr float kRootOfHalf = 0.70710678F;
  constexpr float kRootOfEightOverPi = 1.59576912F;
  const float alpha = operation.alpha;
  switch (operation.function) {
    case Function::div:
      return x / y;
    case Function::pow:
      return y == 2 ? x * x : powf(x, y);
    case Function::prelu:
      return x >= 0 ? x : x * y;
    case Function::abs:
      return fabsf(x);
    case Function::neg:
      return -x;
    case Function::sqrt:
      return sqrtf(x);
    case Function::reciprocal:
      return 1 / x;
    case Function::exp:
      return expf(x);
    case Function::log:
      return logf(x);
    case Function::sin:
      return sinf(x);
    case Function::cos:
      return cosf(x);
    case Function::erf:
      return erff(x);
    case Function::tanh:
      return tanhf(x);
    case Function::sigmoid:
      return sigmoid(x);
    case Function::floor:
      return floorf(x);
    case Function::ceil:
      return ceilf(x);
    case Function::round:
      return rintf(x);
    case Function::gelu:
      return x * erfcf(-x * kRootOfHalf) / 2;
    case Function::gelu_by_tanh:
      return x * sigmoid(kRootOfEightOverPi * (x + 0.044715F * x * x * x));
    case Function::swish:
      return x * sigmoid(alpha * x);
    case Function::hard_swish:
      return x * clipped(x / 6 + 0.5F, 0, 1);
    case Function::hard_sigmoid:
      return clipped(alpha * x + operation.beta, 0, 1);
    case Function::leaky_relu:
      return x < 0 ? alpha * x : x;
    case Function::elu:
      return x < 0 ? alpha * expm1f(x) : x;
    case Function::softplus:
      return softplus(x);
    case Function::mish:
      return x * tanhf(softplus(x));
    case Function::is_nan:
      return x != x ? 1.0F : 0.0F;
    default:
      return apply_exact(operation.function, x, y, z);
  }
}

PLANISH_ANYWHERE float apply(const Operation& operation, float x, float y = 0, float z = 0) {
  if (operation.function == Function::copy) return x;
  if (operation.function == Function::add) return x + y;
  if (operation.function == Function::mul) return x * y;
  if (operation.function == Function::clip) return clipped(x, operation.alpha, operation.beta);
  return apply_any(operation, x, y, z);
}

PLANISH_ANYWHERE int64_t apply(const Operation& operation, int64_t x, int64_t y, int64_t z) {
  return apply_exact(operation.function, x, y, z);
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
