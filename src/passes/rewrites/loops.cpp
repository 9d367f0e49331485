// Takes out of a Loop or a Scan what is the same on every turn.
#include "passes/analysis/queries.hpp"
#include "passes/rewrites/rules.hpp"

#include "ops/control/body.hpp"
#include "ops/plugin.hpp"

namespace planish {
namespace {

std::optional<Carried> carried_values(const Node& node) {
  const size_t own = node.own_inputs().size();
  if (node.is("Loop"))
    return Carried{.first_input = 2, .first_output = 1, .count = std::max<size_t>(own, 2) - 2};
  if (node.is("Scan")) return Carried{.count = own - node.attrs.get_int("num_scan_inputs")};
  return std::nullopt;
}

bool is_sure_to_run(const Builder& builder, const Node& node) {
  if (node.is("Scan")) {
    const Dims& scanned = builder.shape(node.own_inputs().back());
    const Ints& axes = node.attrs.get_ints("scan_input_axes");
    return (scanned[normalise_axis(axes.empty() ? 0 : axes.back(), scanned.size())] - 1).is_non_negative();
  }
  return std::ranges::all_of(
      node.own_inputs().first(std::min<size_t>(node.own_inputs().size(), 2)), [&](ValueId control) {
        return control == kNoValue ||
               (builder.constant(control) != nullptr && to_int(*builder.constant(control)) > 0);
      });
}

/// Whether the node gives the same outputs whenever it has the same inputs.
bool is_repeatable(const Node& node) {
  return !node.def->is_random && !node.has_subgraphs() && !is_plugin(*node.def) &&
         !is_internal_domain(node.domain);
}

/// Makes a value of the body one of its captures.
void capture(Node& loop, Graph& body, ValueId outer, ValueId inner) {
  loop.inputs.push_back(outer);
  body.inputs.push_back(inner);
  ++loop.capture_count;
}

ValueId take_out(Ids& ids, size_t index) {
  const ValueId id = ids[index];
  ids.erase(ids.begin() + static_cast<ptrdiff_t>(index));
  return id;
}

}  // namespace

// Exporters hand a loop its weights as carried values. As captures they are constants again, and are packed
// once.
Ids capture_unchanged_values(Builder& builder, const Node& node) {
  const std::optional<Carried> carried = carried_values(node);
  if (!carried) return {};
  const Graph& original = node.attrs.get_graph("body");
  std::vector<size_t> unchanged;
  for (size_t i = 0; i < carried->count; ++i) {
    if (original.outputs[carried->first_output + i] == original.inputs[carried->first_input + i])
      unchanged.push_back(i);
  }
  if (unchanged.empty()) return {};

  Node loop = node;
  auto body = std::make_shared<Graph>(original);
  for (auto i = unchanged.rbegin(); i != unchanged.rend(); ++i) {
    take_out(loop.outputs, *i);
    take_out(body->outputs, carried->first_output + *i);
    capture(loop, *body, take_out(loop.inputs, carried->first_input + *i),
            take_out(body->inputs, carried->first_input + *i));
  }
  loop.attrs.set({"body", std::shared_ptr<const Graph>(std::move(body))});
  Ids results = loop.outputs.empty() ? Ids() : builder.copy(loop, loop.inputs);
  for (const size_t i : unchanged)
    results.insert(results.begin() + static_cast<ptrdiff_t>(i), node.inputs[carried->first_input + i]);
  return results;
}

// Only from a loop that is sure to run, since a node of one that does not may be invalid, or slow.
Ids hoist_invariants(Builder& builder, const Node& node) {
  if (!carried_values(node) || !is_sure_to_run(builder, node)) return {};
  auto body = std::make_shared<Graph>(node.attrs.get_graph("body"));
  std::map<ValueId, ValueId> outside;
  for (size_t i = 1; i <= node.capture_count; ++i)
    outside[body->inputs.end()[-static_cast<ptrdiff_t>(i)]] = node.inputs[node.inputs.size() - i];
  const auto is_fixed = [&](ValueId id) { return id == kNoValue || body->fact(id).constant; };
  const auto is_invariant = [&](ValueId id) { return is_fixed(id) || outside.contains(id); };

  Node loop = node;
  for (Node& inner : std::exchange(body->nodes, {})) {
    if (!is_repeatable(inner) || !std::ranges::all_of(inner.inputs, is_invariant) ||
        std::ranges::all_of(inner.inputs, is_fixed)) {
      body->nodes.push_back(std::move(inner));
      continue;
    }
    Ids inputs = inner.inputs;
    for (ValueId& id : inputs) {
      if (id != kNoValue)
        id = outside.contains(id) ? outside[id] : builder.add_constant(body->fact(id).constant);
    }
    const Ids results = builder.copy(inner, inputs);
    // Views cost nothing, and integers are mostly sizes, which binding works out once. The body keeps its
    // own.
    const bool moves_out =
        !inner.def->is_view && inner.output() != kNoValue && is_float(body->fact(inner.output()).dtype);
    for (size_t i = 0; i < inner.outputs.size(); ++i) {
      if (inner.outputs[i] == kNoValue) continue;
      outside[inner.outputs[i]] = results[i];
      if (moves_out) capture(loop, *body, results[i], inner.outputs[i]);
    }
    if (!moves_out) body->nodes.push_back(std::move(inner));
  }
  if (loop.capture_count == node.capture_count) return {};
  loop.attrs.set({"body", std::shared_ptr<const Graph>(std::move(body))});
  return builder.copy(loop, loop.inputs);
}

}  // namespace planish
