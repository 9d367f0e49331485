// Nodes are appended by hand, since a `Builder` would fold quantised weights back into floats and expand
// Gemm.
#include "passes/quantisation/graphs.hpp"

#include <numeric>
#include <utility>

#include "base/convert.hpp"
#include "ops/registry.hpp"
#include "passes/quantisation/weights.hpp"

namespace planish::qdq {
namespace {

/// A graph that starts with the values of the scheme's, under the same ids, and none of its nodes.
class Draft {
 public:
  explicit Draft(const Scheme& scheme) : graph_(scheme.graph()), stand_ins_(graph_.values.size()) {
    graph_.nodes.clear();
    std::iota(stand_ins_.begin(), stand_ins_.end(), 0);
  }

  Graph& graph() { return graph_; }

  /// Later nodes, and the graph's outputs, read `stand_in` instead.
  void replace(ValueId id, ValueId stand_in) { stand_ins_[id] = stand_in; }

  void keep(Node node) {
    node.inputs = current(node.inputs);
    graph_.nodes.push_back(std::move(node));
  }

  ValueId emit(std::string_view op, Ids inputs, std::string output_name = {}, Attributes attrs = {}) {
    Node node;
    node.op = op;
    node.opset = kOpset;
    node.def = find_operator("", op, kOpset);
    node.attrs = std::move(attrs);
    return emit(std::move(node), std::move(inputs), std::move(output_name));
  }

  /// Returns what stands for the unit's result.
  ValueId emit(const Unit& unit, const Rounding& rounding) {
    Ids inputs = current(unit.node->inputs);
    for (size_t i = 0; i < unit.data.size(); ++i) inputs[i] = rounded_input(unit, unit.data[i], rounding);
    const ValueId result = unit.kind == Unit::Kind::layer
                               ? emit_layer(unit, inputs.front(), rounding)
                               : emit(*unit.node, inputs, name_of(unit.node->output()));
    if (const Gains* const gains = rounding.result_gains(unit))
      return rounded(result, unit.result, gains->grid);
    if (rounding.rounds_result(unit)) return rounded(result, unit.result, rounding.grids[unit.result]);
    if (unit.activation == nullptr) return result;
    inputs = unit.activation->inputs;
    inputs.front() = result;
    return emit(*unit.activation, inputs, name_of(unit.result));
  }

  /// Units that read the value take `rounded` as it is.
  void set_rounded(ValueId id, ValueId rounded) { rounded_[id] = rounded; }

  /// Applies "Mul" or "Div" to what stands for `original`.
  ValueId with_gains(std::string_view op, ValueId value, ValueId original, const Gains& gains) {
    Shape shape(graph_.fact(original).shape.value().size() - 1, 1);
    shape.front() = std::ssize(gains.factors);
    return emit(op, {value, constant(tensor_of(gains.factors, shape), name_of(original, "_gains"))});
  }

  Graph finish() {
    graph_.outputs = current(graph_.outputs);
    remove_unused(graph_);
    return std::move(graph_);
  }

 private:
  Ids current(Ids ids) const {
    for (ValueId& id : ids) id = id < stand_ins_.size() ? stand_ins_[id] : id;
    return ids;
  }

  std::string name_of(ValueId id, std::string_view suffix = {}) const {
    if (id == kNoValue || graph_.values[id].name.empty()) return {};
    return graph_.values[id].name + std::string(suffix);
  }

  ValueId emit(Node node, Ids inputs, std::string output_name) {
    node.inputs = std::move(inputs);
    node.outputs = {graph_.add_value({}, std::move(output_name))};
    return graph_.nodes.emplace_back(std::move(node)).output();
  }

  ValueId constant(const Tensor& tensor, std::string name) {
    return graph_.add_value(Fact::of(tensor), std::move(name));
  }

  /// The new values are named after `original`.
  ValueId rounded(ValueId value, ValueId original, const Grid& grid) {
    const ValueId scale = constant(scalar_tensor(grid.scale, DType::float32), name_of(original, "_scale"));
    const ValueId zero =
        constant(scalar_tensor(grid.zero_point, DType::uint8), name_of(original, "_zero_point"));
    const ValueId integers = emit("QuantizeLinear", {value, scale, zero}, name_of(original, "_quantized"));
    return emit("DequantizeLinear", {integers, scale, zero}, name_of(original, "_dequantized"));
  }

  ValueId rounded_input(const Unit& unit, ValueId id, const Rounding& rounding) {
    const Gains* const gains = rounding.input_gains(unit);
    if (gains != nullptr && !(rounding.gained_for.contains(id) && rounded_.contains(id)))
      return rounded(with_gains("Mul", stand_ins_[id], id, *gains), id, gains->grid);
    if (!rounded_.contains(id)) set_rounded(id, rounded(stand_ins_[id], id, rounding.grids[id]));
    return rounded_.at(id);
  }

