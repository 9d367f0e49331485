#include "compiler/compare.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/convert.hpp"
#include "base/dtype.hpp"
#include "base/local_sizes.hpp"

namespace planish {
namespace {

OutputComparison unlike(std::string mismatch) {
  return {.error = INFINITY, .mismatch = std::move(mismatch)};
}

std::string element_text(const Tensor& tensor, int64_t index) {
  if (tensor.dtype() == DType::string) return text("\"{}\"", tensor.data<std::string>()[index]);
  const Tensor element(tensor.dtype(), {}, element_at(tensor, index), nullptr);
  return is_float(tensor.dtype()) ? text("{:.9g}", to_double(element)) : text("{}", to_int(element));
}

std::string difference_at(int64_t index, const Tensor& actual, const Tensor& expected) {
  Ints position = strides_of(expected.shape());
  for (size_t axis = 0; axis < position.size(); ++axis)
    position[axis] = index / position[axis] % expected.shape()[axis];
  return text("element {} is {}, not {}", to_string(position), element_text(actual, index),
              element_text(expected, index));
}

OutputComparison compare_exactly(const Tensor& actual, const Tensor& expected) {
  OutputComparison result{.compared = expected.size()};
  for (int64_t i = 0; i < expected.size() && result.mismatch.empty(); ++i) {
    if (is_same_at(i, actual, expected)) continue;
    result.error = INFINITY;
    result.mismatch = difference_at(i, actual, expected);
  }
  return result;
}

std::vector<double> error_scales(const std::vector<double>& values, const Shape& shape, double tolerance,
                                 ErrorScale scale) {
  if (scale == ErrorScale::local) return local_sizes(values, shape, tolerance);
  double largest = 0;
  for (const double value : values)
    largest = std::isfinite(value) ? std::max(largest, std::abs(value)) : largest;
  return std::vector<double>(values.size(), largest);
}

OutputComparison compare_floats(const Tensor& actual, const Tensor& expected, double tolerance,
                                ErrorScale scale) {
  const std::vector<double> found = to_doubles(actual);
  const std::vector<double> wanted = to_doubles(expected);
  const std::vector<double> sizes = error_scales(wanted, expected.shape(), tolerance, scale);
  OutputComparison result;
  int64_t worst = 0;
  for (int64_t i = 0; i < expected.size(); ++i) {
    result.compared += std::isfinite(wanted[i]) ? 1 : 0;
    if (found[i] == wanted[i] || (std::isnan(found[i]) && std::isnan(wanted[i]))) continue;
    const double difference = std::abs(found[i] - wanted[i]);
    const double error = std::isfinite(difference) ? difference / sizes[i] : INFINITY;
    if (error <= result.error) continue;
    result.error = error;
    worst = i;
  }
  if (result.error > tolerance || std::isinf(result.error))
    result.mismatch = difference_at(worst, actual, expected);
  return result;
}

OutputComparison compare_tensors(const Tensor& actual, const Tensor& expected,
                                 std::optional<double> tolerance, ErrorScale scale) {
  const DType dtype = expected.dtype();
  if (actual.dtype() != dtype || actual.shape() != expected.shape()) {
    return unlike(text("it is {}{}, not {}{}", actual.dtype(), actual.shape(), dtype, expected.shape()));
  }
  if (is_complex(dtype)) {
    const Shape pairs{expected.size(), 2};
    return compare_tensors(real_parts(actual).reshaped(pairs), real_parts(expected).reshaped(pairs),
                           tolerance, scale);
  }
  if (!is_float(dtype)) return compare_exactly(actual, expected);
  return compare_floats(actual, expected, tolerance.value_or(default_tolerance(dtype)), scale);
}

}  // namespace

bool is_same_at(int64_t index, const Tensor& actual, const Tensor& expected) {
  if (expected.dtype() == DType::string)
    return actual.data<std::string>()[index] == expected.data<std::string>()[index];
  return std::memcmp(element_at(actual, index), element_at(expected, index),
                     element_size(expected.dtype())) == 0;
}

std::vector<Value> items_of(const Value& value) {
  return value.kind() == Value::Kind::map ? std::vector<Value>{value.map_keys(), value.map_values()}
                                          : value.items();
}

double default_tolerance(DType dtype) {
  if (dtype == DType::float16) return 0x1p-8;
  if (dtype == DType::bfloat16) return 0x1p-5;
  return 1e-4;
}

OutputComparison compare_values(const Value& actual, const Value& expected, std::optional<double> tolerance,
                                ErrorScale scale) {
  if (actual.kind() != expected.kind())
    return unlike(text("it is {}, not {}", actual.kind(), expected.kind()));
  if (expected.is_none()) return {};
  if (expected.is_tensor()) return compare_tensors(actual.tensor(), expected.tensor(), tolerance, scale);

  const std::vector<Value> found = items_of(actual);
  const std::vector<Value> wanted = items_of(expected);
  if (found.size() != wanted.size())
    return unlike(text("it has {} items, not {}", found.size(), wanted.size()));
  OutputComparison whole;
  for (size_t i = 0; i < wanted.size(); ++i) {
    const OutputComparison item = compare_values(found[i], wanted[i], tolerance, scale);
    whole.compared += item.compared;
    whole.error = std::max(whole.error, item.error);
    if (whole.mismatch.empty() && !item.mismatch.empty())
      whole.mismatch = text("in item {}, {}", i, item.mismatch);
  }
  return whole;
}

}  // namespace planish
