#include "base/dim.hpp"

#include <algorithm>
#include <atomic>
#include <map>
#include <set>
#include <utility>

#include "base/compiler.hpp"
#include "base/fail.hpp"

namespace planish {
namespace {

// Longer expressions are given up as unknown, so that a deep network cannot make them grow without bound.
constexpr size_t kLongestText = 400;
constexpr size_t kMaxTerms = 16;
constexpr size_t kHighestDegree = 16;

/// A factor that arithmetic cannot look into: a symbol, or a function of other dimensions.
struct Atom {
  std::string text;
  bool is_named_symbol = false;
  bool non_negative = true;
  std::set<std::string> broadcast_of{};
  /// For the smaller of a size and a positive number, that size.
  std::string capped_size{};

  bool operator==(const Atom& other) const {
    return text == other.text && is_named_symbol == other.is_named_symbol;
  }
  bool operator<(const Atom& other) const {
    return text != other.text ? text < other.text : other.is_named_symbol && !is_named_symbol;
  }
};

/// Sorted factors; none for the constant term.
using Monomial = std::vector<Atom>;

int64_t checked_sum(int64_t a, int64_t b) {
  int64_t result = 0;
  if (add_overflows(a, b, result)) fail(ErrorCode::limit_exceeded, "the size {} + {} overflows", a, b);
  return result;
}

int64_t checked_product(int64_t a, int64_t b) {
  int64_t result = 0;
  if (multiply_overflows(a, b, result)) fail(ErrorCode::limit_exceeded, "the size {} * {} overflows", a, b);
  return result;
}

int64_t floor_quotient(int64_t a, int64_t b) {
  require(b != 0, "a size is divided by zero");
  if (b == -1) return checked_product(a, b);
  return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}

}  // namespace

struct Dim::Terms : std::map<Monomial, int64_t> {};

/// A known dimension, opened up for arithmetic.
struct Polynomial {
  Dim::Terms terms;
  bool overflowed = false;

  Polynomial() = default;
  explicit Polynomial(const Dim& dim) {
    if (dim.terms_) {
      terms = *dim.terms_;
    } else {
      add({}, dim.constant_);
    }
  }

  static const Dim::Terms* terms_of(const Dim& dim) { return dim.terms_.get(); }

  static const Atom* only_atom(const Dim& dim) {
    if (!dim.terms_ || dim.terms_->size() != 1) return nullptr;
    const auto& [factors, coefficient] = *dim.terms_->begin();
    return coefficient == 1 && factors.size() == 1 ? factors.data() : nullptr;
  }

  static Dim of(Atom atom) {
    if (!atom.is_named_symbol && atom.text.size() > kLongestText) return {};
    Polynomial result;
    result.add({std::move(atom)}, 1);
    return std::move(result).close();
  }

  void add(const Monomial& factors, int64_t coefficient, int64_t scale = 1) {
    int64_t& sum = terms[factors];
    overflowed = overflowed || factors.size() > kHighestDegree ||
                 multiply_overflows(coefficient, scale, coefficient) || add_overflows(sum, coefficient, sum);
    if (sum == 0) terms.erase(factors);
  }

