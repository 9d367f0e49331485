// What each element type is like.
#pragma once

#include "base/fail.hpp"
#include "planish/dtype.hpp"

namespace planish {

/// From ONNX's number for it. Throws if there is no such type.
DType dtype_from_code(int64_t code);

/// Bits that an element takes in a file, where narrow types are packed.
int bit_width(DType dtype);

bool is_float(DType dtype);
/// float32 or float64, which C++ has types for.
bool is_wide_float(DType dtype);
/// Any other float.
bool is_narrow_float(DType dtype);
/// float16 or bfloat16.
bool is_16_bit_float(DType dtype);
bool is_complex(DType dtype);
bool is_integer(DType dtype);
bool is_signed_integer(DType dtype);

/// The C++ type that arithmetic is done in: float32 for narrower floats, 8 bits for narrower integers.
DType arithmetic_type(DType dtype);

/// Calls `body(T{})` for whichever of `Types` is `dtype`.
template <class... Types, class Body>
void dispatch(DType dtype, Body&& body) {
  const bool found = ((dtype == dtype_of<Types>() && (body(Types{}), true)) || ...);
  require(found, "does not take {} tensors", dtype);
}

inline bool is_8_bit(DType dtype) {
  return dtype == DType::uint8 || dtype == DType::int8;
}

}  // namespace planish
