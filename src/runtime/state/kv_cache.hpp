// A decoder's cache grows along its last axis but one. A context holds it *preallocated*: each matrix of the
// stack is followed by room for more rows, so that appending moves nothing. Such a tensor has its true shape,
// but memory laid out for `preallocated_shape`, and so only the step that extends it may read it.
#pragma once

#include "runtime/plan.hpp"

namespace planish {

/// The same for many sizes in a row; a cache moves only when this changes.
Shape preallocated_shape(Shape shape);
/// Whether the two have one `preallocated_shape`.
bool have_same_capacity(const Shape& a, const Shape& b);

Tensor preallocated_copy(const Tensor& dense);
Tensor dense_copy(const Tensor& preallocated);

/// Whether one step makes the output `present` by extending the input `past`, and all else takes only their
/// shapes.
bool can_be_preallocated(const Plan& plan, ValueId past, ValueId present);

}  // namespace planish
