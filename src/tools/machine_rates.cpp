// Each timed run is short, so that even on a busy machine the best of them is not interrupted.
#include <algorithm>
#include <chrono>

#include "compiler/network_impl.hpp"
#include "ops/registry.hpp"
#include "planish/engine.hpp"
#include "planish/profile.hpp"

namespace planish {
namespace {

using Clock = std::chrono::steady_clock;

// About half a millisecond for each thread.
constexpr int64_t kRowsPerThread = 96;
constexpr int64_t kDepth = 512;
constexpr int64_t kElementsPerThread = int64_t{1} << 20;
constexpr size_t kProducts = 50;
// 128 MiB to read and as much to write.
constexpr int64_t kStreamedElements = int64_t{32} << 20;

/// Written to, so that it has pages of its own.
Tensor ones(Shape shape) {
  Tensor tensor(DType::float32, std::move(shape));
  std::ranges::fill(tensor.values<float>(), 1.0F);
  return tensor;
}

/// For a model of one node, whose input has any number of rows and whose second operand is constant.
Context context_for(std::string op, const Tensor& constant, const ContextOptions& options) {
  Model model;
  Graph& graph = model.graph;
  Node& node = graph.nodes.emplace_back();
  node.op = std::move(op);
  node.opset = kLatestOpset;
  graph.inputs = {graph.add_value(Fact::tensor(DType::float32, Dims{Dim(), kDepth}), "x")};
  node.inputs = {graph.inputs[0], graph.add_value(Fact::of(constant), "w")};
  node.outputs = graph.outputs = {graph.add_value({}, "y")};
  return build(make_network(std::move(model))).context(options);
}

double flops_per_second(const ContextOptions& options) {
  Context context = context_for("MatMul", ones({kDepth, kDepth}), options);
  const int64_t rows = kRowsPerThread * static_cast<int64_t>(context.threads());
  const Profile timed = profile(context, {{"x", ones({rows, kDepth})}}, {.runs = kProducts});
  return 2.0 * rows * kDepth * kDepth / timed.fastest_seconds;
}

/// Goes through the memory a slice at a time, oldest first, so that no slice is in cache.
double bytes_per_second(const ContextOptions& options) {
  Context context = context_for("Add", ones({}), options);
  const int64_t slice =
      std::min(kElementsPerThread * static_cast<int64_t>(context.threads()), kStreamedElements / 4);
  const Tensor from = ones({kStreamedElements});
  Tensor to = ones({kStreamedElements});
  Clock::duration best = Clock::duration::max();
  for (int64_t first = 0; first + slice <= kStreamedElements; first += slice) {
    context.set_input(0, TensorView(from.data<float>() + first, {slice / kDepth, kDepth}));
    context.set_output(0, to.data<float>() + first, slice * sizeof(float));
    const Clock::time_point start = Clock::now();
    context.run();
    best = std::min(best, Clock::now() - start);
  }
  return 2.0 * sizeof(float) * slice / std::chrono::duration<double>(best).count();
}

}  // namespace

MachineRates measure_machine(const ContextOptions& options) {
  return {flops_per_second(options), bytes_per_second(options)};
}

}  // namespace planish
