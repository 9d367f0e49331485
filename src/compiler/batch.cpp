#include "planish/batch.hpp"

#include <algorithm>

#include "base/convert.hpp"
#include "base/log.hpp"
#include "compiler/engine_impl.hpp"
#include "compiler/network_impl.hpp"
#include "ops/builder.hpp"
#include "passes/analysis/row_independence.hpp"

namespace planish {
namespace {

bool has_batch_axis(const TensorInfo& input) {
  return input.kind == TensorInfo::Kind::tensor && input.shape && !input.shape->empty();
}

bool has_fixed_batch(const TensorInfo& input) {
  return has_batch_axis(input) && input.shape->front().is_fixed();
}

/// Gives the graph's inputs these sizes, but `batch` on axis 0.
void set_inputs(Graph& graph, const std::vector<TensorInfo>& inputs, const Dim& batch) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    Dims& shape = graph.fact(graph.inputs[i]).shape.emplace();
    for (const Dimension& dim : *inputs[i].shape) shape.push_back(dim.is_fixed() ? Dim(dim.size) : Dim());
    shape.front() = batch;
  }
}

/// An exporter folds a literal batch into the targets of Reshape. Leaving one size of each open changes
/// nothing for one row, and whether it is right for more is then proved like anything else.
void open_reshapes(Graph& graph, const std::vector<TensorInfo>& inputs) {
  Graph single = graph;
  set_inputs(single, inputs, 1);
  normalise(single);
  std::map<std::string_view, Shape> shapes;
  for (const auto& [name, fact] : single.values) {
    if (fact.is_concrete() && !fact.constant) shapes[name] = to_shape(*fact.shape);
  }
  for (Node& node : graph.nodes) {
    if (!node.is("Reshape") || node.inputs.size() != 2 || node.output() == kNoValue) continue;
    const std::string name = graph.values[node.output()].name;
    const auto found = shapes.find(name);
    if (found == shapes.end() || found->second.empty() || element_count(found->second) == 0) continue;
    Shape target = found->second;
    // The batch comes first, or second after the steps of a sequence.
    target[target.size() > 1 && target[0] != 1 && target[1] == 1 ? 1 : 0] = -1;
    node.inputs[1] = graph.add_value(Fact::of(tensor_of(target)), name + "/open_batch");
  }
}

BatchEngine examine(const Engine& engine) {
  const std::vector<TensorInfo>& inputs = engine.inputs();
  Model model = parse(engine.serialize()).impl().model;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!has_batch_axis(inputs[i])) return {engine, text("input \"{}\" has no batch axis", inputs[i].name)};
    if (!has_fixed_batch(inputs[i])) continue;
    const int64_t size = inputs[i].shape->front().size;
    const std::optional<Dims>& declared = model.graph.fact(model.graph.inputs[i]).shape;
    if (size != 1 || !declared || !declared->front().is_constant()) {
      return {engine, text("the engine fixes the batch of input \"{}\" at {}", inputs[i].name, size)};
    }
  }
  const bool is_literal = std::ranges::any_of(inputs, has_fixed_batch);
  const Dim batch = Dim::symbol("batch");
  try {
    if (is_literal) open_reshapes(model.graph, inputs);
    set_inputs(model.graph, inputs, batch);
    Graph graph = model.graph;
    // Axes of one name may differ in a run, so each has a symbol of its own.
    for (size_t symbols = 0; const ValueId id : graph.inputs) {
      for (Dim& size : graph.fact(id).shape.value()) {
        if (size.is_unknown()) size = Dim::symbol(text("size{}", ++symbols));
      }
    }
    normalise(graph);
    std::string obstacle = row_dependence(graph, batch);
    if (!obstacle.empty() || !is_literal) return {engine, std::move(obstacle)};
  } catch (const Error& error) {
    if (error.code() != ErrorCode::invalid_node) throw;
    return {engine, text("the model is not valid for every batch size: {}", error.what())};
  }
  // The inputs already have the sizes that the options gave them.
  BuildOptions options = engine.options();
  options.dims.clear();
  options.shapes.clear();
  return {build(make_network(std::move(model)), options)};
}

}  // namespace

BatchEngine for_batches(const Engine& engine) {
  BatchEngine result = checking_memory([&] { return examine(engine); });
  if (!result.obstacle.empty())
    log_message(Severity::warning, "rows must run one at a time: {}", result.obstacle);
  return result;
}

}  // namespace planish
