// Dimensions that may not be known until run time.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "planish/tensor.hpp"

namespace planish {

/// Thrown by code that needs a number where only a symbol is known. Shape inference catches it and keeps
/// what the rule had worked out so far.
struct Undetermined {};

/// A constant, a polynomial over symbols, or unknown. Symbols stand for sizes, so they are never negative.
///
/// `==` means "provably equal": `2 * (n + 1) == 2 * n + 2`, but an unknown does not equal even itself. A
/// shape rule should therefore refuse a model only where `differ` holds.
class Dim {
 public:
  /// Unknown.
  Dim() = default;
  Dim(int64_t value) : constant_(value), known_(true) {}  // NOLINT(google-explicit-constructor)

  static Dim symbol(std::string name);
  /// A symbol like no other, for a size that depends on data.
  static Dim fresh_symbol();

  bool is_constant() const { return known_ && !terms_; }
  bool is_unknown() const { return !known_; }
  /// Whether it is provably at least 0.
  bool is_non_negative() const;
  /// Throws `Undetermined` unless constant.
  int64_t value() const;
  /// The name, if this is exactly one symbol made by `symbol`.
  std::optional<std::string> symbol_name() const;

  struct Terms;

 private:
  friend struct Polynomial;

  int64_t constant_ = 0;
  bool known_ = false;
  std::shared_ptr<const Terms> terms_;
};

using Dims = std::vector<Dim>;

/// Constants that overflow throw `limit_exceeded`.
Dim operator+(const Dim& a, const Dim& b);
Dim operator-(const Dim& a, const Dim& b);
Dim operator*(const Dim& a, const Dim& b);
bool operator==(const Dim& a, const Dim& b);
/// Provably unequal.
bool differ(const Dim& a, const Dim& b);
/// False only if its value is provably the same whatever the value of that symbol.
bool may_depend_on(const Dim& dim, const Dim& symbol);

/// False where two shapes provably differ.
bool may_match(const Dims& a, const Dims& b);

Dim floor_div(const Dim& a, const Dim& b);
Dim ceil_div(const Dim& a, const Dim& b);
Dim min(const Dim& a, const Dim& b);
Dim max(const Dim& a, const Dim& b);

/// The size that two must share. Throws if they differ; `what` names them in the message.
Dim unify(const Dim& a, const Dim& b, std::string_view what);

/// NumPy's broadcasting. Throws where it is provably impossible.
Dim broadcast(const Dim& a, const Dim& b);
Dims broadcast(const Dims& a, const Dims& b);

Dim product(const Dims& dims);
/// Of the dimensions in [first, last).
Dim product(const Dims& dims, size_t first, size_t last);

Dims to_dims(std::span<const int64_t> shape);
bool is_concrete(const Dims& dims);
/// Throws `Undetermined` unless concrete.
Shape to_shape(const Dims& dims);

/// "2*batch+1", or "?".
std::string to_string(const Dim& dim);
std::string to_string(const Dims& dims);

}  // namespace planish
