#include "ops/support/input_facts.hpp"

#include <utility>

#include "ops/builder.hpp"

namespace planish {

InputFacts::InputFacts(const Node& node, std::vector<const Fact*> present)
    : InferContext(node, present, {}), present_(std::move(present)) {}

InputFacts::InputFacts(const KernelContext& ctx)
    : InputFacts(ctx.node(), std::vector<const Fact*>(ctx.input_count())) {
  owned_.reserve(present_.size());
  for (size_t i = 0; i < present_.size(); ++i) {
    if (ctx.has_input(i)) present_[i] = &owned_.emplace_back(Fact::of(ctx.values()[i]));
  }
}

InputFacts::InputFacts(const Graph& graph, const Node& node)
    : InputFacts(node, std::vector<const Fact*>(node.inputs.size())) {
  for (size_t i = 0; i < present_.size(); ++i) {
    if (node.inputs[i] != kNoValue) present_[i] = &graph.fact(node.inputs[i]);
  }
}

InputFacts::InputFacts(const Builder& builder, const Node& node) : InputFacts(builder.graph(), node) {}

InputFacts::~InputFacts() = default;

}  // namespace planish
