#include "passes/rewrites/float16.hpp"

#include <algorithm>
#include <map>

#include "base/dtype.hpp"
#include "ops/deferred.hpp"
#include "ops/plugin.hpp"
#include "ops/support/spelling.hpp"
#include "passes/analysis/decisions.hpp"
#include "passes/analysis/queries.hpp"

namespace planish {
namespace {

/// These take values in the model's own type: they store, compare or draw its bits, or pass it to other code.
bool keeps_type(const Node& node) {
  if (is_deferred(node)) return false;
  return node.has_subgraphs() || (node.def->takes_containers && !node.def->is_view) || is_plugin(*node.def) ||
         is_internal_domain(node.domain) || node.def->has(trait::depends_on_type);
}

/// These take the type of their data: a 16-bit table is read as it is, and only the rows that are picked are
/// widened.
bool moves(const Node& node) {
  return node.def->is_view || node.def->moved_inputs > 0 || node.def->has(trait::reads_only_shape) ||
         (node.def->has(trait::copies_elements) && node.attrs.get_string("reduction", "none") == "none");
}

/// Whether the model itself has this Cast. An expansion may also end with one, only to give its result the
/// operator's type.
bool is_spelt_out(const Node& cast) {
  return !cast.origin || cast.origin->op == "Cast" || cast.origin->op == "CastLike";
}

class Widener {
 public:
  explicit Widener(const Graph& graph) : must_round_(feeds_decision(graph, false)) {}

  Ids operator()(Builder& builder, const Node& node) {
    if (node.is("Cast")) return cast(builder, node);
    const auto is_narrow = [&](ValueId id) {
      return id != kNoValue && builder.fact(id).is_tensor() && is_16_bit_float(builder.dtype(id));
    };
    const auto is_computed = [&](ValueId id) { return unrounded_.contains(id); };
    if (keeps_type(node) || std::ranges::none_of(node.inputs, is_narrow)) return {};
    if (moves(node) && std::ranges::none_of(node.inputs, is_computed)) return {};
    Ids inputs = node.inputs;
    for (ValueId& id : inputs) {
      if (is_narrow(id)) id = wide(builder, id);
    }
    Ids results = builder.copy(node, std::move(inputs));
    for (size_t i = 0; i < results.size(); ++i) {
      if (is_narrow(node.output(i))) results[i] = narrow(builder, results[i], node.outputs[i]);
    }
    return results;
  }

 private:
  Ids cast(Builder& builder, const Node& node) {
    const ValueId x = node.inputs[0];
    const DType to = builder.dtype(node.output());
    if (unrounded_.contains(x)) {
      if (to == builder.dtype(x)) return {x};
      if (is_float(to) && bit_width(to) >= 32) return {cast_to(builder, unrounded_[x], to)};
    }
    if (!is_16_bit_float(to) || builder.dtype(x) != DType::float32 || is_spelt_out(node)) return {};
    return {narrow(builder, x, node.output())};
  }

  ValueId wide(Builder& builder, ValueId id) {
    if (unrounded_.contains(id)) return unrounded_[id];
    if (!widened_.contains(id)) widened_[id] = widened(builder, id);
    return widened_[id];
  }

  /// The Cast becomes dead, and is removed, if every reader takes the float32 value instead.
  ValueId narrow(Builder& builder, ValueId result, ValueId original) {
    const ValueId rounded = cast_to(builder, result, builder.dtype(original));
    if (!must_round_[original] && builder.dtype(result) == DType::float32) unrounded_[rounded] = result;
    return rounded;
  }

  std::vector<bool> must_round_;
  /// For each 16-bit value: the float32 value that it was rounded from, or else its Cast to float32.
  std::map<ValueId, ValueId> unrounded_, widened_;
};

}  // namespace

bool widen_float16(Graph& graph) {
  bool changed = false;
  if (std::ranges::any_of(graph.values,
                          [](const ValueInfo& value) { return is_16_bit_float(value.fact.dtype); })) {
    Widener widener(graph);
    changed = rewrite(graph, [&](Builder& builder, const Node& node) { return widener(builder, node); });
  }
  edit_subgraphs(graph, [&](Graph& subgraph) { changed = widen_float16(subgraph) || changed; });
  return changed;
}

}  // namespace planish
