#pragma once

#include "planish/verify.hpp"

namespace planish {

/// For results that have been rounded to this type.
double default_tolerance(DType dtype);

/// By the rule of `VerifyOptions::tolerance`. The name is left empty.
OutputComparison compare_values(const Value& actual, const Value& expected, std::optional<double> tolerance);

/// How far one output is from what it should be over several runs, by the rule of `OutputError::error`.
class Deviation {
 public:
  void add(const Value& actual, const Value& expected);
  /// For a result that cannot be compared at all.
  void add_unlike();
  double relative() const;

 private:
  /// Sums of squares for floats, and otherwise counts.
  double difference_ = 0;
  double size_ = 0;
  bool is_squared_ = false;
};

}  // namespace planish
