// Sums, softmax and normalisation along a row.
#include "backends/cpu/reduction/kernels/rows.hpp"
#include "backends/cpu/simd/targets.hpp"
#include "base/cancellation.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/reduction/kernels/rows.cpp"
#include <hwy/foreach_target.h>

#include <algorithm>
#include <cmath>

#include "backends/cpu/reduction/kernels/extremes-inl.hpp"
#include "backends/cpu/simd/math-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace planish::cpu::HWY_NAMESPACE {
namespace {

/// The sum of `term(position, io)` over a row. Four running sums hide the latency of addition, and subtotals
/// keep the rounding error of a long row small.
template <class Term>
HWY_INLINE double total(int64_t count, Term term, Vec start = splat(0)) {
  constexpr int64_t kSubtotal = 256 * kLanes;
  double result = 0;
  for (int64_t i = 0; i < count;) {
    const int64_t end = HWY_MIN(i + kSubtotal, count);
    Vec sums[4] = {splat(0), splat(0), splat(0), i == 0 ? start : splat(0)};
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

HWY_INLINE Vec weight_of(Vec x, Vec peak) {
  return exp2_of_negative((x - peak) * splat(kLog2OfE));
}

float exponentiate(const float* x, float scale, const float* mask, float* out, int64_t count) {
  const auto score_at = [=](int64_t i, auto io) PLANISH_INLINE {
    const Vec score = io.load(x + i) * splat(scale);
    return mask != nullptr ? score + io.load(mask + i) : score;
  };
  // A NaN that the peak misses still reaches the sum.
  Vec even = splat(-kInfinity);
  Vec odd = even;
  for_each_vector(count, [&](int64_t i, auto io) PLANISH_INLINE {
    const Vec next = hn::Max(even, io.keep(score_at(i, io), -kInfinity));
    even = odd;
    odd = next;
  });
  const Vec peak = splat(max_lane(hn::Max(even, odd)));
  const auto weigh = [&](int64_t i, auto io) PLANISH_INLINE {
    const Vec weight = weight_of(score_at(i, io), peak);
    return io.store(weight, out + i), weight;
  };
  const int64_t rest = count % kLanes;
  if (rest == 0 || count < kLanes) return static_cast<float>(total(count, weigh));
  // The last vector overlaps its neighbour, since a partial store would hold up the next row's loads.
  const Vec last = weight_of(score_at(count - kLanes, Whole()), peak);
  const double sum = total(count - rest, weigh, hn::IfThenZeroElse(Part::first(kLanes - rest), last));
  store(last, out + count - kLanes);
  return static_cast<float>(sum);
}

void scale(const float* x, float factor, float* out, int64_t count) {
  if (count < kLanes) return Part{count}.store(Part{count}.load(x) * splat(factor), out);
  const Vec last = load(x + count - kLanes) * splat(factor);
  for (int64_t i = 0; i + kLanes < count; i += kLanes) store(load(x + i) * splat(factor), out + i);
  store(last, out + count - kLanes);
}

/// Beside the 1 of the peak, small weights would be rounded away, and with them a log-probability near 0. So
/// the logarithms sum the weights below the peak, and count the peaks apart.
HWY_INLINE Vec weight_below(Vec x, Vec peak) {
  return hn::IfThenZeroElse(x == peak, weight_of(x, peak));
}

HWY_INLINE Vec one_at(Vec x, Vec peak) {
  return hn::IfThenElseZero(x - peak == splat(0), splat(1));
}

void softmax(const float* x, const Lines& lines, float* out) {
  // By the time that a short row is read again, its stores have left the processor's queue.
  constexpr int64_t kMaxRows = 8, kCachedFloats = 2048;
  const int64_t length = lines.length, rows = std::clamp<int64_t>(kCachedFloats / length, 1, kMaxRows);
  for (int64_t first = 0; first < lines.count; first += rows, x += rows * length, out += rows * length) {
    const int64_t count = HWY_MIN(rows, lines.count - first);
    float sums[kMaxRows];
    for (int64_t i = 0; i < count; ++i)
      sums[i] = exponentiate(x + i * length, 1, nullptr, out + i * length, length);
    for (int64_t i = 0; i < count; ++i) scale(out + i * length, 1 / sums[i], out + i * length, length);
  }
}

void log_exponentials(Exponentials kind, const float* x, int64_t count, float* out) {
  const float peak = dense_extreme<true>(x, count);
  Vec ties = splat(0);
  const double rest = total(count, [&](int64_t i, auto io) PLANISH_INLINE {
    const Vec value = io.load(x + i, -kInfinity);
    ties += one_at(value, splat(peak));
    return weight_below(value, splat(peak));
  });
  const double peaks = sum_lanes(ties);
  const double log_sum = peaks == 0 ? NAN : hn::GetLane(log1p(splat(static_cast<float>(peaks - 1 + rest))));
  if (kind == Exponentials::log_sum_exp) {
    *out = std::isfinite(peak) ? static_cast<float>(peak + log_sum) : peak;
    return;
  }
  const Vec shift = splat(static_cast<float>(log_sum));
  for_each_vector(
      count, [&](int64_t i, auto io) HWY_ATTR { io.store(io.load(x + i) - splat(peak) - shift, out + i); });
}

void dense_exponentials(Exponentials kind, const float* x, const Lines& lines, float* out) {
  if (kind == Exponentials::softmax) return softmax(x, lines, out);
  for (int64_t i = 0; i < lines.count; ++i) {
    log_exponentials(kind, x + i * lines.length, lines.length,
                     out + i * (kind == Exponentials::log_sum_exp ? 1 : lines.length));
  }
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
  return {sum,
          dense_extreme<true, float>,
          exponentiate,
          scale,
          scale_columns,
          copy_columns,
          scale_panel,
          standardise,
          dense_exponentials,
          column_exponentials};
}

}  // namespace
}  // namespace planish::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace planish::cpu {
PLANISH_EXPORT_KERNELS(RowKernels, row_kernels)
}
#endif
