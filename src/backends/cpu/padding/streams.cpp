#include "backends/cpu/padding/streams.hpp"

#include <numeric>

#include "backends/cpu/padding/score_bound.hpp"
#include "base/convert.hpp"
#include "ops/movement/geometry.hpp"
#include "passes/analysis/source_axes.hpp"

namespace planish::cpu {
namespace {

size_t stored_axis(const Ints& permutation, size_t axis) {
  return permutation.empty() ? axis : permutation[axis];
}

/// Walks a graph backwards, and asks of each value whether all its readers can do without its padding.
class StreamFinder {
 public:
  StreamFinder(const Graph& graph, TokenStreams& found)
      : graph_(graph),
        found_(found),
        producers_(graph.values.size()),
        demands_(graph.values.size()),
        parents_(graph.values.size()) {
    std::iota(parents_.begin(), parents_.end(), 0);
    for (const Node& node : graph.nodes) {
      if (node.output() != kNoValue) producers_[node.output()] = &node;
    }
  }

  void find() {
    for (const ValueId id : graph_.outputs) demands_[id].is_whole = true;
    for (auto node = graph_.nodes.rbegin(); node != graph_.nodes.rend(); ++node) {
      if (node->def->has(trait::reads_only_shape)) continue;
      const SourceAxes axes = token_axes(*node);
      for (size_t i = 0; i < node->inputs.size(); ++i) {
        if (node->inputs[i] == kNoValue) continue;
        Demand& demand = demands_[node->inputs[i]];
        const std::optional<size_t> axis = axes.empty() ? std::nullopt : axes[i];
        demand.is_whole |= !axis || *axis == 0 || demand.token_axis.value_or(*axis) != axis;
        demand.token_axis = axis;
      }
    }
    collect();
  }

 private:
  struct Demand {
    bool is_whole = false;
    std::optional<size_t> token_axis;
  };
  /// A place where tokens leave the stream of a value. One of the other members is set.
  struct Exit {
    ValueId value;
    const Node* attention = nullptr;
    ValueId weights = kNoValue;
    Ints positions{};
  };

  const Dims& shape(ValueId id) const {
    if (!graph_.fact(id).shape) throw Undetermined{};
    return *graph_.fact(id).shape;
  }

  /// Only floats, since whatever lies in the padding of others might be taken for an index.
  std::optional<size_t> token_axis(ValueId id) const {
    const bool is_partial = id != kNoValue && !demands_[id].is_whole && graph_.fact(id).is_tensor() &&
                            graph_.fact(id).dtype == DType::float32 && graph_.fact(id).shape;
    return is_partial ? demands_[id].token_axis : std::nullopt;
  }

  ValueId root(ValueId id) {
    while (parents_[id] != id) id = parents_[id] = parents_[parents_[id]];
    return id;
  }

  /// For each input of which the node needs only the live tokens, their axis.
  SourceAxes token_axes(const Node& node) try {
    if (node.is(ops::kAttention)) return through_attention(node);
    SourceAxes axes = token_by_token(node);
    if (axes.empty()) return node.is("Gather") || node.is("Slice") ? by_position(node) : by_weights(node);
    for (size_t i = 0; i < axes.size(); ++i) {
      for (const ValueId output : node.outputs) {
        if (axes[i] && output != kNoValue) links_.emplace_back(node.inputs[i], output);
      }
    }
    return axes;
  } catch (const Undetermined&) {
    return {};
  }

  SourceAxes token_by_token(const Node& node) const {
    const std::optional<size_t> axis = token_axis(node.output());
    const auto differs = [&](ValueId id) { return id != kNoValue && token_axis(id) != axis; };
    if (!axis || std::ranges::any_of(node.outputs, differs)) return {};
    if (const auto gemm = ops::kGemm.match(&node)) {
      if (!gemm->is_float_dense() || gemm->gates || *axis + 1 == shape(node.output()).size()) return {};
      SourceAxes axes(node.inputs.size());
      axes[gemm->data.index] = axis;
      if (gemm->post_ops.residual) axes[gemm->post_ops.residual.index] = axis;
      return axes;
    }
    SourceAxes axes = source_axes(graph_, node, *axis);
    const SourceAxes batches = source_axes(graph_, node, 0);
    for (size_t i = 0; i < axes.size(); ++i) {
      if (batches.empty() || batches[i] != 0) axes[i].reset();
    }
    return axes;
  }

  SourceAxes through_attention(const Node& node) {
    const AttentionParams params = ops::kAttention.params(node);
    const size_t rank = shape(node.output()).size();
    if (rank < 3 || params.has_key_ranges()) return {};
    for (const StridedInput& input : {params.queries, params.keys, params.values}) {
      if (shape(input.values.id).size() != rank || stored_axis(input.permutation, 0) != 0) return {};
    }
    SourceAxes axes(node.inputs.size());
    const std::optional<size_t> axis = token_axis(node.output());
    if (axis && stored_axis(params.result_permutation, *axis) == rank - 2 &&
        stored_axis(params.result_permutation, 0) == 0) {
      axes[params.queries.values.index] = stored_axis(params.queries.permutation, rank - 2);
      links_.emplace_back(params.queries.values.id, node.output());
    } else if (node.output() != kNoValue) {
      demands_[node.output()].is_whole = true;
    }
    if (params.mask && shape(params.mask.id).size() == rank) {
      axes[params.keys.values.index] = stored_axis(params.keys.permutation, rank - 1);
      axes[params.values.values.index] = stored_axis(params.values.permutation, rank - 2);
      links_.emplace_back(params.keys.values.id, params.values.values.id);
      for (const StridedInput& input : {params.keys, params.values})
        exits_.push_back({.value = input.values.id, .attention = &node});
    }
    return axes;
  }

