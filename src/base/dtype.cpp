#include "base/dtype.hpp"

#include <array>

namespace planish {
namespace {

enum class Family : uint8_t { other, real, signed_integer, unsigned_integer };

struct Traits {
  std::string_view name;
  int bits;
  Family family;
};

using enum Family;

constexpr int kStringBits = 8 * sizeof(std::string);

// Indexed by DType.
constexpr std::array<Traits, 29> kTraits{{
    {"undefined", 0, other},
    {"float32", 32, real},
    {"uint8", 8, unsigned_integer},
    {"int8", 8, signed_integer},
    {"uint16", 16, unsigned_integer},
    {"int16", 16, signed_integer},
    {"int32", 32, signed_integer},
    {"int64", 64, signed_integer},
    {"string", kStringBits, other},
    {"bool", 8, other},
    {"float16", 16, real},
    {"float64", 64, real},
    {"uint32", 32, unsigned_integer},
    {"uint64", 64, unsigned_integer},
    {"complex64", 64, other},
    {"complex128", 128, other},
    {"bfloat16", 16, real},
    {"float8_e4m3fn", 8, real},
    {"float8_e4m3fnuz", 8, real},
    {"float8_e5m2", 8, real},
    {"float8_e5m2fnuz", 8, real},
    {"uint4", 4, unsigned_integer},
    {"int4", 4, signed_integer},
    {"float4_e2m1fn", 4, real},
    {"float8_e8m0fnu", 8, real},
    {"uint2", 2, unsigned_integer},
    {"int2", 2, signed_integer},
    {"float6_e2m3fn", 6, real},
    {"float6_e3m2fn", 6, real},
}};

const Traits& traits(DType dtype) {
  const auto index = static_cast<size_t>(dtype);
  return kTraits[index < kTraits.size() ? index : 0];
}

}  // namespace

size_t element_size(DType dtype) {
  return static_cast<size_t>(traits(dtype).bits + 7) / 8;
}
std::string_view to_string(DType dtype) {
  return traits(dtype).name;
}
int bit_width(DType dtype) {
  return traits(dtype).bits;
}
bool is_float(DType dtype) {
  return traits(dtype).family == real;
}
bool is_wide_float(DType dtype) {
  return dtype == DType::float32 || dtype == DType::float64;
}
bool is_narrow_float(DType dtype) {
  return is_float(dtype) && !is_wide_float(dtype);
}
bool is_16_bit_float(DType dtype) {
  return dtype == DType::float16 || dtype == DType::bfloat16;
}
bool is_complex(DType dtype) {
  return dtype == DType::complex64 || dtype == DType::complex128;
}
bool is_signed_integer(DType dtype) {
  return traits(dtype).family == signed_integer;
}
bool is_integer(DType dtype) {
  return is_signed_integer(dtype) || traits(dtype).family == unsigned_integer;
}

DType dtype_from_code(int64_t code) {
  require(code > 0 && code < std::ssize(kTraits), "there is no element type {}", code);
  return static_cast<DType>(code);
}

DType arithmetic_type(DType dtype) {
  if (is_narrow_float(dtype)) return DType::float32;
  if (is_integer(dtype) && bit_width(dtype) < 8) return is_signed_integer(dtype) ? DType::int8 : DType::uint8;
  return dtype;
}

void detail::check_element_type(DType held, DType asked) {
  if (held == asked || (is_integer(held) && arithmetic_type(held) == asked)) return;
  fail(ErrorCode::invalid_input, "expected a tensor of {}, got {}", asked, held);
}

}  // namespace planish
