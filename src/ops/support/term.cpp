#include "ops/support/term.hpp"

#include "ops/support/spelling.hpp"

namespace planish {

Builder& Term::builder() const {
  require(id_ != kNoValue, "a required input is missing");
  return *builder_;
}

Term Term::op(std::string_view name, std::initializer_list<Term> others, Attributes attrs) const {
  Ids inputs = ids_of(others);
  inputs.insert(inputs.begin(), id_);
  return {builder(), builder().op(name, std::move(inputs), std::move(attrs))};
}

Term Term::scalar(double value) const {
  return {builder(), builder().add_scalar(value, dtype())};
}

Term Term::ints(const Ints& values) const {
  return {builder(), builder().add_ints(values)};
}

Term Term::size(int64_t axis) const {
  // Shape would give no size at all for an axis that is not there.
  if (builder().fact(id_).shape) normalise_axis(axis, rank());
  return op("Shape", {}, {{"start", axis}, {"end", axis == -1 ? INT64_MAX : axis + 1}});
}

Term Term::cast(DType to) const {
  return *this ? Term(builder(), cast_to(builder(), id_, to)) : *this;
}

Term Term::pick(int64_t axis, int64_t position) const {
  return op("Gather", {ints({position}).reshape({})}, {{"axis", axis}});
}

Term Term::slice(int64_t axis, Term start, Term end, int64_t step) const {
  return op("Slice", {start, end, ints({axis}), ints({step})});
}

std::vector<Term> Term::split(int64_t axis, std::initializer_list<Term> sizes) const {
  std::vector<Term> parts;
  for (const ValueId part :
       builder().op("Split", {id_, concat(sizes).id()}, {{"axis", axis}}, sizes.size())) {
    parts.emplace_back(builder(), part);
  }
  return parts;
}

Ids ids_of(std::initializer_list<Term> terms) {
  Ids ids;
  for (const Term& term : terms) ids.push_back(term.id());
  return ids;
}

Term operator+(Term a, Term b) {
  return a.op("Add", {b});
}
Term operator-(Term a, Term b) {
  return a.op("Sub", {b});
}
Term operator*(Term a, Term b) {
  return a.op("Mul", {b});
}
Term operator/(Term a, Term b) {
  return a.op("Div", {b});
}
Term operator<(Term a, Term b) {
  return a.op("Less", {b});
}
Term operator<=(Term a, Term b) {
  return a.op("LessOrEqual", {b});
}

Term plus(Term a, Term b) {
  return a && b ? a + b : a ? a : b;
}
Term both(Term a, Term b) {
  return a && b ? a.op("And", {b}) : a ? a : b;
}

Term where(Term condition, Term if_true, Term if_false) {
  return condition.op("Where", {if_true, if_false});
}

Term concat(std::initializer_list<Term> parts, int64_t axis) {
  Builder& builder = parts.begin()->builder();
  return {builder, builder.op("Concat", ids_of(parts), {{"axis", axis}})};
}

Term count_up(Term count) {
  return count.scalar(0).op("Range", {count.reshape({}), count.scalar(1)});
}

Term widened(Term value) {
  return {value.builder(), widened(value.builder(), value.id())};
}

}  // namespace planish
