// MatMuls, convolutions and attention take 16-bit floats, and the nodes after them stay in 16 bits for as
// long as that is safe. Each such node is put between Casts, and the Casts between two of them cancel.
#include <algorithm>
#include <cmath>
#include <map>

#include "backends/cuda/lowering.hpp"
#include "backends/cuda/steps/recipe.hpp"
#include "base/convert.hpp"
#include "passes/analysis/queries.hpp"

namespace planish::cuda {
namespace {

constexpr float kLargestHalf = 65504;
constexpr float kSmallestNormalHalf = 0x1p-14F;

bool multiplies(const Node& node) {
  return node.is(ops::kMatMul) || node.is(ops::kConv) || node.is(ops::kAttention);
}

bool is_row_norm(const Node& node) {
  return is_any_of(node, {"LayerNormalization", "RMSNormalization"}) && node.outputs.size() == 1;
}

/// Whether the results are of about the size of the inputs. Squares, quotients, exponentials and sums are
/// not.
bool keeps_range(const Node& node) {
  if (node.is("Mul")) return node.inputs[0] != node.inputs[1];
  return node.def->is_view || node.is(ops::kPool) ||
         (node.def->has(trait::keeps_range) && (node.outputs.size() == 1 || node.def->moved_inputs > 0));
}

class Narrower {
 public:
  Narrower(Precision precision, const PrecisionPlan& plan)
      : precision_(precision),
        type_(precision == Precision::fp16 ? DType::float16 : DType::bfloat16),
        plan_(plan) {}

  Ids operator()(Builder& builder, const Node& node) {
    if (node.def->has(trait::reads_only_shape) && widened_.contains(node.inputs[0]))
      return builder.copy(node, {widened_.at(node.inputs[0])});
    if (node.output() == kNoValue || builder.dtype(node.output()) != DType::float32 ||
        plan_.of(node) != precision_)
      return {};
    if (!multiplies(node) && !keeps_range(node)) return {};
    Ids inputs = node.inputs;
    std::vector<ValueId*> data;
    const std::optional<AttentionParams> attention = ops::kAttention.match(&node);
    for (size_t i = 0; i < inputs.size(); ++i) {
      // Masks are often the least float32, and scales must be exact.
      const bool stays = (attention && i == attention->mask.index) || (node.is("Resize") && i > 0);
      if (!stays && inputs[i] != kNoValue && builder.dtype(inputs[i]) == DType::float32)
        data.push_back(&inputs[i]);
    }
    const auto fits = [&](const ValueId* id) {
      return builder.constant(*id) == nullptr || fits_type(*builder.constant(*id));
    };
    const auto is_narrow = [&](const ValueId* id) { return widened_.contains(*id); };
    const auto is_free = [&](const ValueId* id) { return is_narrow(id) || builder.constant(*id) != nullptr; };
    const bool follows = std::ranges::any_of(data, is_narrow) && std::ranges::all_of(data, is_free);
    if ((multiplies(node) || follows) && std::ranges::all_of(data, fits)) {
      for (ValueId* id : data) *id = narrowed(builder, *id);
      Ids results = builder.copy(node, inputs);
      for (ValueId& id : results) id = id != kNoValue ? widened(builder, id) : id;
      return results;
    }
    // A norm brings any values into range, so what follows it can be in 16 bits even if the norm is not.
    if (is_row_norm(node)) return {widened(builder, narrowed(builder, builder.copy(node, inputs)[0]))};
    return {};
  }

 private:
  /// Weights may lose their smallest members, but a lone constant, such as an epsilon, matters as it is.
  bool fits_type(const Tensor& constant) const {
    return type_ == DType::bfloat16 || std::ranges::none_of(constant.values<float>(), [&](float value) {
             const float size = std::abs(value);
             return (size > kLargestHalf && std::isfinite(size)) ||
                    (constant.size() == 1 && size > 0 && size < kSmallestNormalHalf);
           });
  }

  ValueId narrowed(Builder& builder, ValueId id) {
    if (const auto found = widened_.find(id); found != widened_.end()) return found->second;
    const auto found = narrowed_.find(id);
    return found != narrowed_.end() ? found->second
                                    : narrowed_[id] = builder.op("Cast", {id}, {{"to", type_}});
  }

  ValueId widened(Builder& builder, ValueId id) {
    const ValueId wide = builder.op("Cast", {id}, {{"to", DType::float32}});
    widened_[wide] = id;
    return wide;
  }

  Precision precision_;
  DType type_;
  const PrecisionPlan& plan_;
  /// The 16-bit form of each float32 value: for those that were widened from one, and for those that were
  /// not.
  std::map<ValueId, ValueId> widened_;
  std::map<ValueId, ValueId> narrowed_;
};

}  // namespace

void apply_precision(Graph& graph, const PrecisionPlan& plan) {
  for (Node& node : graph.nodes) {
    std::optional<LayerParams> layer = weighted_layer(&node);
    if (!layer || graph.fact(node.output()).dtype != DType::float32 || plan.of(node) != Precision::tf32)
      continue;
    layer->allows_tf32 = true;
    set_params(node, *layer);
  }
  for (const Precision precision : {Precision::fp16, Precision::bf16}) {
    Narrower narrower(precision, plan);
    if (plan.uses(precision))
      rewrite(graph, [&](Builder& builder, const Node& node) { return narrower(builder, node); });
  }
}

}  // namespace planish::cuda
