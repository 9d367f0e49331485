// Where each step of a build would run, and what a run would ask of the GPU.
#include <algorithm>
#include <utility>

#include "backends/cuda/backend.hpp"
#include "backends/cuda/counting_gpu.hpp"
#include "backends/registry.hpp"
#include "compiler/engine_impl.hpp"
#include "compiler/sample_inputs.hpp"
#include "compiler/source_nodes.hpp"
#include "graph/operator.hpp"
#include "runtime/partition.hpp"
#include "runtime/runner.hpp"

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

Compiled lowered_without_device(const Network& network, BuildOptions options, const Backend& backend) {
  if (std::vector<Diagnostic> problems = check_options(options); !problems.empty())
    throw Error(std::move(problems));
  // Only a backend with a choice of targets need look at this machine.
  const std::string target = backend.targets().size() > 1 ? backend.native_target() : "";
  options.tune = false;
  return lowered(optimised(normalised(network, options), options), options, backend, target);
}

}  // namespace

std::vector<PlacedStep> placement(const Network& network, const BuildOptions& options) {
  const Backend& backend = find_backend(options.backend.empty() ? "cpu" : options.backend.front());
  return checking_memory([&] {
    std::vector<PlacedStep> steps;
    place_steps(*lowered_without_device(network, options, backend).graph, backend, steps);
    return steps;
  });
}

DeviceTraffic device_traffic(const Network& network, const BuildOptions& options) {
  return checking_memory([&] {
    cuda::CountingGpu gpu;
    const std::unique_ptr<Backend> backend =
        cuda::make_backend(find_backend("cpu"), [&]() -> cuda::Gpu& { return gpu; });
    BuildOptions for_gpu = options;
    for_gpu.backend = {"cuda"};
    const Compiled compiled = lowered_without_device(network, for_gpu, *backend);
    Runner runner(std::make_shared<const Plan>(compiled.graph, backend.get()),
                  {.workspace = options.workspace});
    std::vector<Shape> shapes;
    for (const Value& input : sample_inputs(compiled, options)) {
      runner.set_input(shapes.size(), input);
      shapes.push_back(input.tensor().shape());
    }

    // The first run binds, and uploads the weights.
    std::vector<StepReport> steps;
    runner.set_report(&steps);
    runner.run();
    runner.set_report(nullptr);
    // The second sizes the pinned memory for a run that does not wait after each step.
    runner.run();
    gpu.counts = {.input_shapes = std::move(shapes)};
    runner.run();
    for (const StepReport& step : steps) {
      if (step.device != Device::cpu) gpu.counts.bytes_moved += static_cast<size_t>(step.bytes);
    }
    return gpu.counts;
  });
}

}  // namespace planish
