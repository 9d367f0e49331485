// Patterns that read like the formula they match:
//
//   static const Pattern x = any();
//   static const Pattern swish = x * op("Sigmoid", {x});
//   if (const Match found = match(builder, node, swish)) return {builder.op("Swish", {found[x]})};
//
// A pattern that appears twice stands for one value. Attributes, axes, types and shapes are for the rule to
// check.
#pragma once

#include "ops/builder.hpp"

namespace planish::pattern {

class Pattern {
 public:
  struct Term;

  /// A `scalar` of this value: exactly, or to its type's precision where a float32 cannot hold the value.
  Pattern(double number);  // NOLINT(google-explicit-constructor): lets a formula say `x + 1`.
  explicit Pattern(Term term);

  const Term* term() const { return term_.get(); }

 private:
  std::shared_ptr<const Term> term_;
};

/// Any value that is present.
Pattern any();
Pattern constant();
/// A constant of one element that does not raise the rank of the node that reads it.
Pattern scalar();
/// Output 0 of a node with exactly these inputs. Those of Add, Mul, Min and Max may come in either order.
/// The name must outlive the pattern.
Pattern op(std::string_view qualified_op, std::vector<Pattern> inputs);
/// `a * b * c`, however it is bracketed.
Pattern product(const Pattern& a, const Pattern& b, const Pattern& c);

/// The first of the two that leads to a whole match.
Pattern operator|(const Pattern& a, const Pattern& b);
Pattern operator+(const Pattern& a, const Pattern& b);
Pattern operator-(const Pattern& a, const Pattern& b);
Pattern operator*(const Pattern& a, const Pattern& b);
Pattern operator/(const Pattern& a, const Pattern& b);
/// Also matches a product with the reciprocal.
Pattern operator/(const Pattern& a, double divisor);

class Match {
 public:
  explicit operator bool() const { return !bindings_.empty(); }
  /// `kNoValue` for a part of an alternative that was not taken.
  ValueId operator[](const Pattern& part) const;
  bool has(const Pattern& part) const { return (*this)[part] != kNoValue; }
  /// The node that an `op` matched, or null.
  const Node* node(const Pattern& part) const;
  /// The value that a `scalar` matched.
  double number(const Pattern& part) const;

 private:
  friend class Matcher;

  struct Binding {
    const Pattern::Term* term;
    ValueId value;
    const Node* node;
  };

  const Binding* find(const Pattern::Term* term) const;

  const Builder* builder_ = nullptr;
  std::vector<Binding> bindings_;
};

/// Matches backwards from the node that a rule is given. Nothing outside a match reads its inner values, or
/// any other output of its nodes, so all of it goes once `root` is replaced.
Match match(const Builder& builder, const Node& root, const Pattern& pattern);

}  // namespace planish::pattern
