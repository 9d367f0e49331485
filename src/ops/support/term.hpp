// Lets a long expansion read like its formula: `(x * cos - y * sin).transpose({0, 2, 1, 3})`.
#pragma once

#include "ops/builder.hpp"

namespace planish {

/// A value and the builder that it belongs to. One that stands for an input that is left out tests false.
class Term {
 public:
  Term() = default;
  Term(Builder& builder, ValueId id) : builder_(&builder), id_(id) {}

  explicit operator bool() const { return id_ != kNoValue; }
  ValueId id() const { return id_; }
  /// Throws if the value is left out, as the functions below do.
  Builder& builder() const;
  DType dtype() const { return builder().dtype(id_); }
  const Dims& shape() const { return builder().shape(id_); }
  size_t rank() const { return shape().size(); }
  const Dim& dim(int64_t axis) const { return shape()[normalise_axis(axis, rank())]; }

  /// Emits an operator whose first input is this value.
  Term op(std::string_view name, std::initializer_list<Term> others = {}, Attributes attrs = {}) const;
  /// A constant scalar of this value's type.
  Term scalar(double value) const;
  /// A constant vector of int64.
  Term ints(const Ints& values) const;
  /// The size of an axis at run time, as a vector of one int64.
  Term size(int64_t axis) const;

  /// A value that is left out stays so.
  Term cast(DType to) const;
  Term reshape(const Ints& shape) const { return op("Reshape", {ints(shape)}); }
  Term transpose(Ints permutation) const { return op("Transpose", {}, {{"perm", std::move(permutation)}}); }
  Term unsqueeze(const Ints& axes) const { return op("Unsqueeze", {ints(axes)}); }
  /// Takes one position, and drops the axis.
  Term pick(int64_t axis, int64_t position) const;
  /// The bounds are vectors of one int64.
  Term slice(int64_t axis, Term start, Term end, int64_t step = 1) const;
  /// Consecutive parts of these sizes.
  std::vector<Term> split(int64_t axis, std::initializer_list<Term> sizes) const;

 private:
  Builder* builder_ = nullptr;
  ValueId id_ = kNoValue;
};

/// The first `kCount` inputs, for a structured binding.
template <size_t kCount>
std::array<Term, kCount> input_terms(Builder& builder, const Node& node) {
  std::array<Term, kCount> terms;
  for (size_t i = 0; i < kCount; ++i) terms[i] = {builder, node.input(i)};
  return terms;
}

Ids ids_of(std::initializer_list<Term> terms);

Term operator+(Term a, Term b);
Term operator-(Term a, Term b);
Term operator*(Term a, Term b);
Term operator/(Term a, Term b);
Term operator<(Term a, Term b);
Term operator<=(Term a, Term b);

/// These two ignore an operand that is left out.
Term plus(Term a, Term b);
Term both(Term a, Term b);

Term where(Term condition, Term if_true, Term if_false);
Term concat(std::initializer_list<Term> parts, int64_t axis = 0);
/// 0, 1, ... up to a count given as a vector of one int64.
Term count_up(Term count);

/// Narrow floats are computed on as float32.
Term widened(Term value);

}  // namespace planish
