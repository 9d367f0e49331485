// How LinearAttention lays out its inputs, for backends as well as for its own kernel.
#pragma once

#include <algorithm>

#include "base/fail.hpp"
#include "graph/attributes.hpp"

namespace planish::linear_attention {

inline constexpr size_t kQuery = 0, kKey = 1, kValue = 2, kPastState = 3, kDecay = 4, kBeta = 5;

struct HeadCounts {
  explicit HeadCounts(const Attributes& attrs)
      : query(attrs.get_int("q_num_heads")),
        key(attrs.get_int("kv_num_heads")),
        value(attrs.get_int("v_num_heads", 0)) {
    require(query > 0 && key > 0 && value >= 0 &&
                (value == 0 ? query % key == 0 : query == key && value % key == 0),
            "cannot match {} query heads, {} key heads and {} value heads", query, key, value);
    if (value == 0) value = key;
  }

  int64_t output() const { return std::max(query, value); }

  int64_t query;
  int64_t key;
  /// There is one state for each.
  int64_t value;
};

}  // namespace planish::linear_attention
