#pragma once

#include <cstdint>

#include "base/cancellation.hpp"

namespace planish {

/// The sum of `term(i)` for i in [0, count). Four sums at a time hide the latency of addition.
template <class Term>
double sum_of(int64_t count, Term term) {
  count_work(count);
  double s0 = 0, s1 = 0, s2 = 0, s3 = 0;
  int64_t i = 0;
  for (; i + 4 <= count; i += 4) {
    s0 += term(i);
    s1 += term(i + 1);
    s2 += term(i + 2);
    s3 += term(i + 3);
  }
  for (; i < count; ++i) s0 += term(i);
  return (s0 + s1) + (s2 + s3);
}

inline double dot(const double* a, const double* b, int64_t count) {
  return sum_of(count, [=](int64_t i) { return a[i] * b[i]; });
}

}  // namespace planish
