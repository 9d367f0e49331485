#include "passes/quantisation/compensation.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace planish::qdq {

TapRounder::TapRounder(const Shape& kernel, const Ints& dilations, double correlation)
    : shares_(element_count(kernel)) {
  if (!(std::abs(correlation) <= 1)) return;
  const Ints strides = strides_of(kernel);
  for (int64_t tap = 0; tap < std::ssize(shares_); ++tap) {
    // The best guess at a pixel from later ones: add the next along each axis, and take off the diagonals.
    std::vector<Share> terms{{tap, -1}};
    for (size_t axis = 0; axis < kernel.size(); ++axis) {
      if (tap / strides[axis] % kernel[axis] + 1 == kernel[axis]) continue;
      const auto factor = static_cast<float>(-std::pow(correlation, dilations.empty() ? 1 : dilations[axis]));
      for (size_t i = 0, count = terms.size(); i < count; ++i)
        terms.push_back({terms[i].tap + strides[axis], terms[i].weight * factor});
    }
    shares_[tap].assign(terms.begin() + 1, terms.end());
  }
}

void TapRounder::round(std::span<float> levels, int64_t count, float limit) const {
  // Adding this leaves no fraction.
  constexpr float kRounder = 0x1.8p23F;
  std::vector<float> owed(shares_.size());
  const auto round_kernel = [&](float* level) {
    for (size_t tap = 0; tap < shares_.size(); ++tap) {
      float& own = level[tap * count];
      const float wanted = own + std::exchange(owed[tap], 0);
      own = std::clamp(std::abs(own) > limit - 1e-3F ? own : wanted, -limit, limit) + kRounder - kRounder;
      for (const auto [later, weight] : shares_[tap]) owed[later] += weight * (wanted - own);
    }
  };
  for (size_t start = 0; start < levels.size(); start += shares_.size() * count) {
    for (int64_t i = 0; i < count; ++i) round_kernel(&levels[start + i]);
  }
}

}  // namespace planish::qdq
