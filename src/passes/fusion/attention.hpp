#pragma once

#include "ops/builder.hpp"

namespace planish {

/// For a backend's rule: replaces Softmax(q * k * `scale` + mask) * v with one node of this operator, whose
/// inputs are q, k, v and perhaps the mask. Under its `zeroes_nan`, weights that are NaN count as 0.
Ids fuse_attention_as(std::string_view qualified_op, Builder& builder, const Node& node);

}  // namespace planish
