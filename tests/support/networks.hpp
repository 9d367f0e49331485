#pragma once

#include "base/fail.hpp"
#include "compiler/network_impl.hpp"
#include "support/formula.hpp"

namespace planish::testing {

using Floats = std::vector<float>;

/// Its inputs are x0, x1, ... and its outputs y0, y1, ...
inline Network network_of(std::string_view formula) {
  Model model{.graph = parse_formula(formula), .ir_version = 10, .opsets = {{"", 21}}};
  Graph& graph = model.graph;
  for (size_t i = 0; i < graph.values.size(); ++i) graph.values[i].name = text("v{}", i);
  for (size_t i = 0; i < graph.inputs.size(); ++i) graph.values[graph.inputs[i]].name = text("x{}", i);
  for (size_t i = 0; i < graph.outputs.size(); ++i) graph.values[graph.outputs[i]].name = text("y{}", i);
  return make_network(std::move(model));
}

inline Floats floats_of(const TensorView& view) {
  return {view.values<float>().begin(), view.values<float>().end()};
}

}  // namespace planish::testing
