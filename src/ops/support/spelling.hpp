// Short phrases for expansions. Each gives back its operand where there is nothing to do.
#pragma once

#include "ops/builder.hpp"

namespace planish {

ValueId cast_to(Builder& builder, ValueId x, DType dtype);

/// In float32 if it is a narrower float, so that a chain of operators rounds only at its end.
ValueId widened(Builder& builder, ValueId x);

ValueId scaled_by(Builder& builder, ValueId x, double factor);

/// With `count` more axes of size 1 at the end, which lines it up with earlier axes in a broadcast.
ValueId with_trailing_units(Builder& builder, ValueId x, int64_t count);

/// With its last two axes swapped, unless it is a vector.
ValueId matrix_transposed(Builder& builder, ValueId x);

ValueId reshaped_like(Builder& builder, ValueId x, ValueId model);

/// The first, first + 1, ... up to but not including `last`.
Ints axis_range(size_t first, size_t last);

}  // namespace planish
