// What the GPU allows of the fusions that backends share.
#include <algorithm>
#include <cmath>

#include "backends/cuda/rules/rules.hpp"
#include "backends/cuda/steps/chain.hpp"
#include "ops/support/input_facts.hpp"

namespace planish::cuda {
namespace {

/// Whether the node may read a value that has not been rounded to its 16-bit type, in place of one that has.
bool forgives_precision(const Builder& builder, const Node& reader) {
  return is_gpu_float(builder.dtype(reader.output())) && !reader.def->has(trait::discontinuous);
}

std::optional<Program> fusable_program(const Builder& builder, const Node& node) {
  std::optional<Chain> chain = Chain::of(InputFacts(builder, node));
  if (!chain || chain->is_integral || builder.rank(node.output()) > kMaxAxes) return std::nullopt;
  // Arithmetic on sizes must keep its reference kernels, which the binder runs.
  const Dim count = product(builder.shape(node.output()));
  if (count.is_constant() && count.value() <= kMaxSymbolicElements) return std::nullopt;
  return std::move(chain->program);
}

/// A chain computes in float32, so a value of any other type loses its rounding when it is inlined.
bool may_inline(const Builder& builder, ValueId value, const Node& root) {
  const DType dtype = builder.dtype(value);
  if (dtype == DType::float32 || dtype == DType::boolean) return true;
  const Program producer = fusable_program(builder, *builder.producer(value)).value();
  const bool is_cast = producer.instructions.back().operation.function == "Identity"_fn;
  const auto reads_by_root = static_cast<size_t>(std::ranges::count(root.inputs, value));
  return !is_cast && reads_by_root == builder.reader_count(value) && forgives_precision(builder, root);
}

}  // namespace

ValueId before_widening(const Builder& builder, ValueId id) {
  const Node* const cast = builder.producer(id);
  const bool widens = cast != nullptr && cast->is("Cast") && builder.dtype(id) == DType::float32 &&
                      is_gpu_float(builder.dtype(cast->inputs[0]));
  return widens ? cast->inputs[0] : id;
}

ValueId bias_vector(Builder& builder, ValueId bias, ValueId sums) {
  if (product(builder.shape(bias)) != builder.shape(sums).back()) return kNoValue;
  return builder.op("Reshape", {bias, builder.add_ints({-1})});
}

Ids fuse_epilogue(Builder& builder, const Node& node) {
  return fuse_post_op(builder, node, [&](const Node& producer, PostOps next) -> Ids {
    std::optional<LayerParams> layer = weighted_layer(&producer);
    if (!layer || !has_function(next.activation.function) || !forgives_precision(builder, node)) return {};
    if (const auto& [function, factor, addend] = next.activation; function == "Affine"_fn) {
      // Scaling the sums before they are rounded also keeps attention's scores within float16. A library may
      // skip the product for a scale of 0, and so lose NaN. Any other Affine does better as the start of a
      // chain.
      const PostOps& own = layer->post_ops;
      layer->scale *= factor;
      if (layer->window || own.bias || own.residual || own.has_activation() || addend != 0 ||
          !std::signbit(addend) || !std::isnormal(layer->scale))
        return {};
      return ops::kMatMul.emit_again(builder, producer, *layer);
    }
    if (next.bias) {
      next.bias = bias_vector(builder, next.bias.id, producer.output());
      if (!next.bias) return {};
    }
    // A Cast that widens the residual would stay as a pass of its own, where a chain reads past it.
    if (next.residual && before_widening(builder, next.residual.id) != next.residual.id) return {};
    if (!layer->post_ops.append(next)) return {};
    return (layer->window ? ops::kConv : ops::kMatMul).emit_again(builder, producer, *layer);
  });
}

Ids fuse_chain(Builder& builder, const Node& node) {
  return fuse_elementwise(builder, node, {ops::kMap, fusable_program, may_inline, Chain::fits});
}

Ids read_past_casts(Builder& builder, const Node& node) {
  std::optional<Program> program = fusable_program(builder, node);
  if (!program) return {};
  bool skips_any = false;
  for (InputRef& operand : program->operands) {
    const ValueId narrow = before_widening(builder, operand.id);
    skips_any |= narrow != operand.id;
    operand = narrow;
  }
  return skips_any ? ops::kMap.emit(builder, {*program, builder.dtype(node.output())}) : Ids();
}

}  // namespace planish::cuda
