// Sums, softmax and normalisation along a row.
#include "backends/cpu/reduction/kernels/rows.hpp"
#include "backends/cpu/simd/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/reduction/kernels/rows.cpp"
#include <hwy/foreach_target.h>

#include <cmath>

#include "backends/cpu/simd/math-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace planish::cpu::HWY_NAMESPACE {
namespace {

/// The sum of `term(position, io)` over a row. Four running sums hide the latency of addition, and subtotals
/// keep the rounding error of a long row small.
template <class Term>
HWY_INLINE double total(int64_t count, Term term) {
  constexpr int64_t kSubtotal = 256 * kLanes;
  double result = 0;
  for (int64_t i = 0; i < count;) {
    const int64_t end = HWY_MIN(i + kSubtotal, count);
    Vec sums[4] = {splat(0), splat(0), splat(0), splat(0)};
    for (; i + 4 * kLanes <= end; i += 4 * kLanes) {
      PLANISH_UNROLL for (int v = 0; v < 4; ++v) sums[v] += term(i + v * kLanes, Whole());
    }
    for_each_vector(end - i, [&](int64_t j, auto io) HWY_ATTR { sums[0] += io.keep(term(i + j, io), 0); });
    result += sum_lanes((sums[0] + sums[1]) + (sums[2] + sums[3]));
    i = end;
  }
  return result;
}

float sum(const float* x, int64_t count) {
  return static_cast<float>(total(count, [=](int64_t i, auto io) HWY_ATTR { return io.load(x + i); }));
}

float max(const float* x, int64_t count) {
  Vec peak = splat(-kInfinity);
  for_each_vector(count,
                  [&](int64_t i, auto io) HWY_ATTR { peak = larger(peak, io.load(x + i, -kInfinity)); });
  return hn::AllTrue(Floats(), peak == peak) ? max_lane(peak) : NAN;
}

float exponentiate(const float* x, float scale, const float* mask, float* out, int64_t count) {
  // A NaN that the peak misses still reaches the sum.
  Vec even = splat(-kInfinity);
  Vec odd = even;
  for_each_vector(count, [&](int64_t i, auto io) HWY_ATTR {
    Vec score = io.load(x + i) * splat(scale);
    if (mask != nullptr) score += io.load(mask + i);
    io.store(score, out + i);
    const Vec next = hn::Max(even, io.keep(score, -kInfinity));
    even = odd;
    odd = next;
  });
  const Vec peak = splat(max_lane(hn::Max(even, odd)));
  return static_cast<float>(total(count, [&](int64_t i, auto io) HWY_ATTR {
    const Vec weight = exp2_of_negative((io.load(out + i) - peak) * splat(kLog2OfE));
    io.store(weight, out + i);
    return weight;
  }));
}

void scale(const float* x, float factor, float* out, int64_t count) {
  for_each_vector(count,
                  [&](int64_t i, auto io) HWY_ATTR { io.store(io.load(x + i) * splat(factor), out + i); });
}

void scale_columns(const float* x, const float* factors, float* out, int64_t rows, int64_t columns) {
  for (int64_t row = 0; row < rows; ++row, x += columns, out += columns) {
    for_each_vector(columns, [&](int64_t i, auto io)
                                 HWY_ATTR { io.store(io.load(x + i) * io.load(factors + i), out + i); });
  }
}

void scale_panel(const float* panel, const float* factors, float* out, int64_t rows) {
  for (int64_t row = 0; row < rows; ++row, panel += kPanel, out += kPanel) {
    PLANISH_UNROLL for (int64_t i = 0; i < kPanel; i += kLanes)
        store(load(panel + i) * splat(factors[row]), out + i);
  }
}

/// In double, for a row whose sums are too large for float.
HWY_NOINLINE void standardise_wide(const float* x, const float* gain, const float* bias, float epsilon,
                                   bool centres, float* out, int64_t count) {
  double mean = 0;
  double squares = 0;
  for (int64_t i = 0; centres && i < count; ++i) mean += x[i];
  mean /= static_cast<double>(count);
  for (int64_t i = 0; i < count; ++i) squares += (x[i] - mean) * (x[i] - mean);
  const double factor = 1 / std::sqrt(squares / static_cast<double>(count) + epsilon);
  for (int64_t i = 0; i < count; ++i) {
    out[i] = static_cast<float>((x[i] - mean) * factor * (gain != nullptr ? gain[i] : 1) +
                                (bias != nullptr ? bias[i] : 0));
  }
}

void standardise(const float* x, const float* gain, const float* bias, float epsilon, bool centres,
                 float* out, int64_t count) {
  const double share = 1 / static_cast<double>(count);
  // Measuring from the first element keeps the mean exact in a row that is nearly constant.
  const Vec origin = splat(centres && count > 0 ? x[0] : 0);
  const auto shifted = [&](int64_t i, auto io) HWY_ATTR { return io.load(x + i) - origin; };
  const Vec mean = splat(centres ? static_cast<float>(total(count, shifted) * share) : 0);
  const double squares = total(count, [&](int64_t i, auto io) HWY_ATTR {
    const Vec deviation = shifted(i, io) - mean;
    return deviation * deviation;
  });
  if (!std::isfinite(squares)) return standardise_wide(x, gain, bias, epsilon, centres, out, count);
  const Vec factor = splat(1 / std::sqrt(static_cast<float>(squares * share) + epsilon));
  for_each_vector(count, [&](int64_t i, auto io) HWY_ATTR {
    const Vec unit = (shifted(i, io) - mean) * factor;
    io.store(fma(unit, gain != nullptr ? io.load(gain + i) : splat(1),
                 bias != nullptr ? io.load(bias + i) : splat(0)),
             out + i);
  });
}

RowKernels make_table() {
  return {sum, max, exponentiate, scale, scale_columns, scale_panel, standardise};
}

}  // namespace
}  // namespace planish::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace planish::cpu {
PLANISH_EXPORT_KERNELS(RowKernels, row_kernels)
}
#endif
