// Reference kernels compute in one of three wide types, whatever the tensors hold.
#pragma once

#include <cmath>

#include "base/dtype.hpp"
#include "graph/operator.hpp"

namespace planish {

/// Calls `body(T{})` with the wide type that holds every value of `dtype`: double, int64_t or uint64_t.
template <class Body>
void dispatch_wide(DType dtype, Body&& body) {
  if (is_float(dtype)) return body(double{});
  dtype == DType::uint64 ? body(uint64_t{}) : body(int64_t{});
}

/// The element types that an operator is defined on.
enum class Takes : uint8_t { floats, integers, booleans, numbers, numbers_or_booleans, anything_comparable };

void require_type(const InferContext& ctx, size_t input, Takes takes);

/// The type whose arithmetic gives T's, but wraps where T's would be undefined.
template <class T>
using Wrapping = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;

template <class T>
T plus(T a, T b) {
  return static_cast<T>(static_cast<Wrapping<T>>(a) + static_cast<Wrapping<T>>(b));
}

template <class T>
T minus(T a, T b) {
  return static_cast<T>(static_cast<Wrapping<T>>(a) - static_cast<Wrapping<T>>(b));
}

template <class T>
T times(T a, T b) {
  return static_cast<T>(static_cast<Wrapping<T>>(a) * static_cast<Wrapping<T>>(b));
}

/// An integer quotient is truncated, and 0 where the divisor is.
template <class T>
T quotient(T a, T b) {
  if constexpr (std::is_integral_v<T>) {
    if (b == 0) return 0;
    if (std::is_signed_v<T> && b == static_cast<T>(-1)) return minus<T>(0, a);
  }
  return a / b;
}

template <class T>
T magnitude(T x) {
  if constexpr (std::is_floating_point_v<T>) return std::abs(x);
  return x > 0 ? x : minus<T>(0, x);
}

/// NaN if either is.
template <class T>
T larger(T a, T b) {
  return a < b || std::isnan(b) ? b : a;
}

/// NaN if either is.
template <class T>
T smaller(T a, T b) {
  return b < a || std::isnan(b) ? b : a;
}

/// log(exp(a) + exp(b)), without overflow.
double log_add_exp(double a, double b);

}  // namespace planish
