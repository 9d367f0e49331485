#include "backends/cpu/gemm/kernels/rounded.hpp"

#include <cmath>
#include <span>

#include "backends/cpu/simd/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/gemm/kernels/rounded.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/gemm/kernels/paired_int16-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace planish::cpu::HWY_NAMESPACE {
namespace {

// The sum of a value's code and a weight's must fit 16 bits too, for the pairs.
constexpr float kMaxInt16Code = 16383;
// Anything smaller counts as zero, so that dividing by it cannot overflow.
constexpr float kNegligible = 1e-30F;

HWY_INLINE IntVec nearest(Vec x) {
#ifdef PLANISH_X86
  return whole(x);
#else
  return whole(hn::Round(x));
#endif
}

/// No dot product is more than the product of its vectors' lengths. So with both held below the root of 2^31,
/// a sum fits 32 bits, whatever wraps on the way. Rounding can add half a step to each code.
float int16_step(float peak, float squares, int64_t depth) {
  const float root_depth = std::sqrt(static_cast<float>(depth));
  const float length = squares > 1e-25F && squares < kInfinity ? std::sqrt(squares) : peak * root_depth;
  return std::max(peak / kMaxInt16Code, length / (46000 - root_depth / 2));
}

struct RowSizes {
  HWY_INLINE RowSizes() : low(splat(0)), high(low), squares(low) {}

  HWY_INLINE void take(Vec x) {
    low = hn::Min(low, x), high = hn::Max(high, x);
    squares = fma(x, x, squares);
  }

