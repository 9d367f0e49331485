// Conversions between element types.
#include <bit>
#include <cmath>
#include "backends/cpu/elementwise/kernels/map.hpp"
#include "backends/cpu/gemm/kernels/narrow.hpp"
#include "backends/cpu/simd/targets.hpp"
#include "base/cast.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/elementwise/kernels/casts.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace planish::cpu::HWY_NAMESPACE {
namespace {

/// The compiler vectorises loops over bytes, but not over bool.
template <class T>
using Stored = std::conditional_t<std::is_same_v<T, bool>, uint8_t, T>;

template <class From, class To>
void convert_loop(const void* from, void* to, int64_t count) {
  const auto* const x = static_cast<const Stored<From>*>(from);
  auto* const y = static_cast<Stored<To>*>(to);
  PLANISH_VECTORISE for (int64_t i = 0; i < count; ++i) {
    if constexpr (std::is_same_v<From, bool> || std::is_same_v<To, bool>) {
      y[i] = x[i] != 0 ? 1 : 0;
    } else {
      y[i] = cast_element<To>(x[i]);
    }
  }
}

/// Nearly all floats that become integers fit 32 bits. They need no saturation, and every target can
/// vectorise them.
template <class From, class To>
void convert_reals(const void* from, void* to, int64_t count) {
  constexpr int64_t kBlock = 256;
  for (int64_t first = 0; first < count; first += kBlock) {
    const From* const x = static_cast<const From*>(from) + first;
    To* const y = static_cast<To*>(to) + first;
    const int64_t size = HWY_MIN(kBlock, count - first);
    std::conditional_t<sizeof(From) == 4, int32_t, int64_t> fitting = 0;
    for (int64_t i = 0; i < size; ++i) fitting += std::abs(x[i]) < From{0x1p30} ? 1 : 0;
    if (fitting < size) {
      convert_loop<From, To>(x, y, size);
      continue;
    }
    PLANISH_VECTORISE for (int64_t i = 0; i < size; ++i) y[i] = static_cast<To>(static_cast<int32_t>(x[i]));
  }
}

template <class From, class To>
constexpr Converter converter_for() {
  if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To> && !std::is_same_v<To, bool> &&
                !std::is_same_v<To, uint32_t>) {
    return convert_reals<From, To>;
  } else {
    return convert_loop<From, To>;
  }
}

template <DType kType>
void widen_16_bits(const void* from, void* to, int64_t count) {
  float16_format(kType)->widen(static_cast<const uint16_t*>(from), static_cast<float*>(to), count);
}

template <DType kType>
void narrow_to_16_bits(const void* from, void* to, int64_t count) {
  float16_format(kType)->narrow(static_cast<const float*>(from), static_cast<uint16_t*>(to), count);
}

/// Through float32, rounding to an odd last bit, so that the second rounding gives what a single one would.
template <DType kType>
void narrow_doubles(const void* from, void* to, int64_t count) {
  constexpr int64_t kBlock = 256;
  float odd[kBlock];
  for (int64_t first = 0; first < count; first += kBlock) {
    const int64_t size = HWY_MIN(kBlock, count - first);
    for (int64_t i = 0; i < size; ++i) {
      const double exact = static_cast<const double*>(from)[first + i];
      const auto nearest = static_cast<float>(exact);
      const uint32_t is_above = std::abs(nearest) > std::abs(exact) ? 1 : 0,
                     is_below = std::abs(nearest) < std::abs(exact) ? 1 : 0;
      odd[i] = std::bit_cast<float>((std::bit_cast<uint32_t>(nearest) - is_above) | is_above | is_below);
    }
    narrow_to_16_bits<kType>(odd, static_cast<uint16_t*>(to) + first, size);
  }
}

/// Between `Hub`, which is a type that programs compute in, and another.
template <class Hub, class... Others>
Converter converter_by(DType from, DType to) {
  Converter found = nullptr;
  ((found = from == dtype_of<Hub>() && to == dtype_of<Others>()   ? converter_for<Hub, Others>()
            : to == dtype_of<Hub>() && from == dtype_of<Others>() ? converter_for<Others, Hub>()
                                                                  : found),
   ...);
  return found;
}

Converter converter(DType from, DType to) {
  if (from == DType::float32 && to == DType::float16) return narrow_to_16_bits<DType::float16>;
  if (from == DType::float32 && to == DType::bfloat16) return narrow_to_16_bits<DType::bfloat16>;
  if (from == DType::float64 && to == DType::float16) return narrow_doubles<DType::float16>;
  if (from == DType::float64 && to == DType::bfloat16) return narrow_doubles<DType::bfloat16>;
  if (from == DType::float16 && to == DType::float32) return widen_16_bits<DType::float16>;
  if (from == DType::bfloat16 && to == DType::float32) return widen_16_bits<DType::bfloat16>;
  for (const auto find :
       {converter_by<float, double, bool, int8_t, uint8_t, int16_t, uint16_t, int32_t, uint32_t, int64_t>,
        converter_by<int64_t, double, bool, int8_t, uint8_t, int16_t, uint16_t, int32_t, uint32_t>,
        converter_by<double, bool, uint8_t, int32_t>, converter_by<int32_t, bool, uint8_t>,
        converter_by<uint8_t, bool>}) {
    if (const Converter found = find(from, to)) return found;
  }
  return nullptr;
}

CastKernels make_table() {
  return {converter};
}

}  // namespace
}  // namespace planish::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace planish::cpu {
PLANISH_EXPORT_KERNELS(CastKernels, cast_kernels)
}
#endif
