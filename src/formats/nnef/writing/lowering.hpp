// Before writing: ONNX's operators in terms of those that NNEF has.
#pragma once

#include "ops/support/term.hpp"
#include "planish/nnef.hpp"

namespace planish::nnef {

/// Goes as far as it can, and makes ranks equal wherever they broadcast. The writer refuses what is left.
void lower(Graph& graph, NnefDialect dialect);

/// Each of these gives nothing for a node that is not its own, or that can be written as it is.
Term lower_formula(Builder& builder, const Node& node);
Term lower_geometry(Builder& builder, const Node& node);
Ids lower_recurrence(Builder& builder, const Node& node);

/// NNEF's enlargement by a whole factor on each spatial axis.
struct Upsampling {
  Ints factors;
  /// That of `multilinear_upsample`; empty for `nearest_upsample`.
  std::string_view method;
};

/// The one that a Resize node is, if any. `scales` is null if the node gives sizes.
std::optional<Upsampling> upsampling_of(const Attributes& attrs, const Dims& from, const Dims& to,
                                        const Tensor* scales);

}  // namespace planish::nnef
