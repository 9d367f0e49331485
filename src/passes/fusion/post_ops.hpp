// Work that a GEMM or a convolution does on its results before they leave the cache.
#pragma once

#include "ops/backend_op.hpp"
#include "passes/fusion/operation.hpp"

namespace planish {

/// activation(sums + bias + residual). Every kernel and library applies them in this order.
struct PostOps {
  bool has_activation() const { return activation.function != "Identity"_fn; }
  /// Adds what `next` has. Returns false, and changes nothing, if that cannot follow what is here.
  bool append(const PostOps& next);

  /// One value for each channel, which is the last axis.
  InputRef bias{};
  /// Of the result's shape.
  InputRef residual{};
  Operation activation{};
  PLANISH_FIELDS(bias, residual, activation)
};

/// For a shape rule: sets output 0, and checks the residual against it.
void set_result_shape(InferContext& ctx, const PostOps& post_ops, Dims shape);

/// Emits `producer` again with one more post-operation, or returns nothing if the backend cannot do that. A
/// bias that is offered may also be a single value, and may have leading axes of size 1.
using TakePostOp = FunctionRef<Ids(const Node& producer, PostOps next)>;

/// For a backend's rule: offers an Add or a unary function to the node that makes its input.
Ids fuse_post_op(Builder& builder, const Node& node, TakePostOp take);

}  // namespace planish
