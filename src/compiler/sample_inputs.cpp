#include "compiler/sample_inputs.hpp"

#include "base/convert.hpp"
#include "base/dtype.hpp"
#include "ops/support/mix.hpp"
#include "passes/analysis/typical_shapes.hpp"

namespace planish {
namespace {

/// Floats between 0 and 1. Whole numbers are 1, which suits masks, tokens and lengths alike.
Tensor sample_of(DType dtype, const Shape& shape) {
  if (dtype == DType::string) return {dtype, shape};
  Tensor values(DType::float32, shape);
  uint64_t count = 0;
  for (float& value : values.values<float>())
    value = is_float(dtype) ? static_cast<float>(mix(++count) >> 40) * 0x1p-24F : 1;
  return converted(values, dtype);
}

}  // namespace

std::vector<Value> sample_inputs(const Compiled& compiled, const BuildOptions& options) {
  const Graph& graph = *compiled.graph;
  for_each_node(graph, [](const Node& node) { require(!node.is("Loop"), "a Loop might never end on one"); });
  std::vector<Value> inputs;
  std::map<std::string, int64_t> named_sizes;
  for (size_t i = 0; i < graph.inputs.size(); ++i) {
    const TensorInfo& info = compiled.inputs[i];
    if (const auto profile = options.shapes.find(info.name); profile != options.shapes.end()) {
      inputs.emplace_back(sample_of(info.dtype, profile->second[profile->second.size() / 2]));
      continue;
    }
    const Fact fact = typical_input(graph.fact(graph.inputs[i]));
    require(fact.is_concrete(), "input \"{}\" is no tensor of a known rank", info.name);
    Shape shape = to_shape(*fact.shape);
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      const Dimension& declared = info.shape.value()[axis];
      if (!declared.is_fixed() && !declared.symbol.empty())
        shape[axis] = named_sizes.try_emplace(declared.symbol, shape[axis]).first->second;
    }
    inputs.emplace_back(sample_of(fact.dtype, shape));
  }
  return inputs;
}

}  // namespace planish
