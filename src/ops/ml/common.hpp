// What the classical machine-learning operators share.
#pragma once

#include "ops/builder.hpp"
#include "ops/support/choice.hpp"

namespace planish {

/// The one of these attributes that is set, as a vector. Throws unless exactly one is.
Tensor listed_tensor(const Attributes& attrs, std::initializer_list<std::string_view> names);

/// The list of floats `name`, or the tensor `name_as_tensor`.
std::vector<double> listed_numbers(const Attributes& attrs, std::string_view name);

/// A matrix of samples, where a vector is one sample.
ValueId as_rows(Builder& builder, ValueId samples);

/// Numbered as TreeEnsemble numbers them.
enum class PostTransform : uint8_t { none, softmax, logistic, softmax_zero, probit };

PostTransform post_transform_of(const Attributes& attrs);
ValueId apply_transform(Builder& builder, ValueId scores, PostTransform transform);

/// From one column for the second class, the columns `total - score` and `score`.
ValueId with_first_class(Builder& builder, ValueId score, double total);

/// The label of each row's highest score, and the transformed scores.
Ids classify(Builder& builder, ValueId scores, const Tensor& labels, PostTransform transform);

}  // namespace planish
