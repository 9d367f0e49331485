// Squeeze-excite averages what a depthwise convolution has made. The convolution can average each line while
// that is in cache, which leaves only a small tensor to reduce.
#include <algorithm>

#include "backends/cpu/lowering.hpp"
#include "backends/cpu/steps.hpp"
#include "base/convert.hpp"
#include "ops/math/reduction.hpp"

namespace planish::cpu {
namespace {

bool averages_along_lines(const Graph& graph, const Node& node) {
  if (!node.is("ReduceMean") || node.input(1) == kNoValue) return false;
  const std::optional<Dims>& shape = graph.fact(node.inputs[0]).shape;
  const Tensor& listed = graph.fact(node.inputs[1]).constant;
  if (!shape || !listed) return false;
  return std::ranges::count(reduced_axes(node.attrs, to_ints(listed), shape->size()),
                            std::ssize(*shape) - 2) > 0;
}

}  // namespace

void fuse_line_means(Graph& graph) {
  std::vector<Node*> filters(graph.values.size());
  for (Node& node : graph.nodes) {
    if (node.is(ops::kDepthwise) && node.input(kProjection) == kNoValue) filters[node.output()] = &node;
    Node* const filter = averages_along_lines(graph, node) ? filters[node.inputs[0]] : nullptr;
    if (filter == nullptr) continue;
    if (filter->outputs.size() == 1) {
      Fact means = graph.fact(filter->output());
      means.shape->rbegin()[1] = 1;
      filter->outputs.push_back(graph.add_value(std::move(means)));
    }
    node.inputs[0] = filter->outputs[1];
  }
}

}  // namespace planish::cpu
