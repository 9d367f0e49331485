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

  /// A multiple of 2^-bits in [0, 1).
  double uniform(int bits = 53) {
    state_ += 0x9e3779b97f4a7c15;
    return static_cast<double>(mix(state_) >> (64 - bits)) / static_cast<double>(uint64_t{1} << bits);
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
  uint64_t state_;
  double spare_ = 0;
  bool has_spare_ = false;
};

}  // namespace planish
