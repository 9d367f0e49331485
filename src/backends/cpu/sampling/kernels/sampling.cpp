#include "backends/cpu/sampling/kernels/sampling.hpp"
#include <algorithm>
#include <bit>
#include <cmath>
#include "backends/cpu/simd/targets.hpp"
#include "base/cancellation.hpp"
#include "ops/movement/resize.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/sampling/kernels/sampling.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace planish::cpu::HWY_NAMESPACE {
namespace {

using Offsets = hn::RebindToSigned<Floats>;

void blend(const float* from, const Blend<float>& given, float* out) {
  constexpr int kWide = 4;
  Blend<float> sums = given;
  const auto sum = [&]<int kCount>(int64_t i, auto io) PLANISH_INLINE {
    Vec tile[kCount];
    // Adding to minus zero changes no value, not even the sign of a zero.
    PLANISH_UNROLL for (Vec& value : tile) value = splat(-0.0F);
    for (int64_t tap = 0; tap < sums.taps; ++tap) {
      PLANISH_UNROLL for (int v = 0; v < kCount; ++v) tile[v] =
          fma(io.load(from + sums.offsets[tap] + i + v * kLanes), sums.weights[tap], tile[v]);
    }
    PLANISH_UNROLL for (int v = 0; v < kCount; ++v) io.store(tile[v], out + i + v * kLanes);
  };
  count_work(sums.count * sums.taps * sums.length / kLanes);
  for (; sums.count-- > 0; sums.offsets += sums.taps, sums.weights += sums.taps, out += sums.length) {
    int64_t done = 0;
    for (; done + kWide * kLanes <= sums.length; done += kWide * kLanes)
      sum.template operator()<kWide>(done, Whole());
    if (sums.length < kLanes) sum.template operator()<1>(0, Part{sums.length});
    // The last vector overlaps the one before.
    for (; sums.length >= kLanes && done < sums.length; done += kLanes)
      sum.template operator()<1>(HWY_MIN(done, sums.length - kLanes), Whole());
  }
}

template <bool kIsLocal>
void gather(const float* from, const Gathers& given, float* out) {
  const Gathers table = given;
  count_work(table.count * table.taps);
  for_each_vector(table.count, [&](int64_t i, auto io) PLANISH_INLINE {
    Vec sum = splat(-0.0F);
    for (int64_t at = i; at < table.taps * table.stride; at += table.stride) {
      const auto offsets = hn::LoadU(Offsets(), table.offsets + at);
      const Vec weights = load(table.weights + at);
      if constexpr (kIsLocal) {
        const int32_t first = table.offsets[at];
        const auto lanes = hn::IndicesFromVec(Floats(), offsets - hn::Set(Offsets(), first));
        sum = fma(hn::TableLookupLanes(load(from + first), lanes), weights, sum);
      } else {
        const Vec values = hn::GatherIndex(Floats(), from, hn::Max(offsets, hn::Zero(Offsets())));
        sum = hn::IfThenElse(hn::RebindMask(Floats(), offsets < hn::Zero(Offsets())), sum + splat(0),
                             fma(values, weights, sum));
      }
    }
    io.store(sum, out + i);
  });
}

/// The pixels round `kPanel` points along one axis.
template <int kTaps>
struct Neighbours {
  // So far below zero that adding the offsets along two more axes neither overflows nor makes it valid.
  static constexpr int32_t kOutside = -(1 << 29);

  HWY_INLINE void locate(const SampledAxis& axis, int64_t point, double exact) {
    constexpr double kFarthest = 0x1p50;
    const double coordinate = exact >= -kFarthest ? HWY_MIN(exact, kFarthest) : -kFarthest;
    const double first =
        kTaps == 1 ? std::nearbyint(coordinate) : std::floor(coordinate) - (kTaps == 4 ? 1 : 0);
    PLANISH_UNROLL for (int tap = 0; tap < kTaps; ++tap) {
      const double distance = std::abs(first + tap - coordinate);
      const double weight = kTaps == 1 ? 1 : kTaps == 2 ? 1 - distance : cubic_weight(distance, -0.75);
      int64_t source = static_cast<int64_t>(first) + tap;
      const auto is_inside = [&] { return static_cast<uint64_t>(source) < static_cast<uint64_t>(axis.size); };
      if (axis.options.padding != GridOptions::Padding::zeros && !is_inside())
        source = axis.options.padded(source, axis.size);
      const bool is_read = is_inside() & (!axis.skips_unweighted | (weight > 0));
      offsets[tap][point] =
          is_read ? static_cast<int32_t>(source) * static_cast<int32_t>(axis.stride) : kOutside;
      weights[tap][point] = static_cast<float>(weight);
    }
  }

