// TopK, a line at a time.
#include "backends/cpu/selection/kernels/top_k.hpp"
#include "backends/cpu/steps.hpp"
#include "backends/cpu/tasks.hpp"
#include "ops/movement/common.hpp"

namespace planish::cpu {
namespace {

struct TopKStep {
  void run(const Frame& frame) const {
    parallel_for.run(frame, parts.count(), [&](int64_t part, std::byte* scratch) {
      for (int64_t index = parts[part].first; index < parts[part].end(); ++index) {
        count_work(shape.length);
        const int64_t outer = index / shape.inner, inner = index % shape.inner;
        const int64_t position = outer * k * shape.inner + inner;
        kernel({shape.length, k, shape.inner, takes_largest,
                frame.input<std::byte>(0) + (outer * shape.length * shape.inner + inner) * size,
                frame.outputs[0] != nullptr ? frame.output<std::byte>(0) + position * size : nullptr,
                frame.outputs[1] != nullptr ? frame.output<int64_t>(1) + position : nullptr, scratch});
      }
    });
  }

  TopKKernel kernel;
  AroundAxis shape;
  int64_t k, size;
  bool takes_largest;
  Parts parts;
  ParallelFor parallel_for;
};

Call bind_top_k(const BindRequest& request) {
  const TopKKernel kernel = top_k_kernel(request.inputs[0]->dtype);
  if (kernel == nullptr || request.outputs.size() != 2) return {};
  const Shape input = request.input_shape(0);
  const AroundAxis shape(input, normalise_axis(request.node.attrs.get_int("axis", -1), input.size()));
  const int64_t lines = shape.outer * shape.inner;
  const int64_t k = element_count(request.output_shape(request.node.output() != kNoValue ? 0 : 1)) / lines;
  const auto cycles = static_cast<double>(lines * (shape.length + 50 * k));
  const size_t threads = lines > 1 ? threads_for(cycles, request.threads) : 1;
  return call_of(TopKStep{kernel, shape, k, static_cast<int64_t>(element_size(request.inputs[0]->dtype)),
                          request.node.attrs.get_bool("largest", true), Parts::for_threads(lines, threads),
                          ParallelFor(request, threads, top_k_scratch_bytes(shape.length, k))},
                 "top k");
}

}  // namespace

StepKinds top_k_steps() {
  return {{"TopK", bind_top_k}};
}

}  // namespace planish::cpu
