// Convolution, for the operators that are built on it.
#pragma once

#include "graph/operator.hpp"

namespace planish {

/// Checks the shapes of the data (input 0), the weights and the bias if there is one, and sets that of
/// output 0.
void infer_convolution_shape(InferContext& ctx, size_t weights_input, size_t bias_input);

/// Conv with the node's attributes, in float64 and without its bias.
Tensor wide_convolution(KernelContext& ctx, const Tensor& x, const Tensor& weights);

/// A vector, shaped to broadcast along the channels of a tensor of this rank.
Tensor along_channels(const Tensor& vector, size_t rank);

/// Rounds the sums into output 0, adding the bias if there is one.
void store_with_bias(KernelContext& ctx, const Tensor& sums, size_t bias_input);

}  // namespace planish