  int32_t offsets[kTaps][kPanel];
  float weights[kTaps][kPanel];
};

template <int kTaps>
void add_neighbours(const SampledAxis& given, Gathers& table) {
  const SampledAxis axis = given;
  const int64_t listed = table.taps * table.stride;
  for (int64_t first = 0; first < table.count; first += kPanel) {
    Neighbours<kTaps> near;
    for (int64_t i = 0; i < kPanel; ++i)
      near.locate(axis, i, axis.coordinates[HWY_MIN(first + i, table.count - 1)]);
    for (int64_t at = first; at < listed; at += table.stride) {
      for (int64_t i = 0; i < kPanel; i += kLanes) {
        const auto offsets = hn::LoadU(Offsets(), table.offsets + at + i);
        const Vec weights = load(table.weights + at + i);
        PLANISH_UNROLL for (int tap = 0; tap < kTaps; ++tap) {
          hn::StoreU(offsets + hn::LoadU(Offsets(), near.offsets[tap] + i), Offsets(),
                     table.offsets + tap * listed + at + i);
          store(weights * load(near.weights[tap] + i), table.weights + tap * listed + at + i);
        }
      }
    }
  }
  table.taps *= kTaps;
}

void add_axis(const SampledAxis& axis, Gathers& table) {
  using enum GridOptions::Interpolation;
  (axis.options.mode == nearest  ? add_neighbours<1>
   : axis.options.mode == linear ? add_neighbours<2>
                                 : add_neighbours<4>)(axis, table);
}

template <class T>
void widen(const void* from, const Blend<double>& given, double* out) {
  const Blend<double> sums = given;
  count_work(sums.taps * sums.length / kLanes);
  for (int64_t tap = 0; tap < sums.taps; ++tap) {
    const T* const row = static_cast<const T*>(from) + sums.offsets[tap];
    const double weight = sums.weights[tap];
    PLANISH_VECTORISE for (int64_t i = 0; i < sums.length; ++i) out[i] =
        (tap > 0 ? out[i] : 0) + weight * row[i];
  }
}

/// Saturates, and takes NaN to 0. A cast would be undefined for a huge value, and guarding one is slow.
template <class T>
HWY_INLINE T nearest_byte(float value) {
  using Limits = std::numeric_limits<T>;
  // Adding it leaves the nearest whole number in the lowest bits.
  constexpr float kShift = 0x1.8p23F;
  constexpr auto kZero = std::bit_cast<int32_t>(kShift);
  const int32_t code =
      std::clamp(std::bit_cast<int32_t>(value + kShift), kZero + Limits::min(), kZero + Limits::max());
  return static_cast<T>(code & (std::isnan(value) ? 0 : -1));
}

template <class T>
void store_rounded(const double* sums, int64_t count, T* out) {
  PLANISH_VECTORISE for (int64_t i = 0; i < count; ++i) {
    if constexpr (std::is_integral_v<T>) {
      out[i] = nearest_byte<T>(static_cast<float>(sums[i]));
    } else {
      out[i] = sums[i];
    }
  }
}

/// A pixel has few values, so they are summed in one short vector, and rounded later with those of many
/// others. It reads up to three values past a pixel.
template <class T>
void narrow(const double* from, const Blend<double>& given, void* result) {
  constexpr int64_t kRoom = 512;
  const hn::CappedTag<double, 4> doubles;
  const auto lanes = static_cast<int64_t>(hn::Lanes(doubles));
  Blend<double> sums = given;
  auto* out = static_cast<T*>(result);
  count_work(sums.count * sums.taps * sums.length);
  double held[kRoom + 4];
  int64_t count = 0;
  for (; sums.count-- > 0; sums.offsets += sums.taps, sums.weights += sums.taps) {
    for (int64_t i = 0; i < sums.length; i += lanes) {
      auto sum = hn::Zero(doubles);
      for (int64_t tap = 0; tap < sums.taps; ++tap)
        sum = hn::MulAdd(hn::Set(doubles, sums.weights[tap]),
                         hn::LoadU(doubles, from + sums.offsets[tap] + i), sum);
      hn::StoreU(sum, doubles, held + count);
      count += std::min(lanes, sums.length - i);
      if (count < kRoom) continue;
      store_rounded(held, count, out);
      out += std::exchange(count, 0);
    }
  }
  store_rounded(held, count, out);
}

WideBlends wide(DType dtype) {
  if (dtype == DType::uint8) return {widen<uint8_t>, narrow<uint8_t>};
  if (dtype == DType::int8) return {widen<int8_t>, narrow<int8_t>};
  return dtype == DType::float64 ? WideBlends{widen<double>, narrow<double>} : WideBlends{};
}

SamplingKernels make_table() {
  return {blend, gather<false>, gather<true>, add_axis, wide};
}

}  // namespace
}  // namespace planish::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace planish::cpu {
PLANISH_EXPORT_KERNELS(SamplingKernels, sampling_kernels)
}
#endif
