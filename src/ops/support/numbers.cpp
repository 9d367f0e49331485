#include "ops/support/numbers.hpp"

#include <numbers>

namespace planish {

void require_type(const InferContext& ctx, size_t input, Takes takes) {
  const DType dtype = ctx.dtype(input);
  const auto expect = [&](bool fits, std::string_view wanted) {
    require(fits || dtype == DType::undefined, "input {} must be {}, but is {}", input, wanted, dtype);
  };
  const bool is_number = is_float(dtype) || is_integer(dtype);
  const bool is_bool = dtype == DType::boolean;
  switch (takes) {
    case Takes::floats:
      return ctx.require_float(input);
    case Takes::integers:
      return expect(is_integer(dtype), "an integer type");
    case Takes::booleans:
      return expect(is_bool, "bool");
    case Takes::numbers:
      return expect(is_number, "a real number type");
    case Takes::numbers_or_booleans:
      return expect(is_number || is_bool, "a real number type or bool");
    case Takes::anything_comparable:
      return expect(is_number || is_bool || dtype == DType::string, "a real number type, bool or string");
  }
}

double log_add_exp(double a, double b) {
  // Equal infinities have no difference.
  if (a == b) return a + std::numbers::ln2;
  return larger(a, b) + std::log1p(std::exp(-std::abs(a - b)));
}

}  // namespace planish
