// A *remote* tensor lies in a device's memory. It has its type and shape but a null `raw`, so nothing can
// read it by mistake, and its owner points at its elements. Only a context's runner and state hold these, and
// the operators that hand values on to subgraphs.
#pragma once

#include "planish/tensor.hpp"
#include "planish/value.hpp"

namespace planish {

inline bool is_remote(const Tensor& tensor) {
  return tensor.raw() == nullptr && tensor.owner() != nullptr;
}

inline bool is_remote(const Value& value) {
  return value.is_tensor() && is_remote(value.tensor());
}

/// The owner of a remote tensor that starts this far into the memory of `owner`.
inline std::shared_ptr<const void> offset_by(const std::shared_ptr<const void>& owner, size_t bytes) {
  return {owner, static_cast<const std::byte*>(owner.get()) + bytes};
}

/// The owner of a remote tensor in the caller's memory. It keeps nothing alive.
inline std::shared_ptr<const void> borrowed_remote(const void* address) {
  return {std::shared_ptr<const void>(), address};
}

}  // namespace planish
