// MatMuls, convolutions and attention take 16-bit floats. A value stays in 16 bits only where that is safe,
// or where the next of those would round it anyway. Each such node is put between Casts, and the Casts
// between two cancel.
#include <algorithm>
#include <cmath>
#include <map>

#include "backends/cuda/rules/rules.hpp"
#include "passes/analysis/queries.hpp"

namespace planish::cuda {
namespace {

constexpr float kLargestHalf = 65504;
constexpr float kSmallestNormalHalf = 0x1p-14F;

/// An outer product gains nothing from tensor cores, and is how rotary embeddings multiply their positions.
bool multiplies(const Graph& graph, const Node& node) {
  const std::optional<LayerParams> matmul = ops::kMatMul.match(&node);
  if (!matmul) return node.is(ops::kConv) || node.is(ops::kAttention);
  const std::optional<Dims>& shape = graph.fact(matmul->data.id).shape;
  return !shape || shape->back() != 1;
}

/// Whether the results are of about the size of the inputs. Squares, quotients and exponentials are not.
bool keeps_range(const Node& node) {
  return node.def->is_view || node.is(ops::kPool) ||
         (node.def->has(trait::keeps_range) && (node.outputs.size() == 1 || node.def->moved_inputs > 0));
}

/// What can be told of the sizes of a graph's values from its structure alone.
class Ranges {
 public:
  Ranges(const Graph& graph, DType type) : graph_(graph), type_(type), values_(graph.values.size()) {
    for (const Node& node : graph.nodes) follow(node);
    for (const ValueId id : graph.outputs) values_[id].is_output = true;
    for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) trace_back(*node);
  }

  /// A product of two layers' results, as in a gated feed-forward block, passes the largest float16 in
  /// well-known models. So may all that follows it, up to the next norm.
  bool may_overflow(const Node& node) const {
    const auto is_marked = [&](ValueId id) { return id != kNoValue && values_[id].may_overflow; };
    return type_ == DType::float16 && !node.def->has(trait::reads_only_shape) &&
           (std::ranges::any_of(node.inputs, is_marked) || is_marked(node.output()));
  }

  /// Whether it goes on to a layer that takes 16 bits, with nothing between that would make it smaller.
  bool is_narrowed_later(ValueId id) const { return values_[id].is_narrowed_later; }
  bool is_output(ValueId id) const { return values_[id].is_output; }

 private:
  struct Range {
    bool is_from_layer = false, is_bounded = false, may_overflow = false;
    bool is_narrowed_later = false, is_output = false;
  };

  void follow(const Node& node) {
    if (node.def->has(trait::reads_only_shape)) return;
    Range result{.is_from_layer = multiplies(graph_, node), .is_bounded = keeps_range(node)};
    size_t unbounded_results = 0;
    for (const ValueId id : node.inputs) {
      if (id == kNoValue || graph_.fact(id).constant || !is_gpu_float(graph_.fact(id).dtype)) continue;
      const Range& input = values_[id];
      result.is_from_layer |= input.is_from_layer;
      result.is_bounded &= input.is_bounded;
      result.may_overflow |= input.may_overflow;
      unbounded_results += input.is_from_layer && !input.is_bounded ? 1 : 0;
    }
    result.may_overflow |=
        node.is("Mul") ? unbounded_results == 2 : is_any_of(node, {"Pow", "Exp"}) && unbounded_results > 0;
    if (node.def->has(trait::bounded) || node.is(ops::kNorm)) result = {result.is_from_layer, true};
    for (const ValueId id : node.outputs) {
      if (id != kNoValue) values_[id] = result;
    }
  }

  void trace_back(const Node& node) {
    const auto is_narrowed = [&](ValueId id) { return id != kNoValue && values_[id].is_narrowed_later; };
    // An infinity does no harm to Tanh, but would spoil the whole row of a softmax or a norm.
    const bool mixes_row = node.def->has(trait::bounded) && !node.def->has(trait::elementwise);
    const bool narrows = multiplies(graph_, node) ||
                         (keeps_range(node) && !mixes_row && std::ranges::any_of(node.outputs, is_narrowed));
    if (!narrows || may_overflow(node)) return;
    const std::optional<AttentionParams> attention = ops::kAttention.match(&node);
    for (const ValueId id : node.inputs) {
      if (id != kNoValue && !(attention && id == attention->mask.id)) values_[id].is_narrowed_later = true;
    }
  }

  const Graph& graph_;
  DType type_;
  std::vector<Range> values_;
};

class Narrower {
 public:
  Narrower(const Graph& graph, Precision precision, const PrecisionPlan& plan)
      : precision_(precision),
        type_(precision == Precision::fp16 ? DType::float16 : DType::bfloat16),
        plan_(plan) {
    // A rule sees the inputs of a node as they have been rewritten, so all is decided by its first output.
    const Ranges ranges(graph, type_);
    for (const Node& node : graph.nodes) {
      Verdict verdict{multiplies(graph, node), ranges.may_overflow(node),
                      node.output() != kNoValue && ranges.is_narrowed_later(node.output())};
      if (const std::optional<AttentionParams> attention = ops::kAttention.match(&node))
        verdict.reads_cache =
            ranges.is_output(attention->keys.values.id) && ranges.is_output(attention->values.values.id);
      verdicts_[node.output()] = verdict;
    }
  }

