// Tree ensembles, with the samples shared out among threads.
#include "backends/cpu/steps.hpp"
#include "backends/cpu/tasks.hpp"
#include "ops/ml/forest.hpp"

namespace planish::cpu {
namespace {

constexpr double kCyclesPerTree = 40;

struct Forest {
  void run(const Frame& frame) const {
    parallel_for.run(frame, blocks.count(), [&](int64_t block, std::byte* scratch) {
      scorer.score(frame.inputs, blocks[block].first, blocks[block].count, frame.outputs[0], scratch);
    });
  }

  forest::Scorer scorer;
  Parts blocks;
  ParallelFor parallel_for;
};

Call bind_forest(const BindRequest& request) {
  const DType sample_type = request.inputs[forest::kSamples]->dtype;
  if (sample_type != DType::float32 && sample_type != DType::float64) return {};
  std::vector<Shape> shapes;
  for (size_t i = 0; i < request.inputs.size(); ++i) shapes.push_back(request.input_shape(i));
  const forest::Scorer scorer(request.node.attrs, sample_type, request.outputs[0].dtype, shapes);
  const int64_t samples = request.output_shape()[0];
  const size_t threads =
      threads_for(static_cast<double>(samples * scorer.tree_count()) * kCyclesPerTree, request.threads);
  const Parts blocks(samples,
                     round_up(ceil_div(samples, scorer.block_rows()), static_cast<int64_t>(threads)));
  return call_of(Forest{scorer, blocks, ParallelFor(request, threads, scorer.scratch_bytes())}, "trees");
}

}  // namespace

StepKinds tree_steps() {
  return {{"planish::Forest", bind_forest}};
}

}  // namespace planish::cpu
