#include "passes/fusion/post_ops.hpp"

#include "ops/support/input_facts.hpp"
#include "passes/analysis/queries.hpp"
#include "passes/fusion/program.hpp"

namespace planish {
namespace {

Ids fuse_addend(const Builder& builder, ValueId sums, ValueId addend, TakePostOp take) {
  const Node* const producer = sole_producer(builder, sums);
  if (producer == nullptr || !builder.fact(sums).shape || !builder.fact(addend).shape) return {};
  const Dims &whole = builder.shape(sums), &shape = builder.shape(addend);
  const Dim count = product(shape);
  const bool is_bias =
      shape.size() <= whole.size() &&
      (count == 1 || (!shape.empty() && shape.back() == whole.back() && count == whole.back()));
  const Ids fused = is_bias ? take(*producer, {.bias = addend}) : Ids();
  return fused.empty() && shape == whole ? take(*producer, {.residual = addend}) : fused;
}

}  // namespace

bool PostOps::append(const PostOps& next) {
  if (has_activation() || (bias && next.bias) || (residual && next.residual)) return false;
  if (next.bias) bias = next.bias;
  if (next.residual) residual = next.residual;
  activation = next.activation;
  return true;
}

void set_result_shape(InferContext& ctx, const PostOps& post_ops, Dims shape) {
  ctx.set_shape(0, std::move(shape));
  if (!post_ops.residual) return;
  const Dims& result = *ctx.output(0).shape;
  const Dims& residual = ctx.shape(post_ops.residual, result.size());
  require(may_match(result, residual), "cannot add {} to {}", residual, result);
}

Ids fuse_post_op(Builder& builder, const Node& node, TakePostOp take) {
  if (!node.def->has(trait::elementwise)) return {};
  for (size_t i = 0; i < 2 && node.is("Add"); ++i) {
    if (Ids fused = fuse_addend(builder, node.inputs[i], node.inputs[1 - i], take); !fused.empty())
      return fused;
  }
  const std::optional<Program> program = Program::of(InputFacts(builder, node));
  const std::optional<Operation> activation = program ? program->as_unary() : std::nullopt;
  if (!activation) return {};
  const ValueId sums = program->operands[0].id;
  const Node* const producer = sole_producer(builder, sums);
  if (producer == nullptr || builder.dtype(node.output()) != builder.dtype(sums) ||
      builder.rank(node.output()) != builder.rank(sums))
    return {};
  return take(*producer, {.activation = *activation});
}

}  // namespace planish
