// The protocol's names for element types.
#pragma once

#include <algorithm>
#include <array>

#include "planish/dtype.hpp"

namespace planish::server {

inline constexpr std::array<std::pair<std::string_view, DType>, 14> kDatatypes{{{"BOOL", DType::boolean},
                                                                                {"UINT8", DType::uint8},
                                                                                {"UINT16", DType::uint16},
                                                                                {"UINT32", DType::uint32},
                                                                                {"UINT64", DType::uint64},
                                                                                {"INT8", DType::int8},
                                                                                {"INT16", DType::int16},
                                                                                {"INT32", DType::int32},
                                                                                {"INT64", DType::int64},
                                                                                {"FP16", DType::float16},
                                                                                {"BF16", DType::bfloat16},
                                                                                {"FP32", DType::float32},
                                                                                {"FP64", DType::float64},
                                                                                {"BYTES", DType::string}}};

/// Empty if the protocol lacks it.
inline std::string_view datatype_of(DType dtype) {
  const auto* const found =
      std::ranges::find_if(kDatatypes, [&](const auto& entry) { return entry.second == dtype; });
  return found != kDatatypes.end() ? found->first : "";
}

/// `undefined` for any other name.
inline DType dtype_named(std::string_view datatype) {
  const auto* const found =
      std::ranges::find_if(kDatatypes, [&](const auto& entry) { return entry.first == datatype; });
  return found != kDatatypes.end() ? found->second : DType::undefined;
}

/// Calls `visit` with a zero of the C++ type. The 16-bit floats have none, and are given as float.
template <class Visit>
void with_element_type(DType dtype, Visit visit) {
  const auto is_visited = [&](auto zero) {
    return dtype == dtype_of<decltype(zero)>() && (visit(zero), true);
  };
  const auto is_any = [&](auto... zeros) { return (is_visited(zeros) || ...); };
  if (!is_any(false, uint8_t{}, uint16_t{}, uint32_t{}, uint64_t{}, int8_t{}, int16_t{}, int32_t{}, int64_t{},
              0.0))
    visit(0.0F);
}

}  // namespace planish::server
