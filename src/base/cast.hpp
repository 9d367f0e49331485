#pragma once

#include <cmath>
#include <cstdint>
#include <limits>
#include <type_traits>

namespace planish {

/// One element as Cast converts it: see `convert`.
template <class To, class From>
To cast_element(From value) {
  if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To> && !std::is_same_v<To, bool>) {
    // Narrow types wrap from int32, as the conversion instructions make them do everywhere else.
    using Wide = std::conditional_t<(sizeof(To) < 4), int32_t, To>;
    if (std::isnan(value)) return 0;
    if (value >= static_cast<From>(std::numeric_limits<Wide>::max())) return std::numeric_limits<To>::max();
    if (value <= static_cast<From>(std::numeric_limits<Wide>::min())) return std::numeric_limits<To>::min();
    return static_cast<To>(static_cast<Wide>(value));
  } else {
    return static_cast<To>(value);
  }
}

}  // namespace planish
