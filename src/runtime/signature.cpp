#include "runtime/signature.hpp"

#include <algorithm>

#include "base/fail.hpp"
#include "graph/fact.hpp"

namespace planish {
namespace {

using Kind = TensorInfo::Kind;

bool same_type(DType declared, DType actual) {
  return declared == actual || declared == DType::undefined;
}

[[noreturn]] void refuse(const TensorInfo& info, const std::string& actual) {
  fail(ErrorCode::invalid_input, "input \"{}\" must be {}, got {}", info.name, info, actual);
}

void check_tensor_memory(const TensorInfo& info, const TensorView& view) {
  if (view.device() != Device::cpu) refuse(info, "a tensor that is not in the CPU's memory");
  check_memory("input", info.name, view.dtype(), view.raw(), view.byte_size());
}

/// Checks a tensor or a map, alone or in a sequence.
void check_item(const TensorInfo& info, const Value& item, bool is_map, std::string_view place) {
  const bool fits = is_map ? item.kind() == Value::Kind::map &&
                                 same_type(info.key_dtype, item.map_keys().dtype()) &&
                                 same_type(info.dtype, item.map_values().dtype())
                           : item.is_tensor() && same_type(info.dtype, item.tensor().dtype());
  if (!fits) refuse(info, text("{}{}", item.is_none() ? "none" : to_string(Fact::of(item)), place));
  if (is_map) check_tensor_memory(info, item.map_keys().view());
  check_tensor_memory(info, (is_map ? item.map_values() : item.tensor()).view());
}

}  // namespace

bool allows(const TensorInfo& info, std::span<const int64_t> shape) {
  const auto fits = [](const Dimension& dim, int64_t size) { return !dim.is_fixed() || dim.size == size; };
  return !info.shape || std::ranges::equal(*info.shape, shape, fits);
}

std::optional<Shape> fixed_shape(const TensorInfo& info) {
  if (info.kind != Kind::tensor || !info.shape) return std::nullopt;
  Shape shape;
  for (const Dimension& dim : *info.shape) {
    if (!dim.is_fixed()) return std::nullopt;
    shape.push_back(dim.size);
  }
  return shape;
}

void check_input_type(const TensorInfo& info, DType dtype, std::span<const int64_t> shape) {
  const bool is_tensor =
      dtype != DType::undefined && (info.kind == Kind::tensor || info.kind == Kind::unknown);
  if (!is_tensor || !same_type(info.dtype, dtype) || !allows(info, shape)) {
    refuse(info, text("{}{}", dtype, shape));
  }
}

void check_input(const TensorInfo& info, const TensorView& view) {
  check_input_type(info, view.dtype(), view.shape());
  check_tensor_memory(info, view);
}

void check_input(const TensorInfo& info, const Value& value) {
  if (value.is_tensor()) return check_input(info, value.tensor().view());
  if (info.kind == Kind::unknown || (value.is_none() && info.optional)) return;
  if (info.kind == Kind::map) return check_item(info, value, true, "");
  if (info.kind == Kind::tensor || value.kind() != Value::Kind::sequence) {
    refuse(info, std::string(to_string(value.kind())));
  }
  for (const Value& item : value.items()) {
    check_item(info, item, info.kind == Kind::map_sequence, " in the sequence");
  }
}

void check_memory(std::string_view role, const std::string& name, DType dtype, const void* memory,
                  size_t bytes) {
  if (bytes == 0) return;
  if (memory == nullptr) fail(ErrorCode::invalid_input, "{} \"{}\" is a null pointer", role, name);
  const size_t size = element_size(dtype);
  const size_t alignment = dtype == DType::complex64 ? size / 2 : std::clamp<size_t>(size, 1, 8);
  if ((reinterpret_cast<uintptr_t>(memory) & (alignment - 1)) != 0) {
    fail(ErrorCode::invalid_input, "{} \"{}\" is not aligned to the {} bytes that {} needs", role, name,
         alignment, dtype);
  }
}

}  // namespace planish
