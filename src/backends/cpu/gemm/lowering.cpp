// Packs the float32 weights of MatMul and GroupedMatMul.
#include "backends/cpu/lowering.hpp"
#include "ops/support/spelling.hpp"

namespace planish::cpu {

Ids lower_matmul(Builder& builder, const Node& node, Packing& packing) {
  const Tensor* const weights = node.is("MatMul") ? float_weights(builder, node.inputs[1]) : nullptr;
  if (weights == nullptr || weights->rank() != 2) return {};
  const int64_t columns = weights->dim(1);
  const auto [packed, is_new] = packing.matrices.try_emplace(node.inputs[1]);
  if (is_new)
    packed->second = builder.add_constant(
        packing.store.matrices(weights->data<float>(), weights->dim(0), columns, columns, 1));
  return ops::kGemm.emit(
      builder, {node.inputs[0], packing.layer_weights(builder, packed->second, 1, weights->dim(0), columns,
                                                      packing.options.precision.of(node), node.output())});
}

Ids lower_grouped_matmul(Builder& builder, const Node& node, Packing& packing) {
  const Tensor* const weights = node.is("GroupedMatMul") ? float_weights(builder, node.inputs[1]) : nullptr;
  if (weights == nullptr) return {};
  const bool is_by_column = node.attrs.get_bool("transB");
  const int64_t groups = weights->dim(0), depth = weights->dim(is_by_column ? 2 : 1),
                columns = weights->dim(is_by_column ? 1 : 2);
  const Tensor packed =
      packing.store.matrices(weights->data<float>(), depth, columns, is_by_column ? 1 : columns,
                             is_by_column ? depth : 1, groups, depth * columns);
  const ValueId choices = cast_to(builder, node.inputs[2], DType::int64);
  Ids y = ops::kGroupedGemm.emit(
      builder, {node.inputs[0], fp32_weights(builder.add_constant(packed), depth, columns), choices, groups});
  if (node.input(3) == kNoValue) return y;
  return {builder.op("Add", {y.front(), builder.op("Gather", {node.inputs[3], choices})})};
}

}  // namespace planish::cpu
