#pragma once

#include <cstdint>

namespace planish {

/// SplitMix64's finaliser, which makes neighbouring numbers look unrelated.
constexpr uint64_t mix(uint64_t bits) {
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return bits ^ (bits >> 31);
}

}  // namespace planish
