// Reading and writing elements whose type is known only at run time. A whole launch takes the same branch, so
// it costs little, and one kernel serves every type.
#pragma once

#include <cmath>

#include "backends/cuda/kernels/work.hpp"

#ifdef __CUDACC__
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#else
#include "base/convert.hpp"
#include "base/fail.hpp"
#endif

namespace planish::cuda {

template <class T, int kCount>
struct alignas(sizeof(T) * kCount) Pack {
  T lanes[kCount];
};

/// `offset` counts T.
template <class T, int kCount = 1>
PLANISH_ANYWHERE Pack<T, kCount>& pack_at(const void* memory, int32_t offset) {
  T* const address = static_cast<T*>(const_cast<void*>(memory)) + offset;
#ifndef __CUDACC__
  require(reinterpret_cast<uintptr_t>(address) % sizeof(Pack<T, kCount>) == 0,
          "a GPU would refuse this address");
#endif
  return *reinterpret_cast<Pack<T, kCount>*>(address);
}

/// A float16 or bfloat16.
template <DType kType>
struct Narrow {
  Narrow() = default;
#ifdef __CUDACC__
  PLANISH_ANYWHERE explicit Narrow(float value)
      : bits(kType == DType::float16 ? __half_as_ushort(__float2half_rn(value))
                                     : __bfloat16_as_ushort(__float2bfloat16_rn(value))) {}
  PLANISH_ANYWHERE float widened() const {
    return kType == DType::float16 ? __half2float(__ushort_as_half(bits))
                                   : __bfloat162float(__ushort_as_bfloat16(bits));
  }
#else
  explicit Narrow(float value) { convert(DType::float32, &value, kType, &bits, 1); }
  float widened() const {
    float value = 0;
    convert(kType, &bits, DType::float32, &value, 1);
    return value;
  }
#endif

  uint16_t bits;
};

/// As Cast does it: floats become integers by truncation, clamped to 32 or 64 bits, with NaN as 0; integers
/// wrap.
template <class To, class From>
PLANISH_ANYWHERE To cast(From value) {
  if constexpr (std::is_class_v<From>) {
    return cast<To>(value.widened());
  } else if constexpr (std::is_class_v<To>) {
    return To(static_cast<float>(value));
  } else if constexpr (std::is_same_v<To, bool>) {
    return value != 0;
  } else if constexpr (std::is_integral_v<To> && std::is_same_v<From, float>) {
    using Wide = std::conditional_t<sizeof(To) == 8, int64_t, int32_t>;
    constexpr uint64_t kBound = uint64_t{1} << (8 * sizeof(Wide) - 1);
    if (value >= static_cast<float>(kBound)) return static_cast<To>(kBound - 1);
    if (value <= -static_cast<float>(kBound)) return static_cast<To>(kBound);
    return value == value ? static_cast<To>(static_cast<Wide>(value)) : To{0};
  } else {
    return static_cast<To>(value);
  }
}

/// Calls `body` with a value of the type that holds `dtype`. Most kernels meet only floats, and say so.
template <bool kAnyType, class Body>
PLANISH_ANYWHERE void with_type(DType dtype, const Body& body) {
  if (dtype == DType::float16) return body(Narrow<DType::float16>{});
  if (dtype == DType::bfloat16) return body(Narrow<DType::bfloat16>{});
  if constexpr (kAnyType) {
    if (dtype == DType::int64) return body(int64_t{});
    if (dtype == DType::int32) return body(int32_t{});
    if (dtype == DType::uint8) return body(uint8_t{});
    if (dtype == DType::boolean) return body(bool{});
  }
  body(float{});
}

template <class Number, int kCount, bool kAnyType = false>
PLANISH_ANYWHERE Pack<Number, kCount> load_lanes(DType dtype, const void* memory, int32_t offset) {
  Pack<Number, kCount> result;
  with_type<kAnyType>(dtype, [&](auto type) {
    const auto stored = pack_at<decltype(type), kCount>(memory, offset);
    for (int i = 0; i < kCount; ++i) result.lanes[i] = cast<Number>(stored.lanes[i]);
  });
  return result;
}

template <bool kAnyType = false, class Number, int kCount>
PLANISH_ANYWHERE void store_lanes(DType dtype, void* memory, int32_t offset,
                                  const Pack<Number, kCount>& values) {
  with_type<kAnyType>(dtype, [&](auto type) {
    Pack<decltype(type), kCount> stored;
    for (int i = 0; i < kCount; ++i) stored.lanes[i] = cast<decltype(type)>(values.lanes[i]);
    pack_at<decltype(type), kCount>(memory, offset) = stored;
  });
}

PLANISH_ANYWHERE float load(DType dtype, const void* memory, int32_t offset) {
  return load_lanes<float, 1>(dtype, memory, offset).lanes[0];
}

PLANISH_ANYWHERE void store(DType dtype, void* memory, int32_t offset, float value) {
  store_lanes(dtype, memory, offset, Pack<float, 1>{{value}});
}

/// Unlike fmax and fmin, these pass NaN on.
template <class Number>
PLANISH_ANYWHERE Number larger(Number a, Number b) {
  return a > b || a != a ? a : b;
}

template <class Number>
PLANISH_ANYWHERE Number smaller(Number a, Number b) {
  return a < b || a != a ? a : b;
}

}  // namespace planish::cuda