  Vec low, high, squares;
};

/// Returns the row's values as they are to be rounded.
HWY_INLINE const float* survey_row(const Gemm& gemm, const RowRounding& job, int64_t row, RowSizes& sizes) {
  const int64_t depth = gemm.depth;
  RowSizes others;
  const auto for_each_tap = [&](auto change) PLANISH_INLINE {
    for (int64_t tap = 0; tap < gemm.taps; ++tap) {
      const float* const values =
          gemm.indirection != nullptr ? gemm.indirection[tap * gemm.m + row] : gemm.a + row * gemm.a_stride;
      for_each_vector(depth, [&](int64_t i, auto io) PLANISH_INLINE {
        sizes.take(change(io.load(values + i), tap * depth + i, io));
        // Two chains of sums take turns.
        std::swap(sizes.squares, others.squares);
      });
    }
    sizes.squares += others.squares;
  };
  float* const floats = job.floats;
  if (const float *const gains = job.gains, *const shifts = job.shifts; gains != nullptr) {
    for_each_tap([&](Vec x, int64_t k, auto io) PLANISH_INLINE {
      const Vec smoothed = fma(x, io.load(gains + k), io.load(shifts + k));
      return store(smoothed, floats + k), smoothed;
    });
  } else if (gemm.indirection != nullptr) {
    for_each_tap([&](Vec x, int64_t k, auto) PLANISH_INLINE { return store(x, floats + k), x; });
  } else {
    for_each_tap([](Vec x, int64_t, auto) PLANISH_INLINE { return x; });
    return gemm.a + row * gemm.a_stride;
  }
  return floats;
}

template <class Code>
HWY_INLINE void store_codes(const float* x, int64_t count, float gain, float shift, std::byte* out) {
  const hn::Rebind<Code, Int32s> tag;
  const Vec gains = splat(gain), shifts = splat(shift);
  for_each_vector(count, [&](int64_t i, auto io) PLANISH_INLINE {
    hn::StoreU(hn::DemoteTo(tag, nearest(fma(io.load(x + i), gains, shifts))), tag,
               reinterpret_cast<Code*>(out) + i);
  });
}

void round_rows(const Gemm& gemm, const RowRounding& job) {
  const int64_t depth = gemm.taps * gemm.depth;
  RowTerms* terms = job.terms;
  std::byte* codes = job.codes;
  for (int32_t row = 0; row < gemm.m; ++row) {
    if (gemm.is_live != nullptr && !gemm.is_live[row]) continue;
    RowSizes sizes;
    const float* const x = survey_row(gemm, job, row, sizes);
    const float squares = sum_lanes(sizes.squares);
    const float low = -max_lane(hn::Neg(sizes.low)), high = max_lane(sizes.high);
    const bool is_finite = !std::isnan(squares) && high - low < kInfinity;
    const float step = job.bits == 8 ? (high - low) / 255 : int16_step(std::max(high, -low), squares, depth);
    const float gain = is_finite && step > kNegligible ? 1 / step : 0;
    // Zero has a code of its own, so that the zeros after a ReLU stay exact.
    const float zero =
        job.bits == 8 && is_finite ? std::rint(-low * gain) - static_cast<float>(job.offset) : 0;
    if (!is_finite) {
      std::fill_n(codes, job.stride, std::byte{});
    } else if (job.code_bytes == 2) {
      store_codes<int16_t>(x, depth, gain, zero, codes);
    } else {
      store_codes<std::conditional_t<kByteOffset == 0, uint8_t, int8_t>>(x, depth, gain, zero, codes);
    }
    const int32_t excess =
        job.is_paired ? excess_of_row(reinterpret_cast<int32_t*>(codes), (depth + 1) / 2) : 0;
    *terms++ = {is_finite ? step : NAN, -zero * step, excess, row};
    codes += job.stride;
  }
}

HWY_INLINE Vec column_peaks(const float* columns, int64_t depth) {
  Vec peaks = splat(0);
  for (int64_t k = 0; k < depth; ++k) peaks = hn::Max(peaks, hn::Abs(load(columns + k * kPanel)));
  return peaks;
}

HWY_INLINE Vec inverse(Vec x) {
  return hn::IfThenElseZero(x > splat(kNegligible), splat(1) / x);
}

HWY_INLINE Vec int16_steps(const float* columns, int64_t depth) {
  HWY_ALIGN float peaks[kLanes], squares[kLanes];
  store(column_peaks(columns, depth), peaks);
  Vec sums = splat(0);
  for (int64_t k = 0; k < depth; ++k)
    sums = fma(load(columns + k * kPanel), load(columns + k * kPanel), sums);
  store(sums, squares);
  for (int64_t lane = 0; lane < kLanes; ++lane) peaks[lane] = int16_step(peaks[lane], squares[lane], depth);
  return load(peaks);
}

template <int kBits>
void round_columns(const float* columns, int64_t depth, int32_t* out) {
  constexpr int kPerGroup = 32 / kBits;
  const int64_t groups = (depth + kPerGroup - 1) / kPerGroup;
  const Vec steps = kBits == 8 ? column_peaks(columns, depth) / splat(127) : int16_steps(columns, depth);
  const Vec gains = inverse(steps);
  IntVec code_sums = hn::Zero(Int32s()), excess = code_sums;
  for (int64_t group = 0; group < groups; ++group) {
    IntVec word = hn::Zero(Int32s());
    PLANISH_UNROLL for (int i = 0; i < kPerGroup; ++i) {
      if (group * kPerGroup + i >= depth) break;
      const IntVec code = nearest(load(columns + (group * kPerGroup + i) * kPanel) * gains);
      code_sums += code;
      word = hn::Or(word, hn::ShiftLeftSame(hn::And(code, hn::Set(Int32s(), (1 << kBits) - 1)), i * kBits));
    }
    store(word, out + group * kPanel);
    if (kBits == 16 && group % kInt16Period == 2)
      dot_int16(excess, load(out + (group - 2) * kPanel), load(out + (group - 1) * kPanel));
  }
  store(hn::BitCast(Int32s(), steps), out + (groups + column_scale) * kPanel);
  store(hn::BitCast(Int32s(), hn::ConvertTo(Floats(), code_sums)), out + (groups + column_code_sum) * kPanel);
  store(excess, out + (groups + column_excess) * kPanel);
}

void round_panel(const float* panel, int64_t depth, int bits, int32_t* out) {
  for (int64_t i = 0; i < kPanel; i += kLanes)
    (bits == 8 ? round_columns<8> : round_columns<16>)(panel + i, depth, out + i);
}

/// Goes down the rows for `kWidth` vectors of columns, whose terms stay in registers.
template <int kWidth, class Io>
HWY_INLINE void finish_columns(const Gemm& gemm, int64_t column, const IntegerGemm& product, int64_t first,
                               const RowRounding& job, Io io) {
  Vec scales[kWidth], code_sums[kWidth], bias[kWidth];
  IntVec excess[kWidth];
  PLANISH_UNROLL for (int v = 0; v < kWidth; ++v) {
    const int64_t i = first + v * kLanes;
    const int32_t* const terms =
        product.b + (i / kPanel + 1) * product.panel_stride - kColumnTerms * kPanel + i % kPanel;
    scales[v] = hn::BitCast(Floats(), load(terms + column_scale * kPanel));
    code_sums[v] = hn::BitCast(Floats(), load(terms + column_code_sum * kPanel));
    excess[v] = job.is_paired ? load(terms + column_excess * kPanel) : hn::Zero(Int32s());
    bias[v] = gemm.bias != nullptr ? load(gemm.bias + column + i) : splat(0);
  }
  const Vec low = splat(gemm.clamp.low), high = splat(gemm.clamp.high);
  const float* const residual = gemm.residual;
  float* const c = gemm.c;
  const int64_t c_stride = gemm.c_stride, sums_stride = product.c_stride;
  const int32_t* sums = product.c + first;
  for (const RowTerms& row : std::span(job.terms, product.m)) {
    const int64_t position = row.row * c_stride + column + first;
    const Vec step = splat(row.step), base = splat(row.base);
    const IntVec row_excess = hn::Set(Int32s(), row.excess);
    PLANISH_UNROLL for (int v = 0; v < kWidth; ++v) {
      const Vec sum = hn::ConvertTo(Floats(), load(sums + v * kLanes) - excess[v] - row_excess);
      Vec result = fma(fma(sum, step, base * code_sums[v]), scales[v], bias[v]);
      if (residual != nullptr) result += io.load(residual + position + v * kLanes);
      io.store(clamped(result, low, high), c + position + v * kLanes);
    }
    sums += sums_stride;
  }
}

void finish(const Gemm& gemm, int64_t column, const IntegerGemm& product, const RowRounding& job) {
  constexpr int kWidth = HWY_TARGET == HWY_AVX2 ? 2 : 4;
  const int64_t count = HWY_MIN(product.n, gemm.n - column);
  int64_t first = 0;
  for (; first + kWidth * kLanes <= count; first += kWidth * kLanes)
    finish_columns<kWidth>(gemm, column, product, first, job, Whole());
  for_each_vector(count - first, [&](int64_t i, auto io) PLANISH_INLINE {
    finish_columns<1>(gemm, column, product, first + i, job, io);
  });
}

void add_relative_squares(const float* panel, int64_t depth, float* sums) {
  for (int64_t i = 0; i < kPanel; i += kLanes) {
    const Vec gains = inverse(column_peaks(panel + i, depth));
    for (int64_t place = i; place < depth * kPanel; place += kPanel) {
      const Vec relative = load(panel + place) * gains;
      store(fma(relative, relative, load(sums + place)), sums + place);
    }
  }
}

RoundedKernels make_table() {
  return {round_rows, round_panel, finish, paired_int16_kernel(), add_relative_squares};
}

}  // namespace
}  // namespace planish::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace planish::cpu {
PLANISH_EXPORT_KERNELS(RoundedKernels, rounded_kernels)
}
#endif
