// NNEF's .dat files, and the element types that they hold.
#pragma once

#include "base/file.hpp"
#include "planish/tensor.hpp"

namespace planish::nnef {

inline constexpr size_t kMaxTensorRank = 8;

/// `name` is for messages.
Tensor read_tensor(std::string_view name, const Bytes& file);
Bytes write_tensor(const Tensor& tensor);

/// "F32", as tract spells it; empty for a type that NNEF lacks.
std::string_view type_name(DType dtype);
/// In either case. Throws if there is none of that name.
DType type_named(std::string_view name);

}  // namespace planish::nnef
