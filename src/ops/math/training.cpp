// Losses and dropout: made for training, but left in many an exported model.
#include "ops/movement/common.hpp"
#include "ops/support/choice.hpp"
#include "ops/support/elementwise.hpp"
#include "ops/support/generator.hpp"
#include "ops/support/numbers.hpp"
#include "ops/support/spelling.hpp"

namespace planish {
namespace {

enum class Reduction : uint8_t { mean, sum, none };

Reduction reduction_of(const Attributes& attrs) {
  return chosen<Reduction>(attrs, "reduction", {"mean", "sum", "none"});
}

void infer_likelihood_loss(InferContext& ctx) {
  ctx.require_float(0);
  ctx.require_same_dtype({0, 2});
  require_type(ctx, 1, Takes::integers);
  ctx.set_shape(0, reduction_of(ctx.attrs()) == Reduction::none ? ctx.shape(1) : Dims{});
  Dims samples = ctx.shape(0);
  require(samples.size() >= 2, "the input needs a batch and classes, but its shape is {}", samples);
  if (ctx.has_input(2)) unify(ctx.shape(2, 1)[0], samples[1], "the numbers of weights and of classes");
  samples.erase(samples.begin() + 1);
  require(may_match(ctx.shape(1), samples), "the targets must have the shape {}, but have {}", samples,
          ctx.shape(1));
}

void run_likelihood_loss(KernelContext& ctx) {
  const Tensor& scores = ctx.input(0);
  const AroundAxis classes(scores.shape(), 1);
  const Ints targets = to_ints(ctx.input(1));
  const std::vector<double> weights = ctx.has_input(2) ? to_doubles(ctx.input(2)) : std::vector<double>();
  const bool ignores = ctx.attrs().has("ignore_index");
  const int64_t ignored = ctx.attrs().get_int("ignore_index", 0);
  Tensor losses = Tensor::zeros(DType::float64, ctx.input(1).shape());
  double total = 0;
  double total_weight = 0;
  for (int64_t i = 0; i < losses.size(); ++i) {
    const int64_t target = targets[i];
    if (ignores && target == ignored) continue;
    require(target >= 0 && target < classes.length, "there is no class {} among {}", target, classes.length);
    const int64_t place = (i / classes.inner * classes.length + target) * classes.inner + i % classes.inner;
    double score = 0;
    convert(scores.dtype(), element_at(scores, place), DType::float64, &score, 1);
    const double weight = weights.empty() ? 1 : weights[target];
    total += losses.data<double>()[i] = -score * weight;
    total_weight += weight;
  }
  const Reduction reduction = reduction_of(ctx.attrs());
  if (reduction == Reduction::mean) total /= total_weight;
  ctx.set_output(0, reduction == Reduction::none ? losses : scalar_tensor(total, DType::float64));
}

Ids expand_cross_entropy_loss(Builder& builder, const Node& node) {
  const ValueId logs = builder.op("LogSoftmax", {widened(builder, node.inputs[0])}, {{"axis", 1}});
  const ValueId weights = node.input(2) == kNoValue ? kNoValue : widened(builder, node.inputs[2]);
  Ids results{builder.op("NegativeLogLikelihoodLoss", {logs, node.inputs[1], weights}, node.attrs), logs};
  results.resize(node.outputs.size());
  for (ValueId& result : results) result = cast_to(builder, result, builder.dtype(node.inputs[0]));
  return results;
}

Ids keep_everything(Builder& builder, const Node& node, DType mask_type) {
  Ids results(node.outputs.size(), kNoValue);
  results[0] = node.inputs[0];
  if (node.output(1) != kNoValue) {
    results[1] = builder.op("ConstantOfShape", {builder.op("Shape", {node.inputs[0]})},
                            {{"value", scalar_tensor(1, mask_type)}});
  }
  return results;
}

// Before opset 12 training was a mode of the runtime, and before 10 the mask had the type of the data.
Ids upgrade_dropout(Builder& builder, const Node& node) {
  const DType dtype = builder.dtype(node.inputs[0]);
  return keep_everything(builder, node, node.opset < 10 ? dtype : DType::boolean);
}

Ids expand_dropout(Builder& builder, const Node& node) {
  const auto is_zero = [&](ValueId id) {
    return builder.constant(id) != nullptr && to_double(*builder.constant(id)) == 0;
  };
  const bool drops = node.input(2) != kNoValue && !is_zero(node.input(2)) && !is_zero(node.input(1));
  require(node.inputs[0] != kNoValue, "input 0 is missing");
  return drops ? Ids{} : keep_everything(builder, node, DType::boolean);
}

void infer_dropout(InferContext& ctx) {
  ctx.require_float(0);
  ctx.set_dtype(1, DType::boolean);
  ctx.set_shape(0, ctx.shape(0));
  ctx.set_shape(1, ctx.shape(0));
}

void run_dropout(KernelContext& ctx) {
  double ratio = 0;
  if (to_int(ctx.input(2)) != 0) ratio = ctx.has_input(1) ? to_double(ctx.input(1)) : 0.5;
  require(ratio >= 0 && ratio < 1, "the ratio must be at least 0 and below 1, but is {}", ratio);
  Generator generator(ctx);
  Tensor mask(DType::boolean, ctx.input(0).shape());
  for (bool& kept : mask.values<bool>()) kept = generator.uniform() >= ratio;
  map_elements<double>(
      ctx.output(0), [=](double x, double kept) { return x * kept / (1 - ratio); }, ctx.input(0), mask);
  ctx.set_output(1, mask);
}

}  // namespace

OpList training_operators() {
  return {
      {.name = "NegativeLogLikelihoodLoss",
       .since = 12,
       .inputs = {2, 3},
       .attributes = "ignore_index reduction",
       .infer = infer_likelihood_loss,
       .run = run_likelihood_loss},
      {.name = "SoftmaxCrossEntropyLoss",
       .since = 12,
       .inputs = {2, 3},
       .outputs = {1, 2},
       .attributes = "ignore_index reduction",
       .expand = expand_cross_entropy_loss},
      {.name = "Dropout", .outputs = {1, 2}, .attributes = "is_test<7 ratio->1", .expand = upgrade_dropout},
      // From here on the mask is boolean.
      {.name = "Dropout",
       .since = 10,
       .outputs = {1, 2},
       .attributes = "ratio->1",
       .expand = upgrade_dropout},
      {.name = "Dropout",
       .since = 12,
       .inputs = {1, 3},
       .outputs = {1, 2},
       .attributes = "seed",
       .infer = infer_dropout,
       .run = run_dropout,
       .expand = expand_dropout,
       .is_random = true},
  };
}

}  // namespace planish
