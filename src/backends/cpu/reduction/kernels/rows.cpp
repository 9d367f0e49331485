// Sums, softmax and normalisation along a row.
#include "backends/cpu/reduction/kernels/rows.hpp"
#include "backends/cpu/simd/targets.hpp"
#include "base/cancellation.hpp"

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

/// The maximum, or with a negative sign the minimum.
template <int kSign>
float extreme(const float* x, int64_t count) {
  constexpr int kWide = 4;
  const auto signed_at = [=](int64_t i, auto io) PLANISH_INLINE {
    const Vec values = io.load(x + i, -kSign * kInfinity);
    return kSign < 0 ? hn::Neg(values) : values;
  };
  Peak peaks[kWide];
  int64_t done = 0;
  for (; done + kWide * kLanes <= count; done += kWide * kLanes) {
    PLANISH_UNROLL for (int v = 0; v < kWide; ++v) peaks[v].take(signed_at(done + v * kLanes, Whole()));
  }
  for_each_vector(count - done,
                  [&](int64_t i, auto io) PLANISH_INLINE { peaks[0].take(signed_at(done + i, io)); });
  PLANISH_UNROLL for (int v = 1; v < kWide; ++v) peaks[0].take(peaks[v].value());
  const Vec peak = peaks[0].value();
  return hn::AllTrue(Floats(), peak == peak) ? kSign * max_lane(peak) : NAN;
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

HWY_INLINE Vec weight_of(Vec x, Vec peak) {
  return exp2_of_negative((x - peak) * splat(kLog2OfE));
}

/// Beside the 1 of the peak, small weights would be rounded away, and with them a log-probability near 0. So
/// the logarithms sum the weights below the peak, and count the peaks apart.
HWY_INLINE Vec weight_below(Vec x, Vec peak) {
  return hn::IfThenZeroElse(x == peak, weight_of(x, peak));
}

HWY_INLINE Vec one_at(Vec x, Vec peak) {
  return hn::IfThenElseZero(x - peak == splat(0), splat(1));
}

void dense_exponentials(Exponentials kind, const float* x, int64_t count, float* out) {
  if (kind == Exponentials::softmax)
    return scale(out, 1 / exponentiate(x, 1, nullptr, out, count), out, count);
  const float peak = extreme<1>(x, count);
  const auto sum_of = [&](auto term) PLANISH_INLINE {
    return total(count, [&](int64_t i, auto io) HWY_ATTR { return term(io.load(x + i), splat(peak)); });
  };
  const double peaks = sum_of([](Vec value, Vec top) PLANISH_INLINE { return one_at(value, top); });
  const double rest = sum_of([](Vec value, Vec top) PLANISH_INLINE { return weight_below(value, top); });
  const double log_sum = peaks == 0 ? NAN : std::log1p(peaks - 1 + rest);
  if (kind == Exponentials::log_sum_exp) {
    *out = std::isfinite(peak) ? static_cast<float>(peak + log_sum) : peak;
    return;
  }
  const Vec shift = splat(static_cast<float>(log_sum));
  for_each_vector(
      count, [&](int64_t i, auto io) HWY_ATTR { io.store(io.load(x + i) - splat(peak) - shift, out + i); });
}

void column_exponentials(Exponentials kind, const float* x, const Lines& given, float* out) {
  // Subtotals of this many rows keep the rounding error of a long line small.
  constexpr int64_t kSubtotal = 64;
  const Lines lines = given;
  HWY_ALIGN float peaks[kMaxColumns], sums[kMaxColumns], subtotals[kMaxColumns], ties[kMaxColumns];
  const auto for_each_column = [&](auto body) PLANISH_INLINE { for_each_vector(lines.count, body); };
  const auto for_rows = [&](int64_t first, int64_t end, auto body) PLANISH_INLINE {
    for (int64_t start = first * lines.stride; start < end * lines.stride; start += lines.stride) {
      count_work(lines.count / kLanes + 1);
      for_each_column([&](int64_t i, auto io) PLANISH_INLINE { body(start + i, i, io); });
    }
  };

  for_each_column([&](int64_t i, auto /*io*/) PLANISH_INLINE {
    store(splat(-kInfinity), peaks + i);
    store(splat(-1), ties + i);
    store(splat(0), sums + i);
    store(splat(0), subtotals + i);
  });
  for_rows(0, lines.length, [&](int64_t at, int64_t i, auto io) PLANISH_INLINE {
    store(larger(load(peaks + i), io.load(x + at)), peaks + i);
  });
  for (int64_t first = 0; first < lines.length; first += kSubtotal) {
    for_rows(first, HWY_MIN(first + kSubtotal, lines.length),
             [&](int64_t at, int64_t i, auto io) PLANISH_INLINE {
               const Vec value = io.load(x + at), peak = load(peaks + i);
               if (kind == Exponentials::softmax) {
                 const Vec weight = weight_of(value, peak);
                 store(load(subtotals + i) + weight, subtotals + i);
                 io.store(weight, out + at);
               } else {
                 store(load(subtotals + i) + weight_below(value, peak), subtotals + i);
                 store(load(ties + i) + one_at(value, peak), ties + i);
               }
             });
    for_each_column([&](int64_t i, auto /*io*/) PLANISH_INLINE {
      store(load(sums + i) + load(subtotals + i), sums + i);
      store(splat(0), subtotals + i);
    });
  }

  for_each_column([&](int64_t i, auto io) PLANISH_INLINE {
    const Vec peak = load(peaks + i);
    const Vec finished =
        kind == Exponentials::softmax
            ? splat(1) / load(sums + i)
            : hn::IfThenElse(load(ties + i) < splat(0), splat(NAN), log1p(load(ties + i) + load(sums + i)));
    store(finished, sums + i);
    if (kind == Exponentials::log_sum_exp)
      io.store(hn::IfThenElse(hn::Abs(peak) < splat(kInfinity), peak + finished, peak), out + i);
  });
  if (kind == Exponentials::log_sum_exp) return;
  for_rows(0, lines.length, [&](int64_t at, int64_t i, auto io) PLANISH_INLINE {
    io.store(kind == Exponentials::softmax ? io.load(out + at) * load(sums + i)
                                           : io.load(x + at) - load(peaks + i) - load(sums + i),
             out + at);
  });
}

void scale_columns(const float* x, const float* factors, float* out, int64_t rows, int64_t columns) {
  for (int64_t row = 0; row < rows; ++row, x += columns, out += columns) {
    for_each_vector(columns, [&](int64_t i, auto io)
                                 HWY_ATTR { io.store(io.load(x + i) * io.load(factors + i), out + i); });
  }
}

void copy_columns(const float* x, int64_t x_stride, const float* scale, const float* shift, float* out,
                  int64_t out_stride, int64_t rows, int64_t columns) {
  for (; rows > 0; --rows, x += x_stride, out += out_stride) {
    for_each_vector(columns, [&](int64_t i, auto io) PLANISH_INLINE {
      const Vec value = io.load(x + i);
      io.store(scale != nullptr ? at_least(value * io.load(scale + i) + io.load(shift + i), splat(0)) : value,
               out + i);
    });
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
  return {sum,         extreme<1>,         extreme<-1>,        exponentiate,
          scale,       scale_columns,      copy_columns,       scale_panel,
          standardise, dense_exponentials, column_exponentials};
}

}  // namespace
}  // namespace planish::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace planish::cpu {
PLANISH_EXPORT_KERNELS(RowKernels, row_kernels)
}
#endif
