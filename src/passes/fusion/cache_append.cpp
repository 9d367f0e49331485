#include "passes/fusion/cache_append.hpp"

#include <algorithm>

#include "base/dtype.hpp"

namespace planish {

void infer_append(InferContext& ctx) {
  const AppendParams params = params_of<AppendParams>(ctx.node());
  Dims shape = params.fresh.shape_from(ctx.shape(params.fresh.values));
  const size_t tokens = shape.size() - 2;
  if (params.kept) {
    unify(shape[0], product(ctx.shape(params.kept)), "the batch and the size of seqlens_k");
    shape[tokens] = ctx.elements(params.min_capacity.index).at(0);
  }
  for (size_t axis = 0; params.past && axis < shape.size(); ++axis) {
    const Dim& past = ctx.shape(params.past, shape.size())[axis];
    shape[axis] = axis != tokens ? unify(past, shape[axis], "the sizes of past and new tokens")
                  : params.kept  ? max(shape[axis], past)
                                 : past + shape[axis];
  }
  ctx.set_shape(0, shape);
}

std::optional<AppendParams> match_append(const Builder& builder, const Node& node) {
  if (node.is("planish::AppendToCache"))
    return AppendParams{{node.inputs[0]}, node.input(3), node.inputs[1], node.inputs[2]};
  const auto is_among = [](const Ids& ids, ValueId id) { return std::ranges::count(ids, id) > 0; };
  if (!node.is("Concat") || node.inputs.size() != 2 || !is_among(builder.graph().inputs, node.inputs[0]))
    return {};
  const size_t rank = builder.rank(node.output());
  const bool is_cache = rank >= 3 && normalise_axis(node.attrs.get_int("axis"), rank) + 2 == rank &&
                        is_among(builder.graph().outputs, node.output()) &&
                        is_float(builder.dtype(node.output())) &&
                        builder.dtype(node.inputs[0]) == builder.dtype(node.inputs[1]);
  return is_cache ? std::optional(AppendParams{{node.inputs[1]}, node.inputs[0]}) : std::nullopt;
}

bool has_heads_in_order(const StridedInput& input, bool is_transposed) {
  Ints order = input.permutation;
  if (is_transposed && order.size() < 2) return false;
  if (is_transposed) std::swap(order.back(), order.end()[-2]);
  return input.part < 0 && !input.heads && std::ranges::is_sorted(order);
}

CacheUse cache_use(const Node& node, size_t input, BackendOp<AppendParams> append_op,
                   BackendOp<AttentionParams> attention_op) {
  if (const std::optional<AppendParams> append = append_op.match(&node))
    return input == append->past.index ? CacheUse::extends : CacheUse::none;
  const std::optional<AttentionParams> attention = attention_op.match(&node);
  const bool reads =
      attention &&
      ((input == attention->keys.values.index && has_heads_in_order(attention->keys, true)) ||
       (input == attention->values.values.index && has_heads_in_order(attention->values, false)));
  return reads ? CacheUse::reads : CacheUse::none;
}

}  // namespace planish
