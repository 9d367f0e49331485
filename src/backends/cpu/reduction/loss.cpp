// NegativeLogLikelihoodLoss. It reads one score of each sample, and so is a single task.
#include "backends/cpu/steps.hpp"
#include "backends/cpu/tasks.hpp"
#include "ops/movement/common.hpp"

namespace planish::cpu {
namespace {

Call bind_likelihood_loss(const BindRequest& request) {
  if (request.inputs[0]->dtype != DType::float32 || request.inputs[1]->dtype != DType::int64) return {};
  const Attributes& attrs = request.node.attrs;
  const std::string_view reduction = attrs.get_string("reduction", "mean");
  const auto run = [classes = AroundAxis(request.input_shape(0), 1), is_weighted = request.has_input(2),
                    ignored = attrs.has("ignore_index") ? std::optional(attrs.get_int("ignore_index"))
                                                        : std::nullopt,
                    keeps_each = reduction == "none", averages = reduction == "mean"](const Frame& frame) {
    const auto* const targets = frame.input<int64_t>(1);
    double total = 0, total_weight = 0;
    for (int64_t outer = 0, sample = 0; outer < classes.outer; ++outer) {
      const float* const scores = frame.input(0) + outer * classes.length * classes.inner;
      for (int64_t i = 0; i < classes.inner; ++i, ++sample) {
        double loss = 0;
        if (const int64_t target = targets[sample]; target != ignored) {
          if (target < 0 || target >= classes.length)
            fail(ErrorCode::invalid_node, "there is no class {} among {}", target, classes.length);
          const double weight = is_weighted ? frame.input(2)[target] : 1;
          total += loss = -scores[target * classes.inner + i] * weight;
          total_weight += weight;
        }
        if (keeps_each) frame.output()[sample] = static_cast<float>(loss);
      }
    }
    if (!keeps_each) *frame.output() = static_cast<float>(averages ? total / total_weight : total);
  };
  return {.run = run, .kernel = "loss"};
}

}  // namespace

StepKinds loss_steps() {
  return {{"NegativeLogLikelihoodLoss", bind_likelihood_loss}};
}

}  // namespace planish::cpu
