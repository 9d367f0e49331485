#include "ops/ml/common.hpp"

#include <algorithm>
#include <cmath>

#include "base/convert.hpp"

namespace planish {
namespace {

Tensor as_vector(const Attribute& attribute) {
  if (attribute.kind == Attribute::Kind::integer) return tensor_of(attribute.ints);
  if (attribute.kind == Attribute::Kind::real) return tensor_of(attribute.floats);
  if (attribute.kind == Attribute::Kind::string) return tensor_of(attribute.strings);
  require(attribute.tensors.size() == 1, "the attribute {} must be a list or one tensor", attribute.name);
  return aligned(attribute.tensors[0]).reshaped({attribute.tensors[0].size()});
}

}  // namespace

Tensor listed_tensor(const Attributes& attrs, std::initializer_list<std::string_view> names) {
  Tensor found;
  for (const std::string_view name : names) {
    const Attribute* attribute = attrs.find(name);
    if (attribute == nullptr) continue;
    // Some converters write the other lists too, empty.
    Tensor listed = as_vector(*attribute);
    require(found.size() == 0 || listed.size() == 0, "takes only one of the attributes {}",
            fmt::join(names, ", "));
    if (found.size() == 0) found = std::move(listed);
  }
  require(static_cast<bool>(found), "needs one of the attributes {}", fmt::join(names, ", "));
  return found;
}

std::vector<double> listed_numbers(const Attributes& attrs, std::string_view name) {
  const std::string as_tensor = text("{}_as_tensor", name);
  if (!attrs.has(name) && !attrs.has(as_tensor)) return {};
  return to_doubles(listed_tensor(attrs, {name, as_tensor}));
}

ValueId as_rows(Builder& builder, ValueId samples) {
  const std::optional<Dims>& shape = builder.fact(samples).shape;
  return shape && shape->size() == 2 ? samples : builder.op("Flatten", {samples}, {{"axis", -1}});
}

PostTransform post_transform_of(const Attributes& attrs) {
  return chosen<PostTransform>(attrs, "post_transform",
                               {"NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"});
}

ValueId apply_transform(Builder& builder, ValueId scores, PostTransform transform) {
  switch (transform) {
    case PostTransform::none:
      return scores;
    case PostTransform::softmax:
      return builder.op("Softmax", {scores});
    case PostTransform::logistic:
      return builder.op("Sigmoid", {scores});
    case PostTransform::probit:
      return builder.op("planish::Probit", {scores});
    case PostTransform::softmax_zero:
      break;
  }
  const ValueId zero = builder.add_scalar(0, builder.dtype(scores));
  const ValueId is_zero = builder.op("Equal", {scores, zero});
  const ValueId others =
      builder.op("Where", {is_zero, builder.add_scalar(-HUGE_VAL, builder.dtype(scores)), scores});
  return builder.op("Where", {is_zero, zero, builder.op("Softmax", {others})});
}

ValueId with_first_class(Builder& builder, ValueId score, double total) {
  const ValueId first = builder.op("Sub", {builder.add_scalar(total, builder.dtype(score)), score});
  return builder.op("Concat", {first, score}, {{"axis", 1}});
}

Ids classify(Builder& builder, ValueId scores, const Tensor& labels, PostTransform transform) {
  const ValueId best = builder.op("ArgMax", {scores}, {{"axis", 1}, {"keepdims", 0}});
  return {builder.op("Gather", {builder.add_constant(labels), best}),
          apply_transform(builder, scores, transform)};
}

}  // namespace planish