  Ids operator()(Builder& builder, const Node& node) {
    if (node.def->has(trait::reads_only_shape) && widened_.contains(node.inputs[0]))
      return builder.copy(node, {widened_.at(node.inputs[0])});
    if (node.output() == kNoValue || builder.dtype(node.output()) != DType::float32 ||
        plan_.of(node) != precision_)
      return {};
    const Verdict& verdict = verdicts_.at(node.output());
    // A norm brings any values into range, so what follows it can be in 16 bits even if the norm is not.
    if (node.is(ops::kNorm) && verdict.is_narrowed_later)
      return {widened(builder, narrowed(builder, builder.copy(node, node.inputs)[0]))};
    std::optional<LayerParams> layer = weighted_layer(&node);
    if (verdict.may_overflow) {
      if (!layer) return {};
      // TF32 has the precision of float16, and the range of float32.
      layer->allows_tf32 = true;
      return (layer->window ? ops::kConv : ops::kMatMul).emit_again(builder, node, *layer);
    }
    if (!verdict.multiplies && !keeps_range(node)) return {};

    const bool widens = layer && !layer->window && !verdict.is_narrowed_later;
    Ids inputs = node.inputs;
    std::vector<ValueId*> data;
    for (size_t i = 0; i < inputs.size(); ++i) {
      const bool is_float32 = inputs[i] != kNoValue && builder.dtype(inputs[i]) == DType::float32;
      if (is_float32 && !stays_wide(node, i, verdict) && !(widens && i == layer->post_ops.bias.index))
        data.push_back(&inputs[i]);
    }
    const auto is_constant = [&](const ValueId* id) { return builder.constant(*id) != nullptr; };
    const auto fits = [&](const ValueId* id) {
      return !is_constant(id) || fits_type(*builder.constant(*id));
    };
    const auto narrow_count =
        std::ranges::count_if(data, [&](const ValueId* id) { return widened_.contains(*id); });
    // A transformer's residual stream grows from layer to layer, and only norms read it.
    const bool is_wide_sum =
        is_any_of(node, {"Add", "Sub"}) && narrow_count > 1 && !verdict.is_narrowed_later;
    const bool follows = narrow_count > 0 &&
                         narrow_count + std::ranges::count_if(data, is_constant) == std::ssize(data) &&
                         !is_wide_sum;
    if (!(verdict.multiplies || follows) || !std::ranges::all_of(data, fits)) return {};

    for (ValueId* id : data) *id = narrowed(builder, *id);
    if (widens) {
      layer->data = inputs[layer->data.index];
      layer->weights = inputs[layer->weights.index];
      layer->widens = true;
      return ops::kMatMul.emit_again(builder, node, *layer);
    }
    Ids results = builder.copy(node, inputs);
    for (ValueId& id : results) id = id != kNoValue ? widened(builder, id) : id;
    return results;
  }

 private:
  struct Verdict {
    bool multiplies = false, may_overflow = false, is_narrowed_later = false;
    /// Of attention: whether its keys and values are outputs too, and so are stored in float32 anyway.
    bool reads_cache = false;
  };

  /// Masks are often the least float32, and scales must be exact. Attention rounds a cache as it reads it.
  static bool stays_wide(const Node& node, size_t input, const Verdict& verdict) {
    const std::optional<AttentionParams> attention = ops::kAttention.match(&node);
    if (!attention) return node.is("Resize") && input > 0;
    return input == attention->mask.index ||
           (verdict.reads_cache && input != attention->queries.values.index);
  }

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
  std::map<ValueId, Verdict> verdicts_;
  /// The 16-bit form of each float32 value: for those that were widened from one, and for those that were
  /// not.
  std::map<ValueId, ValueId> widened_;
  std::map<ValueId, ValueId> narrowed_;
};

}  // namespace

void apply_precision(Graph& graph, const PrecisionPlan& plan) {
  for (Node& node : graph.nodes) {
    std::optional<LayerParams> layer = weighted_layer(&node);
    if (!layer || graph.fact(node.output()).dtype != DType::float32 || plan.of(node) != Precision::tf32 ||
        !multiplies(graph, node))
      continue;
    layer->allows_tf32 = true;
    set_params(node, *layer);
  }
  for (const Precision precision : {Precision::fp16, Precision::bf16}) {
    if (!plan.uses(precision)) continue;
    Narrower narrower(graph, precision, plan);
    rewrite(graph, [&](Builder& builder, const Node& node) { return narrower(builder, node); });
  }
}

}  // namespace planish::cuda