  Dim close() && {
    if (overflowed || terms.size() > kMaxTerms) return {};
    if (terms.empty()) return 0;
    if (terms.size() == 1 && terms.begin()->first.empty()) return terms.begin()->second;
    Dim result = 0;
    result.terms_ = std::make_shared<const Dim::Terms>(std::move(terms));
    return result;
  }
};

namespace {

std::string spelt_with(const Dim& dim, std::string (*spell)(const Atom&)) {
  if (dim.is_unknown()) return "?";
  if (dim.is_constant()) return std::to_string(dim.value());
  std::string result;
  const Dim::Terms& terms = *Polynomial::terms_of(dim);
  for (auto term = terms.rbegin(); term != terms.rend(); ++term) {
    const auto& [factors, coefficient] = *term;
    if (coefficient > 0 && !result.empty()) result += '+';
    const bool is_unit = !factors.empty() && (coefficient == 1 || coefficient == -1);
    std::string_view separator = is_unit ? "" : "*";
    result += is_unit ? std::string(coefficient < 0 ? "-" : "") : std::to_string(coefficient);
    for (const Atom& atom : factors) result.append(std::exchange(separator, "*")).append(spell(atom));
  }
  return result;
}

/// Atoms are told apart by their text, so within one a symbol named "2*n" must not pass for twice n.
std::string as_argument(const Dim& dim) {
  return spelt_with(dim, [](const Atom& atom) {
    const bool is_plain = atom.text.find_first_of("+-*(),?\"") == std::string::npos &&
                          atom.text.find_first_not_of("0123456789") != std::string::npos;
    if (!atom.is_named_symbol || is_plain) return atom.text;
    std::string quoted = "\"";
    for (const char c : atom.text) quoted.append(c == '"' ? 2 : 1, c);
    return quoted + '"';
  });
}

Dim scaled_sum(const Dim& a, const Dim& b, int64_t scale) {
  if (a.is_constant() && b.is_constant()) return checked_sum(a.value(), checked_product(b.value(), scale));
  if (a.is_unknown() || b.is_unknown()) return {};
  Polynomial sum(a);
  for (const auto& [factors, coefficient] : Polynomial(b).terms) sum.add(factors, coefficient, scale);
  return std::move(sum).close();
}

Dim opaque(std::string_view function, const Dim& a, const Dim& b, bool non_negative) {
  if (a.is_unknown() || b.is_unknown()) return {};
  return Polynomial::of(
      {.text = text("{}({},{})", function, as_argument(a), as_argument(b)), .non_negative = non_negative});
}

Dim opaque_commuting(std::string_view function, const Dim& a, const Dim& b, bool non_negative) {
  return as_argument(a) < as_argument(b) ? opaque(function, a, b, non_negative)
                                         : opaque(function, b, a, non_negative);
}

/// The terms of `a` that the single term `b` divides, divided by it.
Dim divisible_part(const Dim& a, const Dim& b) {
  const Polynomial divisor(b);
  if (divisor.terms.size() != 1) return 0;
  const auto& [by, scale] = *divisor.terms.begin();
  Polynomial quotient;
  for (const auto& [factors, coefficient] : Polynomial(a).terms) {
    if (scale <= 0 || coefficient % scale != 0) continue;
    if (!std::includes(factors.begin(), factors.end(), by.begin(), by.end())) continue;
    Monomial rest;
    std::set_difference(factors.begin(), factors.end(), by.begin(), by.end(), std::back_inserter(rest));
    quotient.add(rest, coefficient / scale);
  }
  return std::move(quotient).close();
}

bool is_capped(const Dim& capped, const Dim& size) {
  const Atom* const atom = Polynomial::only_atom(capped);
  return atom != nullptr && !atom->capped_size.empty() && atom->capped_size == as_argument(size);
}

bool at_least(const Dim& a, const Dim& b) {
  return a.is_constant() && b.is_constant() ? a.value() >= b.value() : (a - b).is_non_negative();
}

std::set<std::string> broadcast_members(const Dim& dim) {
  const Atom* atom = Polynomial::only_atom(dim);
  return atom != nullptr && !atom->broadcast_of.empty() ? atom->broadcast_of : std::set{as_argument(dim)};
}

}  // namespace

Dim Dim::symbol(std::string name) {
  return Polynomial::of({.text = std::move(name), .is_named_symbol = true});
}

Dim Dim::fresh_symbol() {
  static std::atomic<uint64_t> count;
  return Polynomial::of({.text = text("?{}", ++count)});
}

bool Dim::is_non_negative() const {
  if (!terms_) return known_ && constant_ >= 0;
  for (const auto& [factors, coefficient] : *terms_) {
    if (coefficient < 0 || !std::ranges::all_of(factors, &Atom::non_negative)) return false;
  }
  return true;
}

int64_t Dim::value() const {
  if (!is_constant()) throw Undetermined{};
  return constant_;
}

std::optional<std::string> Dim::symbol_name() const {
  const Atom* atom = Polynomial::only_atom(*this);
  return atom != nullptr && atom->is_named_symbol ? std::optional(atom->text) : std::nullopt;
}

Dim operator+(const Dim& a, const Dim& b) {
  return scaled_sum(a, b, 1);
}
Dim operator-(const Dim& a, const Dim& b) {
  return scaled_sum(a, b, -1);
}

Dim operator*(const Dim& a, const Dim& b) {
  if (a.is_constant() && b.is_constant()) return checked_product(a.value(), b.value());
  if (a == 0 || b == 0) return 0;
  if (a.is_unknown() || b.is_unknown()) return {};
  Polynomial result;
  const Polynomial right(b);
  for (const auto& [first, coefficient] : Polynomial(a).terms) {
    for (const auto& [second, scale] : right.terms) {
      Monomial factors;
      std::merge(first.begin(), first.end(), second.begin(), second.end(), std::back_inserter(factors));
      result.add(factors, coefficient, scale);
    }
  }
  return std::move(result).close();
}

bool operator==(const Dim& a, const Dim& b) {
  if (a.is_constant() && b.is_constant()) return a.value() == b.value();
  const Dim::Terms* first = Polynomial::terms_of(a);
  const Dim::Terms* second = Polynomial::terms_of(b);
  return first != nullptr && second != nullptr && (first == second || *first == *second);
}

bool differ(const Dim& a, const Dim& b) {
  if (a.is_constant() && b.is_constant()) return a.value() != b.value();
  const Dim difference = a - b;
  return difference.is_constant() && difference.value() != 0;
}

bool may_depend_on(const Dim& dim, const Dim& symbol) {
  // A function of sizes spells them all out, and a size that is not understood has a question mark.
  const std::string spelt = as_argument(dim);
  return spelt.find('?') != std::string::npos || spelt.find(as_argument(symbol)) != std::string::npos;
}

bool may_match(const Dims& a, const Dims& b) {
  return std::ranges::equal(a, b, [](const Dim& x, const Dim& y) { return !differ(x, y); });
}

Dim floor_div(const Dim& a, const Dim& b) {
  if (a.is_constant() && b.is_constant()) return floor_quotient(a.value(), b.value());
  if (a.is_unknown() || b.is_unknown()) return {};
  if (a == b) return 1;
  Dim whole = divisible_part(a, b);
  const Dim rest = a - whole * b;
  if (rest == 0) return whole;
  if (rest.is_constant() && b.is_constant()) return whole + floor_quotient(rest.value(), b.value());
  return whole + opaque("floor", rest, b, rest.is_non_negative() && b.is_non_negative());
}

Dim ceil_div(const Dim& a, const Dim& b) {
  return b.is_non_negative() && !a.is_constant() ? floor_div(a + b - 1, b) : 0 - floor_div(0 - a, b);
}

Dim min(const Dim& a, const Dim& b) {
  if (at_least(b, a)) return a;
  if (at_least(a, b)) return b;
  Dim smaller = opaque_commuting("min", a, b, a.is_non_negative() && b.is_non_negative());
  const Dim &cap = a.is_constant() ? a : b, &size = a.is_constant() ? b : a;
  if (smaller.is_unknown() || !cap.is_constant() || cap.value() < 1) return smaller;
  Atom atom = *Polynomial::only_atom(smaller);
  atom.capped_size = as_argument(size);
  return Polynomial::of(std::move(atom));
}

Dim max(const Dim& a, const Dim& b) {
  if (at_least(a, b)) return a;
  if (at_least(b, a)) return b;
  return opaque_commuting("max", a, b, a.is_non_negative() || b.is_non_negative());
}

Dim unify(const Dim& a, const Dim& b, std::string_view what) {
  require(!differ(a, b), "{} must be equal, but are {} and {}", what, a, b);
  return a.is_unknown() || b.is_constant() ? b : a;
}

Dim broadcast(const Dim& a, const Dim& b) {
  if (b == 1 || a == b) return a;
  if (a == 1) return b;
  require(!a.is_constant() || !b.is_constant(), "sizes {} and {} do not broadcast", a, b);
  if (a.is_constant() || b.is_constant()) return a.is_constant() ? a : b;
  if (a.is_unknown() || b.is_unknown()) return {};
  // As where a table of positions is sliced to the number of tokens.
  if (is_capped(a, b)) return b;
  if (is_capped(b, a)) return a;
  Atom atom{.text = "broadcast", .broadcast_of = broadcast_members(a)};
  atom.broadcast_of.merge(broadcast_members(b));
  char separator = '(';
  for (const std::string& member : atom.broadcast_of) atom.text += std::exchange(separator, ',') + member;
  atom.text += ')';
  return Polynomial::of(std::move(atom));
}

Dims broadcast(const Dims& a, const Dims& b) {
  Dims result = a.size() >= b.size() ? a : b;
  const Dims& shorter = a.size() >= b.size() ? b : a;
  auto dim = result.end() - std::ssize(shorter);
  for (const Dim& other : shorter) {
    const bool fixed = dim->is_constant() && other.is_constant();
    require(!fixed || *dim == other || *dim == 1 || other == 1, "shapes {} and {} do not broadcast", a, b);
    *dim = broadcast(*dim, other);
    ++dim;
  }
  return result;
}

Dim product(const Dims& dims) {
  return product(dims, 0, dims.size());
}

Dim product(const Dims& dims, size_t first, size_t last) {
  Dim result = 1;
  for (size_t axis = first; axis < last; ++axis) result = result * dims[axis];
  return result;
}

Dims to_dims(std::span<const int64_t> shape) {
  return {shape.begin(), shape.end()};
}

bool is_concrete(const Dims& dims) {
  return std::ranges::all_of(dims, &Dim::is_constant);
}

Shape to_shape(const Dims& dims) {
  Shape shape(dims.size());
  std::ranges::transform(dims, shape.begin(), &Dim::value);
  return shape;
}

std::string to_string(const Dim& dim) {
  return spelt_with(dim, [](const Atom& atom) { return atom.text; });
}

std::string to_string(const Dims& dims) {
  std::string result = "[";
  for (const Dim& dim : dims) result += text("{}{}", result.size() > 1 ? "," : "", dim);
  return result + "]";
}

}  // namespace planish
