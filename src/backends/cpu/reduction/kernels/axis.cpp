// Plain loops, written so that the compiler vectorises them without changing the order of any sum.
#include "backends/cpu/reduction/kernels/axis.hpp"
#include <cmath>
#include "backends/cpu/simd/targets.hpp"
#include "base/cancellation.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/reduction/kernels/axis.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/reduction/kernels/extremes-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace planish::cpu::HWY_NAMESPACE {
namespace {

// Running values of one dense line: enough to hide the latency of addition, and the same on every target.
constexpr int64_t kRunning = 32;

template <class T>
using Wide = std::conditional_t<std::is_floating_point_v<T>, double, uint64_t>;

template <class T>
HWY_INLINE bool is_nan(T x) {
  if constexpr (std::is_floating_point_v<T>) return x != x;
  return false;
}

template <class T, Reduction kTerm>
struct Sum {
  using Value = Wide<T>;
  static constexpr Value kStart = 0;

  static HWY_INLINE Value term(T x) {
    const auto wide = static_cast<Value>(x);
    if constexpr (kTerm == Reduction::sum_square) return wide * wide;
    if constexpr (kTerm == Reduction::l1) return x < 0 ? 0 - wide : wide;
    return wide;
  }
  static HWY_INLINE Value combine(Value a, Value b) { return a + b; }
};

template <class T>
struct Product {
  using Value = Wide<T>;
  static constexpr Value kStart = 1;

  static HWY_INLINE Value term(T x) { return static_cast<Value>(x); }
  static HWY_INLINE Value combine(Value a, Value b) { return a * b; }
};

template <class T, bool kIsMax>
struct Extreme {
  using Value = T;
  using Limits = std::numeric_limits<T>;
  static constexpr T kStart = Limits::has_infinity
                                  ? static_cast<T>(kIsMax ? -Limits::infinity() : Limits::infinity())
                                  : (kIsMax ? Limits::min() : Limits::max());

