#include "runtime/plan.hpp"

#include <utility>

#include "base/fail.hpp"

namespace planish {

Plan::Plan(std::shared_ptr<const Graph> graph, const Backend* backend, Lifetime lifetime)
    : graph_(std::move(graph)),
      backend_(backend),
      lifetime_(lifetime),
      accelerator_(backend != nullptr ? backend->open_accelerator() : nullptr),
      places_(accelerator_ ? partition(*graph_, *backend) : std::vector<NodePlace>()),
      last_readers_(graph_->values.size()) {
  size_t index = 0;
  for (const Node& node : graph_->nodes) {
    for (const ValueId id : node.inputs) {
      if (id != kNoValue) last_readers_[id] = index;
    }
    for (const Attribute& attribute : node.attrs) {
      if (attribute.graph)
        subplans_.push_back(std::make_shared<const Plan>(attribute.graph, backend, lifetime));
    }
    ++index;
  }
  for (const ValueId id : graph_->outputs) last_readers_[id] = index;
}

const std::shared_ptr<const Plan>& Plan::subplan(const Graph& subgraph) const {
  for (const auto& plan : subplans_) {
    if (&plan->graph() == &subgraph) return plan;
  }
  fail(ErrorCode::internal, "a subgraph has no plan");
}

}  // namespace planish
