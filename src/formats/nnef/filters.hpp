#pragma once

#include "ops/support/term.hpp"

namespace planish::nnef {

/// Turns the filter of a transposed convolution from [inputs, outputs / groups, ...], as ONNX and the
/// standard have it, to [outputs, inputs / groups, ...], as tract does; or back again.
inline Term with_filter_sides_swapped(Term filter, int64_t groups) {
  Shape shape = to_shape(filter.shape());
  require(shape.size() > 2 && groups > 0 && shape[0] % groups == 0, "a filter of {} cannot have {} groups",
          shape, groups);
  const int64_t per_group = shape[0] / groups;
  const Term swapped = filter.reshape({groups, per_group, shape[1], -1}).transpose({0, 2, 1, 3});
  shape[0] = groups * shape[1];
  shape[1] = per_group;
  return swapped.reshape(shape);
}

}  // namespace planish::nnef
