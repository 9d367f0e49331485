#include "backends/cpu/conv/kernels/planar.hpp"
#include "backends/cpu/simd/targets.hpp"
#include "base/cancellation.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/conv/kernels/planar.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace planish::cpu::HWY_NAMESPACE {
namespace {

template <int kChannels, int kVectors>
void sum_tiles(const PlanarSums& given) {
  const PlanarSums sums = given;
  for (int64_t first = 0; first < sums.count; first += kVectors * kLanes) {
    Vec tile[kChannels][kVectors];
    PLANISH_UNROLL for (int c = 0; c < kChannels; ++c) {
      PLANISH_UNROLL for (Vec& sum : tile[c]) sum = splat(sums.bias != nullptr ? sums.bias[c] : 0);
    }
    for (const PlanarTap tap : sums.taps) {
      const float* const data = opaque(sums.data + first + tap.data);
      const float* const weights = sums.weights + tap.weight;
      Vec values[kVectors];
      PLANISH_UNROLL for (int v = 0; v < kVectors; ++v) values[v] = load(data + v * kLanes);
      PLANISH_UNROLL for (int c = 0; c < kChannels; ++c) {
        const Vec weight = splat(weights[c * sums.weight_stride]);
        PLANISH_UNROLL for (int v = 0; v < kVectors; ++v) tile[c][v] = fma(weight, values[v], tile[c][v]);
      }
    }
    PLANISH_UNROLL for (int c = 0; c < kChannels; ++c) {
      PLANISH_UNROLL for (int v = 0; v < kVectors; ++v)
          store(tile[c][v], sums.out + c * sums.out_stride + first + v * kLanes);
    }
  }
}

void sum(const PlanarSums& sums) {
  // Each has at least eight sums under way, and fits AVX2's 16 registers.
  constexpr void (*kByChannels[kPlanarChannels])(const PlanarSums&) = {sum_tiles<1, 8>, sum_tiles<2, 4>,
                                                                       sum_tiles<3, 3>, sum_tiles<4, 3>};
  count_work(std::ssize(sums.taps) * sums.channels * (sums.count / kLanes + 1));
  kByChannels[sums.channels - 1](sums);
}

void max(const PlanarSums& given) {
  constexpr int kVectors = 4;
  const PlanarSums sums = given;
  count_work(std::ssize(sums.taps) * (sums.count / kLanes + 1));
  for (int64_t first = 0; first < sums.count; first += kVectors * kLanes) {
    Peak peaks[kVectors];
    for (const PlanarTap tap : sums.taps) {
      PLANISH_UNROLL for (int v = 0; v < kVectors; ++v) peaks[v].take(
          load(sums.data + first + tap.data + v * kLanes));
    }
    PLANISH_UNROLL for (int v = 0; v < kVectors; ++v) store(peaks[v].value(), sums.out + first + v * kLanes);
  }
}

void copy_rows(const RowCopy& given) {
  const RowCopy copy = given;
  const auto for_each_row = [&](auto body) PLANISH_INLINE {
    for (int64_t row = 0; row < copy.rows; ++row)
      body(copy.from + row * copy.from_stride, copy.to + row * copy.to_stride);
  };
  // The last vector of a row overlaps the one before.
  const auto by_vectors = [&](auto read) PLANISH_INLINE {
    for_each_row([&](const float* from, float* to) PLANISH_INLINE {
      const int64_t last = copy.count - kLanes;
      for (int64_t i = 0; i < last; i += kLanes) store(read(from, i, false), to + i);
      store(read(from, last, true), to + last);
    });
  };
  if (copy.to_step == 1 && copy.from_step == 1 && copy.count >= kLanes)
    return by_vectors([](const float* from, int64_t i, bool /*is_last*/)
                          PLANISH_INLINE { return load(from + i); });
#if HWY_TARGET != HWY_SCALAR
  if (copy.to_step == 1 && copy.from_step == 2 && copy.count > kLanes) {
    return by_vectors([](const float* from, int64_t i, bool is_last) PLANISH_INLINE {
      // The float after the last may be outside the tensor, so that vector starts one earlier.
      const float* const start = from + 2 * i - (is_last ? 1 : 0);
      const Vec low = load(start), high = load(start + kLanes);
      return is_last ? hn::ConcatOdd(Floats(), high, low) : hn::ConcatEven(Floats(), high, low);
    });
  }
#endif
#if HWY_TARGET == HWY_AVX3
  // Rows of up to 16 are common, and masks cost nothing here.
  if (copy.to_step == 1 && (copy.from_step == 1 || copy.from_step == 2) && copy.count > 0) {
    const int64_t reach = (copy.count - 1) * copy.from_step + 1;
    const Part row{copy.count}, low{HWY_MIN(reach, kLanes)}, high{HWY_MAX(reach - kLanes, 0)};
    return for_each_row([&](const float* from, float* to) PLANISH_INLINE {
      const Vec first = low.load(from);
      row.store(copy.from_step == 1 ? first : hn::ConcatEven(Floats(), high.load(from + kLanes), first), to);
    });
  }
#endif
  for_each_row([&](const float* from, float* to) PLANISH_INLINE {
    for (int64_t i = 0; i < copy.count; ++i) to[i * copy.to_step] = from[i * copy.from_step];
  });
}

void add_rows(const RowCopy& given) {
  const RowCopy copy = given;
  const int64_t whole = copy.from_step == 1 && copy.to_step == 1 ? copy.count & -kLanes : 0;
  for (int64_t row = 0; row < copy.rows; ++row) {
    const float* const from = copy.from + row * copy.from_stride;
    float* const to = copy.to + row * copy.to_stride;
    for (int64_t i = 0; i < whole; i += kLanes) store(load(to + i) + load(from + i), to + i);
    for (int64_t i = whole; i < copy.count; ++i) to[i * copy.to_step] += from[i * copy.from_step];
  }
}

void average(const RowCopy& given, const float* column_counts, const float* row_counts, float factor) {
  const RowCopy copy = given;
  const auto divide = [&](int64_t i, auto io) PLANISH_INLINE {
    const Vec counts = io.load(column_counts + i) * splat(factor);
    for (int64_t row = 0; row < copy.rows; ++row) {
      io.store(io.load(copy.from + row * copy.from_stride + i) /
                   hn::Max(counts * splat(row_counts[row]), splat(1)),
               copy.to + row * copy.to_stride + i);
    }
  };
  if (copy.count < kLanes) return for_each_vector(copy.count, divide);
  for (int64_t i = 0; i < copy.count; i += kLanes) divide(HWY_MIN(i, copy.count - kLanes), Whole());
}

PlanarKernels make_table() {
  return {sum, max, copy_rows, add_rows, average};
}

}  // namespace
}  // namespace planish::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace planish::cpu {
PLANISH_EXPORT_KERNELS(PlanarKernels, planar_kernels)
}
#endif
