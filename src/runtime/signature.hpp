// Whether a value is what an input declares.
#pragma once

#include "planish/network.hpp"
#include "planish/value.hpp"

namespace planish {

/// Whether the rank and the fixed sizes agree.
bool allows(const TensorInfo& info, std::span<const int64_t> shape);

/// The shape, if this is a tensor whose every size is fixed.
std::optional<Shape> fixed_shape(const TensorInfo& info);

/// These throw `invalid_input` with the name, what was expected and what came. They allocate nothing
/// otherwise.
void check_input(const TensorInfo& info, const TensorView& view);
void check_input(const TensorInfo& info, const Value& value);
/// The part of those checks that needs no memory.
void check_input_type(const TensorInfo& info, DType dtype, std::span<const int64_t> shape);

/// Throws `invalid_input` unless elements of this type can lie there; `role` is "input" or "output".
void check_memory(std::string_view role, const std::string& name, DType dtype, const void* memory,
                  size_t bytes);

}  // namespace planish
