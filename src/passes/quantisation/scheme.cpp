#include "passes/quantisation/scheme.hpp"

#include <algorithm>
#include <array>
#include <ranges>

#include "base/convert.hpp"
#include "passes/analysis/precision_plan.hpp"
#include "passes/analysis/queries.hpp"
#include "passes/passes.hpp"
#include "passes/rewrites/integer_phases.hpp"

namespace planish::qdq {
namespace {

using Kind = Unit::Kind;
using Readers = std::vector<const Node*>;

Readers find_sole_readers(const Graph& graph) {
  Readers readers(graph.values.size());
  std::vector<bool> is_read(graph.values.size());
  for (const ValueId id : graph.outputs) is_read[id] = true;
  for (const Node& node : graph.nodes) {
    for (const ValueId id : node.inputs) {
      if (id == kNoValue) continue;
      readers[id] = is_read[id] ? nullptr : &node;
      is_read[id] = true;
    }
  }
  return readers;
}

bool is_activation(const Fact& fact) {
  return fact.is_tensor() && fact.dtype == DType::float32 && !fact.constant;
}

bool is_weight(const Fact& fact) {
  return fact.constant.dtype() == DType::float32 && fact.constant.size() > 0 &&
         Range().include(fact.constant.values<float>());
}

bool is_layer(const Graph& graph, const Node& node) {
  if (!is_any_of(node, {"Conv", "ConvTranspose", "MatMul"}) || !is_weight(graph.fact(node.input(1))))
    return false;
  if (node.is("ConvTranspose") && !has_integer_phases(node, graph.fact(node.input(1)).constant.shape()))
    return false;
  if (node.is("MatMul")) return graph.fact(node.input(1)).constant.rank() == 2;
  return node.input(2) == kNoValue || is_weight(graph.fact(node.input(2)));
}

bool keeps_grid(const Node& node) {
  if (node.is("Resize")) {
    // A cubic one overshoots the range of its input.
    return node.attrs.get_string("mode", "nearest") != "cubic" &&
           node.attrs.get_string("coordinate_transformation_mode", "") != "tf_crop_and_resize";
  }
  return is_any_of(node, {"MaxPool", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Slice"});
}

void take_bias(const Graph& graph, const Node* sum, Unit& unit) {
  if (sum == nullptr || !sum->is("Add")) return;
  const ValueId bias = sum->input(sum->input(0) == unit.result ? 1 : 0);
  const std::optional<Dims>& shape = graph.fact(unit.result).shape;
  const Tensor& terms = graph.fact(bias).constant;
  if (!is_weight(graph.fact(bias)) || !shape || terms.rank() == 0 || terms.rank() > shape->size()) return;
  if (terms.size() != terms.dim(-1) || terms.size() != graph.fact(unit.node->input(1)).constant.dim(1))
    return;
  unit.bias_sum = sum;
  unit.bias = bias;
  unit.result = sum->output();
}

void take_activation(const Graph& graph, const Node* node, Unit& unit) {
  if (node == nullptr || !is_any_of(*node, {"Relu", "Clip"}) || node->input(0) != unit.result) return;
  const auto bound = [&](size_t input, float absent) {
    if (node->input(input) == kNoValue) return absent;
    const Tensor& tensor = graph.fact(node->input(input)).constant;
    return tensor.size() == 1 ? static_cast<float>(to_double(tensor)) : NAN;
  };
  const Range bounds{bound(1, node->is("Relu") ? 0 : -INFINITY), bound(2, INFINITY)};
  // Every grid holds 0, so none can stand for bounds that do not.
  if (!(bounds.low <= 0 && bounds.high > 0)) return;
  unit.activation = node;
  unit.bounds = bounds;
  unit.result = node->output();
}

std::optional<Unit> unit_at(const Graph& graph, const Node& node, const Readers& readers) {
  if (node.inputs.empty() || node.output() == kNoValue || node.output(1) != kNoValue) return std::nullopt;
  Unit unit{Kind::joint, &node, {node.input(0)}, node.output()};
  if (is_layer(graph, node)) {
    unit.kind = Kind::layer;
    unit.bias = node.input(2);
  } else if (keeps_grid(node)) {
    unit.kind = Kind::movement;
  } else if (is_any_of(node, {"Add", "Concat", "AveragePool", "GlobalAveragePool"})) {
    unit.data = node.inputs;
  } else {
    return std::nullopt;
  }
  if (!std::ranges::all_of(unit.data, [&](ValueId id) { return is_activation(graph.fact(id)); }))
    return std::nullopt;
  if (node.is("MatMul")) take_bias(graph, readers[unit.result], unit);
  if (unit.kind == Kind::layer || node.is("Add")) take_activation(graph, readers[unit.result], unit);
  return unit;
}

/// Only layers gain from integers. Other nodes are worth rounding for only on the way from a layer to a
/// layer, which spares a transformer's residual stream, and what follows the last layer.
void keep_between_layers(std::vector<Unit>& units, size_t value_count) {
  std::vector<bool> is_wanted(value_count);
  for (const Unit& unit : units) {
    if (unit.kind == Kind::layer) is_wanted[unit.data.front()] = true;
  }
  std::vector<bool> is_made(value_count);
  for (const Unit& unit : units) {
    is_made[unit.result] =
        unit.kind == Kind::layer ||
        (std::ranges::any_of(unit.data, [&](ValueId id) { return is_made[id]; }) &&
         std::ranges::all_of(unit.data, [&](ValueId id) { return is_made[id] || is_wanted[id]; }));
  }
  for (Unit& unit : std::views::reverse(units)) {
    // Runtimes have no integer convolution with a float result.
    unit.rounds_result =
        is_made[unit.result] && (is_wanted[unit.result] || is_any_of(*unit.node, {"Conv", "ConvTranspose"}));
    if (!unit.rounds_result) continue;
    for (const ValueId id : unit.data) is_wanted[id] = true;
  }
  std::erase_if(units, [](const Unit& unit) { return unit.kind != Kind::layer && !unit.rounds_result; });
}

}  // namespace

bool Unit::is_named_by(std::span<const std::string> patterns) const {
  return std::ranges::any_of(std::array{node, bias_sum, activation}, [&](const Node* member) {
    return member != nullptr && planish::is_named_by(*member, patterns);
  });
}

void prepare(Graph& graph) {
  constexpr std::string_view kPreparing[] = {"fold-constants", "no-ops",      "duplicates",  "global-pool",
                                             "batch-norm",     "fold-affine", "fold-padding"};
  std::vector<std::string> others = pass_names();
  std::erase_if(others, [&](const std::string& name) { return std::ranges::count(kPreparing, name) > 0; });
  optimise(graph, others);
}

std::vector<Unit> possible_units(const Graph& graph) {
  const Readers readers = find_sole_readers(graph);
  std::vector<Unit> units;
  for (const Node& node : graph.nodes) {
    if (std::optional<Unit> unit = unit_at(graph, node, readers)) units.push_back(std::move(*unit));
  }
  return units;
}

Scheme::Scheme(const Graph& graph, FunctionRef<bool(const Unit&)> takes)
    : graph_(graph), units_(possible_units(graph)), sole_readers_(find_sole_readers(graph)) {
  std::erase_if(units_, [&](const Unit& unit) { return !takes(unit); });
  keep_between_layers(units_, graph.values.size());

  std::vector<bool> has_grid(graph.values.size());
  for (const Unit& unit : units_) {
    for (const ValueId id : unit.data) {
      if (!has_grid[id]) observed_.push_back(id);
      has_grid[id] = true;
    }
    if (unit.rounds_result && unit.kind != Kind::movement) observed_.push_back(unit.result);
    has_grid[unit.result] = true;
  }
}

std::vector<Grid> Scheme::grids(std::span<const Range> ranges) const {
  std::vector<Range> bounds(graph_.values.size(), {-INFINITY, INFINITY});
  for (const Unit& unit : units_) bounds[unit.result] = unit.bounds;

  std::vector<Grid> grids(graph_.values.size());
  for (size_t i = 0; i < observed_.size(); ++i) {
    const ValueId id = observed_[i];
    // Of a value that was always 0, nothing is known but its bounds.
    const bool is_empty = ranges[i].low == ranges[i].high;
    grids[id] = Grid::covering(is_empty ? Range{0, std::min(1.0F, bounds[id].high)} : ranges[i]);
  }
  // What only a Concat reads is rounded once, to the Concat's grid, which makes that node a plain copy.
  for (const Unit& unit : std::views::reverse(units_)) {
    if (!unit.node->is("Concat")) continue;
    for (const ValueId id : unit.data) {
      if (sole_readers_[id] == unit.node && grids[unit.result].is_within(bounds[id]))
        grids[id] = grids[unit.result];
    }
  }
  for (const Unit& unit : units_) {
    if (unit.kind == Kind::movement) grids[unit.result] = grids[unit.data.front()];
  }
  return grids;
}

}  // namespace planish::qdq
