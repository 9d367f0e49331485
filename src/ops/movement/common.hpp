// What the operators that move data share.
#pragma once

#include "base/convert.hpp"
#include "ops/builder.hpp"
#include "ops/families.hpp"
#include "ops/support/choice.hpp"

namespace planish {

/// Checks that these inputs, where present, hold integers.
void require_integers(const InferContext& ctx, std::initializer_list<size_t> inputs);

/// Each in [0, rank). Throws if one is out of range or repeated.
std::vector<size_t> distinct_axes(IntSpan axes, size_t rank);

/// An index in [-length, length) as one in [0, length). Throws for any other.
inline int64_t checked_index(int64_t index, int64_t length) {
  require(index >= -length && index < length, "index {} is out of range for an axis of size {}", index,
          length);
  return index < 0 ? index + length : index;
}

/// The value of an input that must have just one, perhaps symbolic.
Dim only_element(const InferContext& ctx, size_t i);

/// For upgrades: a list attribute as a constant input, or `kNoValue` if the node lacks it.
ValueId ints_input(Builder& builder, const Node& node, std::string_view attribute);

/// A shape seen as three axes: all that is before one axis, that axis, and all that is after it.
struct AroundAxis {
  AroundAxis(IntSpan shape, size_t axis)
      : outer(product(shape, 0, axis)), length(shape[axis]), inner(product(shape, axis + 1, shape.size())) {}

  int64_t outer;
  int64_t length;
  int64_t inner;
};

/// Sets every element to the first of `value`.
void fill_with(Tensor& tensor, const Tensor& value);

/// Fills `to` from the box of its shape in `from` that starts at `offset`.
void read_box(const Tensor& from, int64_t offset, IntSpan strides, Tensor& to);

/// Fills `to` with the range of `from` that starts at `start` along the axis.
void read_part(const Tensor& from, size_t axis, int64_t start, Tensor& to);

/// The converse: writes all of `from` into `to`.
void write_part(const Tensor& from, size_t axis, int64_t start, Tensor& to);

/// Fills `to` with the slices of `from`, seen as `source`, at these positions, which must be in range.
void take_slices(const Tensor& from, const AroundAxis& source, IntSpan positions, Tensor& to);

}  // namespace planish
