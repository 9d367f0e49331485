// Operators that only move data, in any element type, are copies of boxes, or views where they can be.
#pragma once

#include "runtime/backend.hpp"

namespace planish::cpu {

/// Offsets and strides count elements.
struct Box {
  /// For `input`.
  static constexpr size_t kZeros = SIZE_MAX;

  Shape shape{};
  Ints from_strides{};
  Ints to_strides{};
  int64_t from_offset = 0;
  int64_t to_offset = 0;
  size_t input = 0;
  size_t output = 0;

  /// Leaves as few axes as will do, and at least one.
  void simplify() {
    size_t kept = 0;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] == 1) continue;
      const bool merges = kept > 0 && from_strides[kept - 1] == from_strides[axis] * shape[axis] &&
                          to_strides[kept - 1] == to_strides[axis] * shape[axis];
      if (!merges) ++kept;
      shape[kept - 1] = merges ? shape[kept - 1] * shape[axis] : shape[axis];
      from_strides[kept - 1] = from_strides[axis];
      to_strides[kept - 1] = to_strides[axis];
    }
    for (Ints* list : {&shape, &from_strides, &to_strides}) {
      list->resize(kept);
      if (kept == 0) list->push_back(1);
    }
  }

  bool is_dense() const { return shape.size() == 1 && from_strides[0] == 1 && to_strides[0] == 1; }
};

/// The boxes must not overlap in their outputs.
Call copy_boxes(const BindRequest& request, std::vector<Box> boxes);

}  // namespace planish::cpu
