#include "backends/cuda/tuning.hpp"

#include <algorithm>
#include <chrono>
#include <deque>
#include <map>

#include "backends/cuda/recipe_call.hpp"
#include "passes/analysis/typical_shapes.hpp"

namespace planish::cuda {
namespace {

/// Of several launches as one graph, which is how they will run. Nothing if the library turns the call down.
std::optional<double> seconds_for(Queue& queue, RecipeCall call, Frame frame) {
  constexpr int kLaunches = 8, kTrials = 3;
  if (!call) return std::nullopt;
  const std::shared_ptr<void> scratch = queue.pool().take(call.scratch_bytes());
  frame.scratch = static_cast<std::byte*>(scratch.get());
  if (!call.run(frame)) return std::nullopt;
  const auto launch_all = [&] {
    for (int i = 0; i < kLaunches; ++i) call.run(frame);
  };
  const std::function<void()> replay = queue.record(launch_all);
  std::chrono::duration<double> best = std::chrono::hours(1);
  for (int trial = 0; trial < kTrials; ++trial) {
    queue.wait();
    const auto start = std::chrono::steady_clock::now();
    replay ? replay() : launch_all();
    queue.wait();
    best = std::min<std::chrono::duration<double>>(best, std::chrono::steady_clock::now() - start);
  }
  return best.count();
}

std::optional<Tuning> quickest_way(Queue& queue, const BindRequest& request, const LayerParams& layer) {
  constexpr size_t kTimedRanks = 6;
  std::vector<std::shared_ptr<void>> memory;
  const auto zeros_for = [&](const Fact& fact) {
    const Tensor zeros = Tensor::zeros(fact.dtype, to_shape(*fact.shape));
    return memory.emplace_back(queue.constant(zeros.raw(), zeros.byte_size(), false)).get();
  };
  std::vector<const void*> inputs;
  for (const Fact* fact : request.inputs) inputs.push_back(fact != nullptr ? zeros_for(*fact) : nullptr);
  void* const output = zeros_for(request.outputs[0]);

  const Recipes recipes = recipes_for(request);
  std::optional<Tuning> way;
  double best = 0;
  for (size_t i = 0; i + 1 < recipes.size(); ++i) {
    for (size_t rank = 0; rank < kTimedRanks; ++rank) {
      const std::optional<double> seconds =
          seconds_for(queue, {queue, recipes, {{i, {.rank = rank, .may_compile = true}}}, SIZE_MAX},
                      {inputs.data(), &output, nullptr, nullptr});
      if (!seconds || (way && *seconds >= best)) continue;
      way = Tuning{i, rank, request.input_shape(layer.data), request.input_shape(layer.weights)};
      best = *seconds;
    }
  }
  return way;
}

}  // namespace

void tune(Graph& graph, const LowerOptions& options, Gpu& gpu) {
  Queue queue(gpu);
  const std::vector<Shape> shapes = typical_shapes_of(graph, options.typical_inputs);
  const auto is_unsized = [&](ValueId id) {
    return id != kNoValue && (shapes[id].empty() || element_count(shapes[id]) == 0);
  };
  // Layers that differ only in the values of their weights are timed once.
  std::map<std::string, std::optional<Tuning>> known_ways;
  for (Node& node : graph.nodes) {
    std::optional<LayerParams> layer = weighted_layer(&node);
    if (!layer || is_unsized(node.output()) || std::ranges::any_of(node.inputs, is_unsized)) continue;
    std::deque<Fact> facts;
    std::string problem = text("{}", node.attrs.get_ints(kParamsAttribute));
    const auto fact_of = [&](ValueId id) -> const Fact* {
      if (id == kNoValue) return nullptr;
      problem += to_string(facts.emplace_back(Fact::tensor(graph.fact(id).dtype, to_dims(shapes[id]))));
      return &facts.back();
    };
    std::vector<const Fact*> inputs;
    for (const ValueId id : node.inputs) inputs.push_back(fact_of(id));
    const BindRequest request{node, inputs, {fact_of(node.output()), 1}, 1};
    if (!known_ways.contains(problem)) known_ways[problem] = quickest_way(queue, request, *layer);
    layer->tuning = known_ways[problem];
    set_params(node, *layer);
  }
}

}  // namespace planish::cuda
