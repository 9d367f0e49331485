// Attention, and the MatMuls that make its heads.
#include <map>

#include "backends/cuda/rules/rules.hpp"
#include "ops/transformer/attend.hpp"
#include "passes/analysis/queries.hpp"

namespace planish::cuda {
namespace {

/// MatMuls of the same rows by constant weights, whose results are all read as heads.
struct Projections {
  std::vector<LayerParams> layers;
  /// The model's nodes whose work they do, for profiles.
  std::vector<std::shared_ptr<const Origin>> origins;
  /// Set when the first of them is rewritten.
  ValueId merged = kNoValue;
};

/// By value: its only reader, or null.
std::vector<const Node*> sole_readers(const Graph& graph) {
  std::vector<const Node*> readers(graph.values.size());
  std::vector<size_t> counts(graph.values.size());
  for (const ValueId id : graph.outputs) ++counts[id];
  for (const Node& node : graph.nodes) {
    for (const ValueId id : node.inputs) {
      if (id != kNoValue) readers[id] = counts[id]++ == 0 ? &node : nullptr;
    }
  }
  return readers;
}

/// Only then can the result be read from a wider one without a copy of its own.
bool is_read_as_heads(const Graph& graph, const std::vector<const Node*>& readers, ValueId result) {
  const Node* const view = readers[result];
  const Node* const reader = view != nullptr && view->def->is_view ? readers[view->output()] : nullptr;
  if (reader == nullptr || !is_any_of(*reader, {"Transpose", ops::kAttention})) return false;
  const std::optional<Dims>&rows = graph.fact(result).shape, &heads = graph.fact(view->output()).shape;
  return rows && heads && splits_into_heads(*rows, *heads);
}

bool is_plain_projection(const Graph& graph, const LayerParams& layer) {
  const Tensor& weights = graph.fact(layer.weights.id).constant;
  const auto& [bias, residual, activation] = layer.post_ops;
  return weights && weights.rank() == 2 && layer.transposes_weights && layer.scale == 1 && !residual &&
         !layer.post_ops.has_activation() && (!bias || graph.fact(bias.id).constant);
}

ValueId emit_merged(Builder& builder, const Projections& group, Node first) {
  const DType result_type = builder.dtype(first.output());
  Ids weights, biases;
  bool has_bias = false;
  for (const LayerParams& layer : group.layers) {
    const InputRef bias = layer.post_ops.bias;
    has_bias |= static_cast<bool>(bias);
    weights.push_back(layer.weights.id);
    biases.push_back(
        bias ? bias.id
             : builder.add_constant(Tensor::zeros(result_type, {builder.shape(weights.back())[0].value()})));
  }
  LayerParams merged = ops::kMatMul.params(first);
  merged.weights = builder.op("Concat", weights, {{"axis", 0}});
  merged.post_ops.bias = has_bias ? builder.op("Concat", biases, {{"axis", 0}}) : kNoValue;
  std::erase(first.absorbed = group.origins, first.origin);
  return ops::kMatMul.emit_again(builder, first, merged).front();
}

std::optional<AttentionParams> attention_for_kernel(const Builder& builder, const Node& node) {
  if (!is_any_of(node, {"MatMul", kAttend}) || !is_float_tensor(builder, node.output())) return {};
  std::optional<AttentionParams> params =
      node.is(kAttend) ? match_attend(builder, node) : match_attention(builder, node);
  if (!params || params->sinks || params->softcap > 0) return {};
  const Dim depth = max(builder.shape(params->queries.values.id).back(), builder.shape(node.output()).back());
  return depth.is_constant() && depth.value() <= Attention::kMaxDepth ? params : std::nullopt;
}

}  // namespace

Ids fuse_attention(Builder& builder, const Node& node) {
  const std::optional<AttentionParams> params = attention_for_kernel(builder, node);
  return params ? ops::kAttention.emit(builder, *params) : Ids();
}

Ids spell_unfused_attention(Builder& builder, const Node& node) {
  return node.is(kAttend) && !attention_for_kernel(builder, node) ? spell_attend(builder, node) : Ids();
}

Ids fuse_cache_append(Builder& builder, const Node& node) {
  std::optional<AppendParams> append = match_append(builder, node);
  if (!append || !is_float_tensor(builder, node.output())) return {};
  read_through_transpose(builder, append->fresh, false);
  return ops::kAppend.emit(builder, *append);
}

void merge_head_projections(Graph& graph) {
  const std::vector<const Node*> readers = sole_readers(graph);
  std::map<std::tuple<ValueId, bool, bool>, Projections> groups;
  /// By result: its group, and its first column there.
  std::map<ValueId, std::pair<Projections*, int64_t>> places;
  for (const Node& node : graph.nodes) {
    const std::optional<LayerParams> layer = ops::kMatMul.match(&node);
    if (!layer || !is_plain_projection(graph, *layer) || !is_read_as_heads(graph, readers, node.output()))
      continue;
    Projections& group = groups[{layer->data.id, layer->widens, layer->allows_tf32}];
    int64_t first = 0;
    for (const LayerParams& earlier : group.layers) first += graph.fact(earlier.weights.id).constant.dim(0);
    places[node.output()] = {&group, first};
    group.layers.push_back(*layer);
    if (node.origin) group.origins.push_back(node.origin);
    group.origins.insert(group.origins.end(), node.absorbed.begin(), node.absorbed.end());
  }
  rewrite(graph, [&](Builder& builder, const Node& node) -> Ids {
    const auto place = places.find(node.output());
    if (place == places.end() || place->second.first->layers.size() < 2) return {};
    const auto [group, first] = place->second;
    if (first == 0) group->merged = emit_merged(builder, *group, node);
    if (group->merged == kNoValue) return {};
    const int64_t end = first + builder.shape(node.output()).back().value();
    return {builder.op("Slice", {group->merged, builder.add_ints({first}), builder.add_ints({end}),
                                 builder.add_ints({-1})})};
  });
}

Ids read_heads_in_place(Builder& builder, const Node& node) {
  if (node.is("Transpose")) {
    StridedInput input{node.inputs[0], permutation_of(builder, node)};
    const bool is_read = is_float_tensor(builder, node.output()) && read_head_columns(builder, input);
    return is_read ? ops::kCopy.emit(builder, input) : Ids();
  }
  std::optional<AttentionParams> params = ops::kAttention.match(&node);
  if (!params) return {};
  bool is_changed = false;
  for (StridedInput* const input : {&params->queries, &params->keys, &params->values})
    is_changed |= read_head_columns(builder, *input);
  return is_changed ? ops::kAttention.emit_again(builder, node, *params) : Ids();
}

}  // namespace planish::cuda
