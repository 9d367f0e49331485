// Elementwise functions, as fused kernels on every backend know them. GPU code includes this too.
#pragma once

#include <cstdint>
#include <string_view>

#include "base/fields.hpp"

namespace planish {

/// A function of up to three values, in which true is 1 and false is 0. It is a hash of its operator's name,
/// so a kernel can say `case "Tanh"_fn`, and no list of functions is kept anywhere. These differ from their
/// operators, or have none:
///
///     Identity   Cast, unless to bool        Clip       to [alpha, beta]; also Relu of floats
///     ToBool     x != 0                      Affine     x * alpha + beta
///     Square     x * x                       GeluTanh   Gelu by the tanh approximation
///     FMod       Mod with `fmod`             IsInf      x is alpha or beta
///     ShiftLeft, ShiftRight: BitShift
enum class Function : uint32_t {};

/// By FNV-1a. A test shows that no two operators collide.
constexpr Function function_named(std::string_view name) {
  uint32_t hash = 2166136261U;
  for (const char letter : name) hash = (hash ^ static_cast<uint8_t>(letter)) * 16777619U;
  return Function{hash};
}

consteval Function operator""_fn(const char* name, size_t length) {
  return function_named({name, length});
}

/// `alpha` and `beta` are the operator's `OpDef::parameters`.
struct Operation {
  Function function = function_named("Identity");
  float alpha = 0;
  float beta = 0;
  bool operator==(const Operation&) const = default;
  PLANISH_FIELDS(function, alpha, beta)
};

}  // namespace planish
