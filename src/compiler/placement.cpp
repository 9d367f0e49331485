// Where each step of a build would run.
#include <algorithm>
#include <utility>

#include "backends/registry.hpp"
#include "compiler/engine_impl.hpp"
#include "compiler/source_nodes.hpp"
#include "graph/operator.hpp"
#include "runtime/partition.hpp"

namespace planish {
namespace {

void place_steps(const Graph& graph, const Backend& backend, std::vector<PlacedStep>& steps) {
  const std::vector<NodePlace> places = partition(graph, backend);
  for (size_t i = 0; i < places.size(); ++i) {
    if (places[i].is_free) continue;
    const Node& node = graph.nodes[i];
    steps.push_back({qualified_name(node.domain, node.op), source_nodes(node), places[i].device});
    for (const Attribute& attribute : node.attrs) {
      if (attribute.graph) place_steps(*attribute.graph, backend, steps);
    }
  }
}

}  // namespace

std::vector<PlacedStep> placement(const Network& network, const BuildOptions& options) {
  if (std::vector<Diagnostic> problems = check_options(options); !problems.empty())
    throw Error(std::move(problems));
  const Backend& backend = find_backend(options.backend.front());
  // Only a backend with a choice of targets need look at this machine.
  const std::string target = backend.targets().size() > 1 ? backend.native_target() : "";
  BuildOptions untimed = options;
  untimed.tune = false;
  return checking_memory([&] {
    const Compiled compiled =
        lowered(optimised(normalised(network, options), options), untimed, backend, target);
    std::vector<PlacedStep> steps;
    place_steps(*compiled.graph, backend, steps);
    return steps;
  });
}

}  // namespace planish
