#include "base/convert.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/cancellation.hpp"
#include "base/cast.hpp"
#include "base/dtype.hpp"
#include "base/minifloat.hpp"

namespace planish {
namespace {

// Going by way of a block of doubles or of int64 takes two loops per type instead of one per pair of types.
constexpr int64_t kBlock = 256;

template <class Body>
void dispatch_plain(DType dtype, Body&& body) {
  dispatch<float, double, bool, int8_t, uint8_t, int16_t, uint16_t, int32_t, uint32_t, int64_t, uint64_t>(
      arithmetic_type(dtype), body);
}

template <class Body>
void dispatch_bits(DType dtype, Body&& body) {
  element_size(dtype) == 1 ? body(uint8_t{}) : body(uint16_t{});
}

template <class Wide>
void widen(DType dtype, const void* from, Wide* to, int64_t count) {
  if (is_narrow_float(dtype)) {
    return dispatch_bits(dtype, [&]<class T>(T) {
      for (int64_t i = 0; i < count; ++i)
        to[i] = cast_element<Wide>(decode_minifloat(dtype, static_cast<const T*>(from)[i]));
    });
  }
  dispatch_plain(dtype, [&]<class T>(T) {
    std::transform(static_cast<const T*>(from), static_cast<const T*>(from) + count, to,
                   cast_element<Wide, T>);
  });
}

template <class Wide>
void narrow(const Wide* from, DType dtype, void* to, int64_t count, bool saturate) {
  if (is_narrow_float(dtype)) {
    return dispatch_bits(dtype, [&]<class T>(T) {
      for (int64_t i = 0; i < count; ++i) {
        static_cast<T*>(to)[i] =
            static_cast<T>(encode_minifloat(dtype, static_cast<double>(from[i]), saturate));
      }
    });
  }
  dispatch_plain(dtype, [&]<class T>(T) {
    std::transform(from, from + count, static_cast<T*>(to), cast_element<T, Wide>);
  });
  if (const int spare = 8 - bit_width(dtype); spare > 0) {
    for (int64_t i = 0; i < count; ++i) {
      uint8_t& byte = static_cast<uint8_t*>(to)[i];
      const auto top = static_cast<uint8_t>(byte << spare);
      byte =
          static_cast<uint8_t>(is_signed_integer(dtype) ? static_cast<int8_t>(top) >> spare : top >> spare);
      // ONNX leaves floats out of range undefined. Its reference, by way of ml_dtypes, makes these zero.
      if (std::is_floating_point_v<Wide> && static_cast<int8_t>(byte) != std::trunc(from[i])) byte = 0;
    }
  }
}

template <class Wide>
void convert_through(DType from_type, const void* from, DType to_type, void* to, int64_t count,
                     bool saturate) {
  std::array<Wide, kBlock> block;
  for (int64_t done = 0; done < count; done += kBlock) {
    const int64_t length = std::min(kBlock, count - done);
    count_work(length);
    const auto position = static_cast<size_t>(done);
    widen(from_type, static_cast<const std::byte*>(from) + position * element_size(from_type), block.data(),
          length);
    narrow(block.data(), to_type, static_cast<std::byte*>(to) + position * element_size(to_type), length,
           saturate);
  }
}

template <class T>
std::vector<T> elements_as(const Tensor& tensor) {
  std::vector<T> result(static_cast<size_t>(tensor.size()));
  convert(tensor.dtype(), tensor.raw(), dtype_of<T>(), result.data(), tensor.size());
  return result;
}

template <class T>
T only_element_as(const Tensor& tensor) {
  require(tensor.size() == 1, "expected a single value, got a tensor of shape {}", tensor.shape());
  T result{};
  convert(tensor.dtype(), tensor.raw(), dtype_of<T>(), &result, 1);
  return result;
}

}  // namespace

void convert(DType from_type, const void* from, DType to_type, void* to, int64_t count, bool saturate) {
  if (from_type == to_type) {
    count_work(count);
    copy_elements(from_type, from, to, count);
  } else if (is_float(from_type) || (from_type == DType::uint64 && is_float(to_type))) {
    convert_through<double>(from_type, from, to_type, to, count, saturate);
  } else {
    convert_through<int64_t>(from_type, from, to_type, to, count, saturate);
  }
}

void convert(const Tensor& from, Tensor& to, bool saturate) {
  require(from.size() == to.size(), "cannot store {} in {}", from.shape(), to.shape());
  convert(from.dtype(), from.raw(), to.dtype(), to.raw(), from.size(), saturate);
}

Tensor converted(const Tensor& tensor, DType dtype, bool saturate) {
  if (tensor.dtype() == dtype) return tensor;
  Tensor result(dtype, tensor.shape());
  convert(tensor, result, saturate);
  return result;
}

Ints to_ints(const Tensor& tensor) {
  return elements_as<int64_t>(tensor);
}
std::vector<double> to_doubles(const Tensor& tensor) {
  return elements_as<double>(tensor);
}
int64_t to_int(const Tensor& tensor) {
  return only_element_as<int64_t>(tensor);
}
double to_double(const Tensor& tensor) {
  return only_element_as<double>(tensor);
}

Tensor scalar_tensor(double value, DType dtype) {
  Tensor result(dtype, {});
  convert(DType::float64, &value, dtype, result.raw(), 1);
  return result;
}

Tensor real_parts(const Tensor& tensor) {
  if (!is_complex(tensor.dtype())) return tensor;
  const DType part = tensor.dtype() == DType::complex64 ? DType::float32 : DType::float64;
  return {part, {2 * tensor.size()}, tensor.raw(), tensor.owner()};
}

}  // namespace planish
