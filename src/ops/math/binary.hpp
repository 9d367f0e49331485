// What the families of operators with two broadcast operands share.
#pragma once

#include "ops/registry.hpp"
#include "ops/support/elementwise.hpp"
#include "ops/support/numbers.hpp"

namespace planish {

/// Two operands of one type, and a result of their broadcast shape.
template <Takes kTakes>
void infer_binary(InferContext& ctx) {
  require_type(ctx, 0, kTakes);
  ctx.require_same_dtype({0, 1});
  ctx.set_shape(0, broadcast(ctx.shape(0), ctx.shape(1)));
}

/// The kernel for a formula that is written for each of the wide types.
template <class Formula>
void map_pairs(KernelContext& ctx, Formula formula) {
  dispatch_wide(ctx.input(0).dtype(),
                [&]<class T>(T) { map_elements<T>(ctx.output(0), formula, ctx.input(0), ctx.input(1)); });
}

/// The form before opset 7, in which `axis` says where the second operand lines up with the first.
OpDef form_with_broadcast_axis(std::string_view name);

}  // namespace planish
