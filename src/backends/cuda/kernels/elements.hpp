// Reading and writing elements whose type is known only at run time. A whole launch takes the same branch, so
// it costs little, and one kernel serves every type.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include "backends/cuda/kernels/functions.hpp"

#define PLANISH_DEVICE __device__ __forceinline__

#ifdef __CUDACC__
#define PLANISH_UNROLL _Pragma("unroll")
#else
#define PLANISH_UNROLL
#endif

namespace planish::cuda {

/// A thread loads and stores up to 16 bytes with one instruction.
template <class T, int kCount>
struct alignas(sizeof(T) * kCount < 16 ? sizeof(T) * kCount : 16) Pack {
  T lanes[kCount];
};

using Vector = Pack<float, kVector>;

/// `offset` counts T.
template <class T, int kCount = 1>
PLANISH_DEVICE Pack<T, kCount>& pack_at(const void* memory, int32_t offset) {
  T* const address = static_cast<T*>(const_cast<void*>(memory)) + offset;
#ifdef PLANISH_EMULATED
  emulator::check_alignment(address, alignof(Pack<T, kCount>));
#endif
  return *reinterpret_cast<Pack<T, kCount>*>(address);
}

/// As Cast does it: floats become integers by truncation, clamped to 32 or 64 bits, with NaN as 0; integers
/// wrap.
template <class To, class From>
PLANISH_DEVICE To cast(From value) {
  if constexpr (std::is_class_v<From>) {
    return cast<To>(static_cast<float>(value));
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
PLANISH_DEVICE void with_type(DType dtype, const Body& body) {
  if (dtype == DType::float16) return body(__half{});
  if (dtype == DType::bfloat16) return body(__nv_bfloat16{});
  if constexpr (kAnyType) {
    if (dtype == DType::int64) return body(int64_t{});
    if (dtype == DType::int32) return body(int32_t{});
    if (dtype == DType::uint8) return body(uint8_t{});
    if (dtype == DType::int8) return body(int8_t{});
    if (dtype == DType::boolean) return body(bool{});
  }
  body(float{});
}

template <class To, class From, int kCount>
PLANISH_DEVICE Pack<To, kCount> cast_lanes(const Pack<From, kCount> values) {
  Pack<To, kCount> result;
  for (int i = 0; i < kCount; ++i) result.lanes[i] = cast<To>(values.lanes[i]);
  return result;
}

template <class Number, int kCount, bool kAnyType = false>
PLANISH_DEVICE Pack<Number, kCount> load_lanes(DType dtype, const void* memory, int32_t offset) {
  Pack<Number, kCount> result;
  with_type<kAnyType>(dtype, [&](auto type) {
    result = cast_lanes<Number>(pack_at<decltype(type), kCount>(memory, offset));
  });
  return result;
}

template <bool kAnyType = false, class Number, int kCount>
PLANISH_DEVICE void store_lanes(DType dtype, void* memory, int32_t offset,
                                const Pack<Number, kCount>& values) {
  with_type<kAnyType>(dtype, [&](auto type) {
    pack_at<decltype(type), kCount>(memory, offset) = cast_lanes<decltype(type)>(values);
  });
}

PLANISH_DEVICE float load(DType dtype, const void* memory, int32_t offset) {
  return load_lanes<float, 1>(dtype, memory, offset).lanes[0];
}

PLANISH_DEVICE void store(DType dtype, void* memory, int32_t offset, float value) {
  store_lanes(dtype, memory, offset, Pack<float, 1>{{value}});
}

}  // namespace planish::cuda
