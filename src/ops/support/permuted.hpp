#pragma once

#include "base/fail.hpp"
#include "base/shape.hpp"

namespace planish {

/// Axis i of the result is axis `permutation[i]` of the argument. No permutation changes nothing.
template <class Sizes>
Sizes permuted(const Sizes& sizes, IntSpan permutation) {
  if (permutation.empty()) return sizes;
  require(permutation.size() == sizes.size(), "cannot transpose rank {} by {}", sizes.size(), permutation);
  Sizes result;
  result.reserve(sizes.size());
  for (const int64_t axis : permutation) result.push_back(sizes[normalise_axis(axis, sizes.size())]);
  return result;
}

}  // namespace planish