  /// A few tokens from the second axis, such as the first token.
  SourceAxes by_position(const Node& node) {
    Ints positions;
    if (node.is("Gather")) {
      const Tensor& indices = graph_.fact(node.inputs[1]).constant;
      if (!indices || normalise_axis(node.attrs.get_int("axis", 0), shape(node.inputs[0]).size()) != 1)
        return {};
      positions = to_ints(indices);
    } else {
      // On an axis of a known size, long enough to show which bounds count from its end.
      constexpr int64_t kLong = int64_t{1} << 40;
      const InputFacts given(graph_, node);
      std::vector<const Fact*> facts(given.inputs().begin(), given.inputs().end());
      Fact lengthened = given.fact(0);
      if (given.rank(0) < 2) return {};
      (*lengthened.shape)[1] = kLong;
      facts[0] = &lengthened;
      const SliceAxis slice = slice_axes({node, facts, {}})[1];
      if (slice.step != 1 || slice.length.value() == 0) return {};
      for (const int64_t place : {slice.start.value(), (slice.start + slice.length - 1).value()})
        positions.push_back(place > kLong / 2 ? place - kLong : place);
    }
    exits_.push_back({.value = node.inputs[0], .positions = std::move(positions)});
    SourceAxes axes(node.inputs.size());
    axes[0] = 1;
    return axes;
  }

  /// Data [batch, tokens, channels], times weights that have one number for each token.
  SourceAxes by_weights(const Node& node) {
    const bool is_mul = node.is("Mul"), is_matmul = node.is("MatMul");
    if (!is_mul && !is_matmul && !node.is("Where")) return {};
    for (size_t data = is_mul ? 0 : 1; data < 2; ++data) {
      const ValueId id = node.inputs[data];
      if (shape(id).size() != 3 || shape(node.inputs[1 - data]).size() != 3 || shape(id)[2] == 1) continue;
      const ValueId weights = weights_of_tokens(node.inputs[1 - data], is_matmul ? 2 : 1);
      if (weights == kNoValue) continue;
      exits_.push_back({.value = id, .weights = weights});
      found_.weighted_inputs[node.output()] = data;
      SourceAxes axes(node.inputs.size());
      axes[data] = 1;
      return axes;
    }
    return {};
  }

  /// A value [batch, tokens], perhaps with more axes of size 1, that is zero only where this one is. It is
  /// the earliest such, since an Expand's shape may come from the stream itself.
  ValueId weights_of_tokens(ValueId id, size_t axis) const {
    ValueId earliest = kNoValue;
    while (axis > 0) {
      const Dims& dims = shape(id);
      if (product(dims) == dims[0] * dims[axis]) earliest = id;
      const Node* const node = producers_[id];
      if (node == nullptr) break;
      if (node->def->is_view) {
        const SourceAxes tokens = source_axes(graph_, *node, axis), batches = source_axes(graph_, *node, 0);
        if (tokens.empty() || batches.empty() || batches[0] != 0) break;
        axis = *tokens[0];
      } else if ((!node->is("Cast") && !node->is("Expand")) || shape(node->inputs[0]).size() != dims.size()) {
        break;
      }
      id = node->inputs[0];
    }
    return earliest;
  }

  void collect() {
    for (const auto& [a, b] : links_) {
      if (token_axis(a) && token_axis(b)) parents_[root(a)] = root(b);
    }
    std::map<ValueId, size_t> numbers;
    found_.members.resize(graph_.values.size());
    for (ValueId id = 0; id < graph_.values.size(); ++id) {
      if (token_axis(id))
        found_.members[id] = {numbers.try_emplace(root(id), numbers.size()).first->second, *token_axis(id)};
    }
    found_.streams.resize(numbers.size());
    for (const Exit& exit : exits_) {
      if (found_.members[exit.value]) add(exit, found_.streams[found_.members[exit.value]->stream]);
    }
  }

  void add(const Exit& exit, LiveTokensParams& stream) {
    stream.positions.insert(stream.positions.end(), exit.positions.begin(), exit.positions.end());
    if (exit.weights != kNoValue) stream.weights.emplace_back(exit.weights);
    if (exit.attention == nullptr) return;
    const AttentionParams params = ops::kAttention.params(*exit.attention);
    const ValueId result = exit.attention->output();
    const LiveTokensParams::Mask mask{
        .values = params.mask.id,
        .has_own_queries = token_axis(result) && root(result) == root(exit.value),
        .zeroes_nan = params.zeroes_nan};
    auto known = std::ranges::find_if(stream.masks, [&](const LiveTokensParams::Mask& other) {
      return other.values.id == mask.values.id && other.has_own_queries == mask.has_own_queries &&
             other.zeroes_nan == mask.zeroes_nan;
    });
    if (known == stream.masks.end()) known = stream.masks.insert(known, mask);
    if (exit.value == params.keys.values.id || !token_axis(params.keys.values.id))
      known->depth = std::max(known->depth, hiding_depth(graph_, producers_, params));
  }

  const Graph& graph_;
  TokenStreams& found_;
  std::vector<const Node*> producers_;
  std::vector<Demand> demands_;
  /// A union-find forest, whose trees are streams.
  Ids parents_;
  std::vector<std::pair<ValueId, ValueId>> links_;
  std::vector<Exit> exits_;
};

}  // namespace

TokenStreams::TokenStreams(const Graph& graph) {
  StreamFinder(graph, *this).find();
}

}  // namespace planish::cpu
