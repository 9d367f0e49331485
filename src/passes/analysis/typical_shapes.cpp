#include "passes/analysis/typical_shapes.hpp"

#include "ops/evaluate.hpp"

namespace planish {
namespace {

// Without a profile, an input is taken to be one image of 224 by 224, or one sentence.
constexpr int64_t kUsualImageSide = 224;
constexpr int64_t kUsualLength = 128;

/// Cost models multiply these sizes unchecked, so a shape that no tensor can have counts as unknown.
Shape shape_if_possible(const Fact& fact) try {
  if (!fact.is_concrete()) return {};
  Shape shape = to_shape(*fact.shape);
  element_count(shape);
  return shape;
} catch (const Error&) {
  return {};
}

}  // namespace

Fact typical_input(Fact fact) {
  if (!fact.shape) return fact;
  Dims& shape = *fact.shape;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (!shape[axis].is_constant())
      shape[axis] = axis == 0 ? 1 : shape.size() == 4 ? kUsualImageSide : kUsualLength;
  }
  return fact;
}

std::vector<Shape> typical_shapes_of(const Graph& graph, std::span<const Fact> profile) {
  std::vector<std::optional<Fact>> guesses(graph.values.size());
  const auto fact_of = [&](ValueId id) {
    return id == kNoValue ? nullptr : guesses[id] ? &*guesses[id] : &graph.fact(id);
  };
  for (size_t i = 0; i < graph.inputs.size(); ++i) {
    guesses[graph.inputs[i]] =
        typical_input(i < profile.size() && profile[i].shape ? profile[i] : graph.fact(graph.inputs[i]));
  }
  for (const Node& node : graph.nodes) {
    std::vector<const Fact*> inputs;
    for (const ValueId id : node.inputs) inputs.push_back(fact_of(id));
    try {
      std::vector<Fact> outputs = infer_node(node, inputs);
      for (size_t i = 0; i < outputs.size(); ++i) {
        if (node.outputs[i] != kNoValue && outputs[i].is_concrete())
          guesses[node.outputs[i]] = std::move(outputs[i]);
      }
    } catch (const Error&) {
      // The guess does not suit this model; what is known for certain will have to do.
      continue;
    }
  }
  std::vector<Shape> shapes(graph.values.size());
  for (ValueId id = 0; id < shapes.size(); ++id) shapes[id] = shape_if_possible(*fact_of(id));
  return shapes;
}

}  // namespace planish
