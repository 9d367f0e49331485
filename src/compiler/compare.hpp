#pragma once

#include "planish/verify.hpp"

namespace planish {

/// For results that have been rounded to this type.
double default_tolerance(DType dtype);

/// What an element's error is a fraction of.
enum class ErrorScale : uint8_t {
  /// The tensor's largest value. For checks that refuse a build, where a false alarm costs the most.
  largest,
  /// The size of the values around it, by the rule of `VerifyOptions::tolerance`.
  local,
};

/// The name is left empty.
OutputComparison compare_values(const Value& actual, const Value& expected, std::optional<double> tolerance,
                                ErrorScale scale = ErrorScale::largest);

/// The items of a sequence, or the keys and the values of a map.
std::vector<Value> items_of(const Value& value);

/// For tensors of one type and shape. Floats must have the same bits.
bool is_same_at(int64_t index, const Tensor& actual, const Tensor& expected);

}  // namespace planish
