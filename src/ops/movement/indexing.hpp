// The places in a tensor that a tensor of indices names, for reading (Gather…) and writing (Scatter…) alike.
#pragma once

#include "ops/movement/common.hpp"

namespace planish {

/// Runs of `length` elements; each position counts whole runs from the start of the tensor.
struct Places {
  Ints positions{};
  int64_t length = 1;
};

/// Checks inputs 0 and 1 of GatherElements or ScatterElements.
void check_element_indices(const InferContext& ctx);
/// One element for each index, which replaces its own coordinate along `axis`.
Places element_places(const Shape& data, const Tensor& indices, int64_t axis);

/// Checks inputs 0 and 1 of GatherND or ScatterND, and gives the shape of what they name.
Dims tuple_selection_shape(const InferContext& ctx, int64_t batch_dims);
/// One slice for each row of the indices, which holds its coordinates after the batch axes.
Places tuple_places(const Shape& data, const Tensor& indices, size_t batch_dims);

}  // namespace planish
