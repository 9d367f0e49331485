#pragma once

#include <cmath>
#include <numbers>

#include "graph/operator.hpp"
#include "ops/support/mix.hpp"

namespace planish {

/// The numbers that one run of a random operator draws, from SplitMix64.
class Generator {
 public:
  explicit Generator(const KernelContext& ctx) : state_(ctx.environment().next_seed(ctx.node())) {}

  /// As if it had given `drawn` numbers already, so that threads can share a series. For `normal` that must
  /// be even.
  Generator(uint64_t seed, int64_t drawn) : state_(seed + static_cast<uint64_t>(drawn) * kIncrement) {}

  /// A multiple of 2^-bits in [0, 1).
  double uniform(int bits = 53) {
    state_ += kIncrement;
    return static_cast<double>(static_cast<int64_t>(mix(state_) >> (64 - bits) << (53 - bits))) * 0x1p-53;
  }

  /// The Box-Muller transform makes two at a time.
  double normal() {
    has_spare_ = !has_spare_;
    if (!has_spare_) return spare_;
    const double radius = std::sqrt(-2 * std::log(1 - uniform()));
    const double angle = 2 * std::numbers::pi * uniform();
    spare_ = radius * std::sin(angle);
    return radius * std::cos(angle);
  }

 private:
  static constexpr uint64_t kIncrement = 0x9e3779b97f4a7c15;

  uint64_t state_;
  double spare_ = 0;
  bool has_spare_ = false;
};

}  // namespace planish