  static HWY_INLINE T term(T x) { return x; }
  static HWY_INLINE T combine(T a, T b) { return ((kIsMax ? a < b : b < a) | is_nan(b)) ? b : a; }
};

template <class Fold, class T>
HWY_INLINE auto fold_dense(const T* x, int64_t length) {
  auto result = Fold::kStart;
  int64_t done = 0;
  if (length >= kRunning) {
    count_work(length / kRunning);
    typename Fold::Value running[kRunning];
    for (auto& value : running) value = Fold::kStart;
    for (; done + kRunning <= length; done += kRunning) {
      for (int64_t i = 0; i < kRunning; ++i) running[i] = Fold::combine(running[i], Fold::term(x[done + i]));
    }
    PLANISH_UNROLL for (int64_t half = kRunning / 2; half > 0; half /= 2) {
      for (int64_t i = 0; i < half; ++i) running[i] = Fold::combine(running[i], running[half + i]);
    }
    result = running[0];
  }
  for (; done < length; ++done) result = Fold::combine(result, Fold::term(x[done]));
  return result;
}

/// The processor reads ahead only along a run of memory, and so not from one row of a strip to the next.
template <class T>
HWY_INLINE void prefetch_row(const T* row, int64_t count) {
  for (int64_t i = 0; i < count; i += kPanel * sizeof(float) / sizeof(T)) prefetch_to_l2(row + i);
}

/// Leaves one value for each line in `results`.
template <class Fold, class T>
void fold(const T* x, Lines lines, typename Fold::Value* results) {
  if (lines.stride == 1) {
    for (int64_t i = 0; i < lines.count; ++i)
      results[i] = fold_dense<Fold>(x + i * lines.length, lines.length);
    return;
  }
  for (int64_t i = 0; i < lines.count; ++i) results[i] = Fold::kStart;
  for (int64_t step = 0; step < lines.length; ++step, x += lines.stride) {
    count_work(lines.count / kLanes + 1);
    if (lines.stride > kMaxColumns) prefetch_row(x + lines.stride, lines.count);
    PLANISH_VECTORISE for (int64_t i = 0; i < lines.count; ++i) results[i] =
        Fold::combine(results[i], Fold::term(x[i]));
  }
}

template <class T>
void fold_wide(Reduction reduction, const T* x, const Lines& lines, Wide<T>* results) {
  if (reduction == Reduction::prod) return fold<Product<T>>(x, lines, results);
  if (reduction == Reduction::l1) return fold<Sum<T, Reduction::l1>>(x, lines, results);
  if (reduction == Reduction::sum_square || reduction == Reduction::l2)
    return fold<Sum<T, Reduction::sum_square>>(x, lines, results);
  fold<Sum<T, Reduction::sum>>(x, lines, results);
}

template <bool kIsMax, class T>
void find_extremes(const T* x, const Lines& lines, T* out) {
  if constexpr (std::is_floating_point_v<T>) {
    for (int64_t i = 0; lines.stride == 1 && i < lines.count; ++i)
      out[i] = dense_extreme<kIsMax>(x + i * lines.length, lines.length);
    if (lines.stride == 1) return count_work(lines.count * lines.length / kLanes);
  }
  fold<Extreme<T, kIsMax>>(x, lines, out);
}

template <class T>
void reduce(Reduction reduction, const void* data, const Lines& lines, void* result) {
  const auto* const x = static_cast<const T*>(data);
  auto* const out = static_cast<T*>(result);
  if (reduction == Reduction::max) return find_extremes<true>(x, lines, out);
  if (reduction == Reduction::min) return find_extremes<false>(x, lines, out);
  if constexpr (sizeof(T) > 1) {
    Wide<T> sums[kMaxColumns];
    fold_wide(reduction, x, lines, sums);
    const auto finish = [&](auto formula) HWY_ATTR {
      for (int64_t i = 0; i < lines.count; ++i) out[i] = static_cast<T>(formula(sums[i]));
    };
    using Signed = std::conditional_t<std::is_floating_point_v<T>, double, int64_t>;
    const auto length = static_cast<Signed>(lines.length);
    if (reduction == Reduction::mean)
      return finish([=](auto sum) HWY_ATTR { return static_cast<Signed>(sum) / length; });
    if constexpr (std::is_floating_point_v<T>) {
      if (reduction == Reduction::l2) return finish([](double sum) HWY_ATTR { return std::sqrt(sum); });
      if (reduction == Reduction::log_sum) return finish([](double sum) HWY_ATTR { return std::log(sum); });
    }
    finish([](auto sum) HWY_ATTR { return sum; });
  }
}

template <class T>
HWY_INLINE bool is_same(T a, T b) {
  return (a == b) | (is_nan(a) & is_nan(b));
}

template <class T>
int64_t last_place_of(T value, const T* line, int64_t length) {
  const auto block_has_it = [&](int64_t first) HWY_ATTR {
    int matches = 0;
    for (int64_t j = 0; j < kRunning; ++j) matches += is_same(line[first + j], value);
    return matches > 0;
  };
  while (length > kRunning && !block_has_it(length - kRunning)) length -= kRunning;
  while (length > 1 && !is_same(line[length - 1], value)) --length;
  return length - 1;
}

/// Finds each line's extreme, and then where it is.
template <class T>
void search(bool is_max, bool takes_last, const void* data, const Lines& given, int64_t* out) {
  const Lines lines = given;
  const auto* const x = static_cast<const T*>(data);
  const Reduction reduction = is_max ? Reduction::max : Reduction::min;
  T best[kMaxColumns];
  if (lines.stride > 1) {
    reduce<T>(reduction, x, lines, best);
    // The match that is met last stays.
    for (int64_t done = 0; done < lines.length; ++done) {
      const int64_t step = takes_last ? done : lines.length - 1 - done;
      const T* const row = x + step * lines.stride;
      count_work(lines.count / kLanes + 1);
      PLANISH_VECTORISE for (int64_t i = 0; i < lines.count; ++i) out[i] =
          is_same(row[i], best[i]) ? step : out[i];
    }
    return;
  }
  for (int64_t i = 0; i < lines.count; ++i) {
    const T* const line = x + i * lines.length;
    reduce<T>(reduction, line, {1, lines.length}, best);
    out[i] = (takes_last ? last_place_of<T> : first_place_of<T>)(*best, line, lines.length);
  }
}

template <class Fold, bool kIsExclusive, class T>
void scan(bool is_reversed, const T* x, Lines lines, T* out) {
  const int64_t first = is_reversed ? (lines.length - 1) * lines.stride : 0;
  const int64_t step = is_reversed ? -lines.stride : lines.stride;
  const auto advance = [=](auto& total, int64_t position) PLANISH_INLINE {
    const auto before = total;
    total = Fold::combine(total, Fold::term(x[position]));
    out[position] = static_cast<T>(kIsExclusive ? before : total);
  };
  if (lines.stride == 1) {
    for (int64_t i = 0; i < lines.count; ++i) {
      auto total = Fold::kStart;
      count_work(lines.length);
      for (int64_t done = 0; done < lines.length; ++done)
        advance(total, i * lines.length + first + done * step);
    }
    return;
  }
  typename Fold::Value totals[kMaxColumns];
  for (int64_t i = 0; i < lines.count; ++i) totals[i] = Fold::kStart;
  for (int64_t done = 0; done < lines.length; ++done) {
    count_work(lines.count / kLanes + 1);
    if (lines.stride > kMaxColumns) {
      prefetch_row(x + first + (done + 1) * step, lines.count);
      prefetch_row(out + first + (done + 1) * step, lines.count);
    }
    PLANISH_VECTORISE for (int64_t i = 0; i < lines.count; ++i) advance(totals[i], first + done * step + i);
  }
}

template <class T>
void accumulate(bool multiplies, ScanOptions options, const void* x, const Lines& lines, void* out) {
  using Total = Sum<T, Reduction::sum>;
  const auto kernel = multiplies
                          ? (options.is_exclusive ? scan<Product<T>, true, T> : scan<Product<T>, false, T>)
                          : (options.is_exclusive ? scan<Total, true, T> : scan<Total, false, T>);
  kernel(options.is_reversed, static_cast<const T*>(x), lines, static_cast<T*>(out));
}

void normalise(Reduction norm, const void* data, const Lines& given, void* result) {
  const Lines lines = given;
  const auto* const x = static_cast<const float*>(data);
  auto* const out = static_cast<float*>(result);
  double factors[kMaxColumns];
  fold_wide(norm, x, lines, factors);
  for (int64_t i = 0; i < lines.count; ++i)
    factors[i] = factors[i] == 0 ? 0 : 1 / (norm == Reduction::l2 ? std::sqrt(factors[i]) : factors[i]);
  if (lines.stride == 1) {
    for (int64_t i = 0, start = 0; i < lines.count; ++i, start += lines.length) {
      const double factor = factors[i];
      PLANISH_VECTORISE for (int64_t j = start; j < start + lines.length; ++j) out[j] =
          static_cast<float>(x[j] * factor);
    }
    return;
  }
  for (int64_t start = 0; start < lines.length * lines.stride; start += lines.stride) {
    PLANISH_VECTORISE for (int64_t i = 0; i < lines.count; ++i) out[start + i] =
        static_cast<float>(x[start + i] * factors[i]);
  }
}

AxisKernels kernels_of(DType dtype) {
  switch (dtype) {
    case DType::float32:
      return {reduce<float>, search<float>, accumulate<float>, normalise};
    case DType::float64:
      return {reduce<double>, search<double>, accumulate<double>};
    case DType::int32:
      return {reduce<int32_t>, search<int32_t>, accumulate<int32_t>};
    case DType::int64:
      return {reduce<int64_t>, search<int64_t>, accumulate<int64_t>};
    case DType::uint8:
    case DType::boolean:
      return {reduce<uint8_t>, search<uint8_t>};
    default:
      return {};
  }
}

AxisKernelsByType make_table() {
  return {kernels_of};
}

}  // namespace
}  // namespace planish::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace planish::cpu {
PLANISH_EXPORT_KERNELS(AxisKernelsByType, axis_kernels)
}
#endif
