// Lets dense layers and attention skip the padding of a batch. Tensors keep their shapes, and their padding
// is simply never written, so nothing is bound again when the lengths of the sequences change.
#include "backends/cpu/lowering.hpp"

#include "backends/cpu/padding/streams.hpp"
#include "ops/support/term.hpp"

namespace planish::cpu {
namespace {

/// Moves the nodes that make masks and weights to the front, and returns how many they are.
size_t hoist_masks(Graph& graph, const TokenStreams& found) {
  std::vector<bool> is_needed(graph.values.size());
  for (const LiveTokensParams& stream : found.streams) {
    for (const LiveTokensParams::Mask& mask : stream.masks) is_needed[mask.values.id] = true;
    for (const InputRef weights : stream.weights) is_needed[weights.id] = true;
  }
  const auto is_early = [&](const Node& node) {
    return std::ranges::any_of(node.outputs, [&](ValueId id) { return id != kNoValue && is_needed[id]; });
  };
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (!is_early(*node)) continue;
    for (const ValueId id : node->inputs) {
      if (id != kNoValue) is_needed[id] = true;
    }
  }
  return graph.nodes.size() - std::ranges::stable_partition(graph.nodes, is_early).size();
}

class PaddingSkipper {
 public:
  PaddingSkipper(const TokenStreams& found, size_t early_nodes)
      : found_(found), early_nodes_(early_nodes), live_(found.streams.size(), kNoValue) {}

  Ids operator()(Builder& builder, const Node& node) {
    if (early_nodes_ > 0) return --early_nodes_, Ids();
    Ids results = node.is(ops::kGemm)        ? skip_rows(builder, node)
                  : node.is(ops::kAttention) ? skip_tokens(builder, node)
                                             : clear_weighted_input(builder, node);
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      const ValueId id = node.outputs[i];
      if (id == kNoValue || !found_.members[id]) continue;
      const size_t stream = found_.members[id]->stream;
      const auto has_gaps = [&](ValueId input) {
        return gapped_.contains(input) && gapped_[input] == stream;
      };
      if ((node.is(ops::kGemm) && !results.empty()) || std::ranges::any_of(node.inputs, has_gaps))
        gapped_[results.empty() ? id : results[i]] = stream;
    }
    return results;
  }

 private:
  /// `kNoValue` unless the value has gaps.
  ValueId live_tokens_of(ValueId id) const {
    const auto found = gapped_.find(id);
    return found != gapped_.end() ? live_[found->second] : kNoValue;
  }

  Ids skip_rows(Builder& builder, const Node& node) {
    GemmParams params = ops::kGemm.params(node);
    const std::optional<TokenStreams::Member>& member = found_.members[node.output()];
    if (!member || member->token_axis != 1 || !params.is_float_dense() || params.gates ||
        builder.rank(params.data.id) != 3)
      return {};
    const Dims& shape = builder.shape(params.data.id);
    ValueId& live = live_[member->stream];
    if (LiveTokensParams stream = found_.streams[member->stream]; live == kNoValue) {
      if (stream.masks.empty() && stream.weights.empty()) return {};
      stream.data = params.data.id;
      for (InputRef& weights : stream.weights) weights = Term(builder, weights.id).cast(DType::float32).id();
      live = ops::kLiveTokens.emit(builder, stream).front();
    }
    // Whatever has gaps is then at least as large as `live`, and can be broadcast against it.
    if (live_tokens_of(params.data.id) != live && builder.shape(live) != Dims{shape[0], shape[1]}) return {};
    params.live_rows = live;
    return ops::kGemm.emit_again(builder, node, params);
  }

  Ids skip_tokens(Builder& builder, const Node& node) const {
    AttentionParams params = ops::kAttention.params(node);
    const ValueId keys = live_tokens_of(params.keys.values.id);
    params.live_queries = live_tokens_of(params.queries.values.id);
    params.live_keys = keys != kNoValue ? keys : live_tokens_of(params.values.values.id);
    return params.live_queries || params.live_keys ? ops::kAttention.emit_again(builder, node, params)
                                                   : Ids();
  }

  /// A weight of zero does not hide a NaN.
  Ids clear_weighted_input(Builder& builder, const Node& node) const {
    const auto found = found_.weighted_inputs.find(node.output());
    if (found == found_.weighted_inputs.end()) return {};
    Ids inputs = node.inputs;
    const Term data(builder, inputs[found->second]), live(builder, live_tokens_of(data.id()));
    if (!live) return {};
    inputs[found->second] = where(live.unsqueeze({2}), data, data.scalar(0)).id();
    return builder.copy(node, inputs);
  }

  const TokenStreams& found_;
  size_t early_nodes_;
  /// For each stream, from its first dense layer on.
  Ids live_;
  /// The stream of each value whose padding may hold anything.
  std::map<ValueId, size_t> gapped_;
};

}  // namespace

void skip_padding(Graph& graph) {
  const auto is_masked = [](const Node& node) {
    return node.is(ops::kAttention) && ops::kAttention.params(node).mask;
  };
  if (std::ranges::none_of(graph.nodes, is_masked)) return;
  const TokenStreams found(graph);
  PaddingSkipper skipper(found, hoist_masks(graph, found));
  rewrite(graph, [&](Builder& builder, const Node& node) { return skipper(builder, node); });
}

}  // namespace planish::cpu
