#include "formats/nnef/tensor_file.hpp"

#include <algorithm>
#include <cstring>

#include "base/dtype.hpp"

namespace planish::nnef {
namespace {

enum Code : uint8_t { kFloat, kUnsigned, kQuantisedUnsigned, kQuantisedSigned, kSigned, kBool };

struct Header {
  static constexpr uint32_t kMagic = 0x0001EF4E;

  uint32_t magic = kMagic;
  uint32_t data_bytes = 0;
  uint32_t rank = 0;
  std::array<uint32_t, kMaxTensorRank> extents{};
  uint32_t bits = 0;
  uint32_t code = 0;
  std::array<uint32_t, 19> reserved{};
};
static_assert(sizeof(Header) == 128);

struct Type {
  DType dtype;
  Code code;
  std::string_view name;
};

constexpr std::array<Type, 13> kTypes{{
    {DType::float16, kFloat, "F16"},
    {DType::float32, kFloat, "F32"},
    {DType::float64, kFloat, "F64"},
    {DType::uint8, kUnsigned, "U8"},
    {DType::uint16, kUnsigned, "U16"},
    {DType::uint32, kUnsigned, "U32"},
    {DType::uint64, kUnsigned, "U64"},
    {DType::int8, kSigned, "I8"},
    {DType::int16, kSigned, "I16"},
    {DType::int32, kSigned, "I32"},
    {DType::int64, kSigned, "I64"},
    {DType::boolean, kBool, "Bool"},
    {DType::int64, kSigned, "TDim"},
}};

DType type_of(std::string_view name, const Header& header) {
  // tract gives plain integers the quantised codes, and bools a byte each.
  const uint32_t code = header.code == kQuantisedUnsigned ? uint32_t{kUnsigned}
                        : header.code == kQuantisedSigned ? uint32_t{kSigned}
                                                          : header.code;
  if (code == kBool && header.bits == 1) return DType::boolean;
  for (const Type& type : kTypes) {
    if (type.code == code && 8 * element_size(type.dtype) == header.bits) return type.dtype;
  }
  fail(ErrorCode::invalid_model, "{} has items of an unknown type: code {} with {} bits", name, header.code,
       header.bits);
}

}  // namespace

Tensor read_tensor(std::string_view name, const Bytes& file) {
  Header header;
  if (file.size() < sizeof header) fail(ErrorCode::truncated_file, "{} is cut short", name);
  std::memcpy(&header, file.data(), sizeof header);
  if (header.magic != Header::kMagic || header.rank > kMaxTensorRank) {
    fail(ErrorCode::invalid_model, "{} is not an NNEF tensor file", name);
  }
  const DType dtype = type_of(name, header);
  const Shape shape(header.extents.begin(), header.extents.begin() + header.rank);
  const std::string_view data = file.view.substr(sizeof header);
  const auto count = static_cast<uint64_t>(element_count(shape));
  if (count > 8 * data.size() || (count * header.bits + 7) / 8 != data.size()) {
    fail(ErrorCode::invalid_model, "{} holds {} bytes, which do not make {}{}", name, data.size(), dtype,
         to_string(shape));
  }
  if (dtype != DType::boolean) return {dtype, shape, data.data(), file.owner};
  Tensor flags(dtype, shape);
  bool* const to = flags.data<bool>();
  for (size_t i = 0; i < count; ++i)
    to[i] = (header.bits == 1 ? data[i / 8] & (0x80 >> (i % 8)) : data[i]) != 0;
  return flags;
}

Bytes write_tensor(const Tensor& tensor) {
  require(tensor.rank() <= kMaxTensorRank && tensor.byte_size() <= UINT32_MAX &&
              !type_name(tensor.dtype()).empty(),
          "a tensor file cannot hold {}{}", tensor.dtype(), to_string(tensor.shape()));
  Header header{.rank = static_cast<uint32_t>(tensor.rank()),
                .bits = static_cast<uint32_t>(8 * element_size(tensor.dtype())),
                .code = std::ranges::find(kTypes, tensor.dtype(), &Type::dtype)->code};
  std::ranges::copy(tensor.shape(), header.extents.begin());
  std::string file(sizeof header, '\0');
  if (tensor.dtype() == DType::boolean) {
    header.bits = 1;
    const std::span<const bool> flags = tensor.values<bool>();
    for (size_t i = 0; i < flags.size(); ++i) {
      if (i % 8 == 0) file += '\0';
      if (flags[i]) file.back() = static_cast<char>(file.back() | (0x80 >> (i % 8)));
    }
  } else {
    file.append(static_cast<const char*>(tensor.raw()), tensor.byte_size());
  }
  header.data_bytes = static_cast<uint32_t>(file.size() - sizeof header);
  std::memcpy(file.data(), &header, sizeof header);
  return Bytes::of(std::move(file));
}

std::string_view type_name(DType dtype) {
  const auto* const found = std::ranges::find(kTypes, dtype, &Type::dtype);
  return found == kTypes.end() ? "" : found->name;
}

DType type_named(std::string_view name) {
  for (const Type& type : kTypes) {
    if (std::ranges::equal(name, type.name, [](char a, char b) { return (a | 0x20) == (b | 0x20); }))
      return type.dtype;
  }
  fail(ErrorCode::unsupported_operator, "the element type {} is not supported", name);
}

}  // namespace planish::nnef
