// The elementwise functions that the GPU has. Lowering includes this too, to learn which those are.
#pragma once

#include <cmath>

#include "backends/cuda/kernels/work.hpp"

namespace planish::cuda {

/// Unlike fmax and fmin, these pass NaN on.
template <class Number>
PLANISH_ANYWHERE Number larger(Number a, Number b) {
  return a > b || a != a ? a : b;
}

template <class Number>
PLANISH_ANYWHERE Number smaller(Number a, Number b) {
  return a < b || a != a ? a : b;
}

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
PLANISH_ANYWHERE Evaluated<float> evaluate(Operation operation, float x, float y, float z) {
  constexpr float kRootOfHalf = 0.70710678F;
  constexpr float kRootOfEightOverPi = 1.59576912F;
  const float alpha = operation.alpha;
  switch (operation.function) {
    case "Affine"_fn:
      return {x * alpha + operation.beta};
    case "Clip"_fn:
      return {clipped(x, alpha, operation.beta)};
    case "Saturate"_fn:  // A Clip that makes NaN its lower bound, as QuantizeLinear does.
      return {fminf(fmaxf(x, alpha), operation.beta)};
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

}  // namespace planish::cuda
