#pragma once

#include <bit>
#include <cstdint>
#include <type_traits>

namespace planish::cpu {

/// An unsigned number in the order of the values. The two zeros are equal, and every NaN comes last.
template <class T>
uint64_t key_of(T value) {
  using Bits = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
  constexpr Bits kTop = Bits{1} << (8 * sizeof(T) - 1);
  if constexpr (std::is_integral_v<T>) return static_cast<Bits>(value) ^ kTop;
  if (value != value) return static_cast<Bits>(~Bits{0});
  const auto bits = std::bit_cast<Bits>(value);
  return value < 0 ? static_cast<Bits>(~bits) : bits | kTop;
}

}  // namespace planish::cpu
