// Which axes the Reduce operators work on.
#pragma once

#include "ops/builder.hpp"

namespace planish {

/// Ascending, from 0, and each once. `listed` holds the `axes` input, and is empty if there is none; that
/// means all axes, or none under `noop_with_empty_axes`.
Ints reduced_axes(const Attributes& attrs, IntSpan listed, size_t rank);

/// The same for a node. Throws `Undetermined` unless the rank is known and the axes are constant.
Ints reduced_axes(const Builder& builder, const Node& node);

/// `axes` are as `reduced_axes` gives them.
Dims reduced_shape(const Dims& shape, IntSpan axes, bool keeps_axes);

}  // namespace planish
