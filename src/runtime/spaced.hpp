// A decoder's cache grows along its last axis but one. A context holds it *spaced*: each matrix of the stack
// is followed by room for more rows, so that appending moves nothing. Such a tensor has its true shape, but
// memory laid out for `spaced_shape`, and so only the step that extends it may read it.
#pragma once

#include "runtime/plan.hpp"

namespace planish {

/// The same for many sizes in a row; a cache moves only when this changes.
Shape spaced_shape(Shape shape);
/// Whether the two have one `spaced_shape`.
bool are_spaced_alike(const Shape& a, const Shape& b);

Tensor spaced_copy(const Tensor& dense);
Tensor dense_copy(const Tensor& spaced);

/// Whether one step makes the output `present` by extending the input `past`, and all else takes only their
/// shapes.
bool can_be_spaced(const Plan& plan, ValueId past, ValueId present);

}  // namespace planish
