// Linear models and support vector machines.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "base/convert.hpp"
#include "ops/families.hpp"
#include "ops/ml/common.hpp"
#include "ops/support/spelling.hpp"

namespace planish {
namespace {

/// Scores of float32 from `count` rows of coefficients. One intercept serves them all.
ValueId linear_scores(Builder& builder, const Node& node, int64_t count,
                      const std::vector<float>& intercepts) {
  const std::vector<float>& coefficients = node.attrs.get_floats("coefficients");
  require(count > 0 && std::ssize(coefficients) % count == 0, "cannot share {} coefficients among {} scores",
          coefficients.size(), count);
  require(intercepts.size() <= 1 || std::ssize(intercepts) == count, "has {} intercepts for {} scores",
          intercepts.size(), count);
  const Tensor weights =
      transposed(tensor_of(coefficients, {count, std::ssize(coefficients) / count}), Ints{1, 0});
  const ValueId x = cast_to(builder, as_rows(builder, node.input(0)), DType::float32);
  const ValueId scores = builder.op("MatMul", {x, builder.add_constant(weights)});
  return intercepts.empty() ? scores
                            : builder.op("Add", {scores, builder.add_constant(tensor_of(intercepts))});
}

Tensor class_labels(const Attributes& attrs) {
  return listed_tensor(attrs, {"classlabels_ints", "classlabels_strings"});
}

Ids expand_linear_regressor(Builder& builder, const Node& node) {
  const ValueId scores =
      linear_scores(builder, node, node.attrs.get_int("targets", 1), node.attrs.get_floats("intercepts"));
  return {apply_transform(builder, scores, post_transform_of(node.attrs))};
}

Ids expand_linear_classifier(Builder& builder, const Node& node) {
  const Tensor labels = class_labels(node.attrs);
  const std::vector<float>& intercepts = node.attrs.get_floats("intercepts");
  const bool has_one_score = labels.size() == 2 && intercepts.size() == 1;
  ValueId scores = linear_scores(builder, node, has_one_score ? 1 : labels.size(), intercepts);
  if (has_one_score) scores = with_first_class(builder, scores, 0);
  return classify(builder, scores, labels, post_transform_of(node.attrs));
}

/// Scores, and the winning class.
Ids support_vector_scores(Builder& builder, const Node& node, Ints vectors_per_class) {
  Attributes attrs = node.attrs;
  attrs.set({"vectors_per_class", std::move(vectors_per_class)});
  attrs.erase("support_vectors");
  const ValueId vectors = builder.add_constant(tensor_of(listed_numbers(node.attrs, "support_vectors")));
  return builder.op("planish::SupportVectors", {as_rows(builder, node.input(0)), vectors}, attrs, 2);
}

Ids expand_svm_regressor(Builder& builder, const Node& node) {
  const int64_t count = node.attrs.get_int("n_supports", 0);
  // The sum is the decision between a class that has all the vectors and one that has none.
  ValueId scores = count == 0 ? linear_scores(builder, node, 1, node.attrs.get_floats("rho"))
                              : support_vector_scores(builder, node, {count, 0})[0];
  if (node.attrs.get_bool("one_class")) {
    const auto number = [&](double value) { return builder.add_scalar(value, DType::float32); };
    scores = builder.op("Where", {builder.op("Greater", {scores, number(0)}), number(1), number(-1)});
  }
  return {apply_transform(builder, scores, post_transform_of(node.attrs))};
}

Ids expand_svm_classifier(Builder& builder, const Node& node) {
  const Tensor labels = class_labels(node.attrs);
  const PostTransform transform = post_transform_of(node.attrs);
  if (node.attrs.get_floats("support_vectors").empty()) {
    return classify(builder, linear_scores(builder, node, labels.size(), node.attrs.get_floats("rho")),
                    labels, transform);
  }
  const Ints& counts = node.attrs.get_ints("vectors_per_class");
  require(std::ssize(counts) == labels.size(), "has {} labels but vectors for {} classes", labels.size(),
          counts.size());
  const Ids results = support_vector_scores(builder, node, counts);
  const bool has_one_score = labels.size() == 2 && node.attrs.get_floats("prob_a").empty();
  return {builder.op("Gather", {builder.add_constant(labels), results[1]}),
          apply_transform(builder, has_one_score ? with_first_class(builder, results[0], 0) : results[0],
                          transform)};
}

/// The quantile of the standard normal distribution.
double probit(double p) {
  if (!(p > 0 && p < 1)) return p == 0 ? -HUGE_VAL : p == 1 ? HUGE_VAL : std::nan("");
  // The logarithm of the tail is concave, so Newton's method closes in from a start that is too far out.
  constexpr int kSteps = 7;
  const double target = std::log(std::min(p, 1 - p));
  double z = std::sqrt(-2 * (target + std::numbers::ln2));
  for (int i = 0; i < kSteps; ++i) {
    const double tail = std::erfc(z / std::numbers::sqrt2) / 2;
    const double density = std::exp(-z * z / 2) / std::sqrt(2 * std::numbers::pi);
    z += (std::log(tail) - target) * tail / density;
  }
  return p < 0.5 ? -z : z;
}

void infer_probit(InferContext& ctx) {
  ctx.set_shape(0, ctx.shape(0));
}

void run_probit(KernelContext& ctx) {
  std::vector<double> values = to_doubles(ctx.input(0));
  std::ranges::transform(values, values.begin(), probit);
  ctx.set_output(0, tensor_of(values, ctx.input(0).shape()));
}

}  // namespace

OpList linear_model_operators() {
  return {
      {.domain = "planish", .name = "Probit", .infer = infer_probit, .run = run_probit},
      {.domain = kMlDomain,
       .name = "LinearClassifier",
       .outputs = {1, 2},
       .attributes =
           "classlabels_ints classlabels_strings coefficients intercepts multi_class post_transform",
       .expand = expand_linear_classifier},
      {.domain = kMlDomain,
       .name = "LinearRegressor",
       .attributes = "coefficients intercepts post_transform targets",
       .expand = expand_linear_regressor},
      {.domain = kMlDomain,
       .name = "SVMClassifier",
       .outputs = {1, 2},
       .attributes = "classlabels_ints classlabels_strings coefficients kernel_params kernel_type "
                     "post_transform prob_a prob_b rho support_vectors vectors_per_class",
       .expand = expand_svm_classifier},
      {.domain = kMlDomain,
       .name = "SVMRegressor",
       .attributes =
           "coefficients kernel_params kernel_type n_supports one_class post_transform rho support_vectors",
       .expand = expand_svm_regressor},
  };
}

}  // namespace planish