  ValueId dequantised(ValueId original, const Tensor& integers, const std::vector<float>& scales,
                      size_t axis) {
    return emit(
        "DequantizeLinear",
        {constant(integers, name_of(original, "_quantized")),
         constant(tensor_of(scales), name_of(original, "_scale")),
         constant(Tensor::zeros(integers.dtype(), {std::ssize(scales)}), name_of(original, "_zero_point"))},
        name_of(original), {{"axis", axis}});
  }

  /// Runtimes add an int32 bias in Conv and Gemm. After a MatMul of another rank they expect a float one.
  ValueId emit_layer(const Unit& unit, ValueId input, const Rounding& rounding) {
    Node node = *unit.node;
    if (unit.bias_sum != nullptr && graph_.fact(node.output()).shape->size() == 2) {
      node.op = "Gemm";
      node.def = find_operator("", node.op, kOpset);
    }
    const Gains *const gains = rounding.input_gains(unit), *const result_gains = rounding.result_gains(unit);
    const IntegerLayer layer(
        *unit.node, graph_.fact(node.input(1)).constant,
        unit.bias == kNoValue ? Tensor() : graph_.fact(unit.bias).constant,
        {(gains != nullptr ? gains->grid : rounding.grids[unit.data.front()]).scale,
         rounding.inputs.at(unit.node), gains != nullptr ? gains->factors : std::span<const float>(),
         result_gains != nullptr ? result_gains->factors : std::span<const float>()},
        rounding.weight_limit);
    Ids inputs{input, dequantised(node.input(1), layer.weights, layer.scales, layer.axis)};
    const bool adds_bias = !node.is("MatMul");
    if (adds_bias)
      inputs.push_back(dequantised(unit.bias, tensor_of(layer.integer_bias), layer.bias_scales, 0));
    const ValueId result = emit(node, inputs, name_of(node.output()));
    if (unit.bias == kNoValue || adds_bias) return result;
    return emit(*unit.bias_sum, {result, constant(tensor_of(layer.bias), name_of(unit.bias))},
                name_of(unit.bias_sum->output()));
  }

  Graph graph_;
  Ids stand_ins_;
  std::unordered_map<ValueId, ValueId> rounded_;
};

}  // namespace

Graph observing_graph(const Scheme& scheme) {
  Graph graph = scheme.graph();
  graph.outputs = scheme.observed();
  for (const Unit& unit : scheme.units()) graph.outputs.push_back(unit.data.front());
  remove_unused(graph);
  return graph;
}

// The float nodes of a unit are kept too, and go because nothing reads them.
Graph quantised_graph(const Scheme& scheme, const Rounding& rounding) {
  Draft draft(scheme);
  auto unit = scheme.units().begin();
  for (const Node& node : scheme.graph().nodes) {
    draft.keep(node);
    if (unit == scheme.units().end() || unit->node != &node) continue;
    const ValueId result = draft.emit(*unit, rounding);
    draft.replace(unit->result, result);
    if (rounding.rounds_result(*unit)) draft.set_rounded(unit->result, result);
    ++unit;
  }
  return draft.finish();
}

Graph noise_graph(const Scheme& scheme, const Rounding& rounding, std::span<const Unit> units) {
  Draft draft(scheme);
  for (const Node& node : scheme.graph().nodes) draft.keep(node);
  draft.graph().outputs.clear();
  for (const Unit& unit : units) {
    ValueId result = draft.emit(unit, rounding);
    if (const Gains* const gains = rounding.result_gains(unit))
      result = draft.with_gains("Div", result, unit.result, *gains);
    draft.graph().outputs.push_back(draft.emit("Sub", {result, unit.result}));
  }
  return draft.finish();
}

Graph disturbed_graph(const Scheme& scheme, std::span<const Unit> units) {
  Draft draft(scheme);
  std::unordered_map<ValueId, ValueId> noises;
  for (const Unit& unit : units) {
    noises[unit.result] = draft.graph().add_value(scheme.graph().fact(unit.result));
    draft.graph().inputs.push_back(noises[unit.result]);
  }
  for (const Node& node : scheme.graph().nodes) {
    draft.keep(node);
    const auto noise = noises.find(node.output());
    if (noise != noises.end())
      draft.replace(node.output(), draft.emit("Add", {node.output(), noise->second}));
  }
  return draft.finish();
}

}  // namespace planish::qdq
