// The values of NNEF's language, and what an operation sees when it is called with them.
#pragma once

#include <map>

#include "ops/support/term.hpp"

namespace planish::nnef {

struct Item;
using Items = std::vector<Item>;

struct Item {
  enum class Kind : uint8_t { logical, integer, real, string, symbol, tensor, list };

  static Item whole(int64_t value) { return {.kind = Kind::integer, .integer = value}; }
  static Item flag(bool value) { return {.kind = Kind::logical, .integer = value ? 1 : 0}; }
  static Item of(Term tensor) { return {.kind = Kind::tensor, .id = tensor.id()}; }
  /// An array or a tuple. Throws `limit_exceeded` if it is too long or too deep.
  static Item list(Items items);

  bool is_number() const { return kind <= Kind::real; }

  /// These throw if it is of another kind.
  int64_t as_int() const;
  double as_real() const;
  const std::string& as_string() const;
  const Items& as_list() const;
  /// A list of exactly so many.
  const Items& as_list(size_t count) const;
  Ints as_ints() const;

  /// Numbers, symbols and nested arrays of them are tensors too.
  Term as_tensor(Builder& builder) const;

  Kind kind = Kind::integer;
  int64_t integer = 0;
  double real = 0;
  /// A string, or the name of a symbol.
  std::string text{};
  ValueId id = kNoValue;
  std::shared_ptr<const Items> items{};
  /// How many items are in it at every depth, itself included, and how deep they lie.
  size_t weight = 1;
  size_t depth = 0;
};

/// Values by name: the arguments of a call, or all that a fragment has so far.
using Scope = std::map<std::string_view, Item>;

struct Fragment;

/// What operations need from the reader of the document.
class Program {
 public:
  virtual ~Program() = default;
  virtual const Fragment& fragment(std::string_view name) const = 0;
  /// Gives the results in order.
  virtual Items run(const Fragment& fragment, Scope arguments, Builder& builder) = 0;
  virtual Tensor variable(std::string_view label) const = 0;
  /// tract gives some standard operations a meaning of its own.
  virtual bool is_for_tract() const = 0;
};

struct Call {
  bool has(std::string_view name) const { return arguments.contains(name); }
  /// Throws if the argument is missing.
  const Item& operator[](std::string_view name) const;

  Term tensor(std::string_view name) const { return (*this)[name].as_tensor(builder); }
  /// A missing list is empty.
  const Items& list(std::string_view name) const;
  Ints ints(std::string_view name) const { return has(name) ? (*this)[name].as_ints() : Ints(); }
  int64_t integer(std::string_view name, int64_t fallback) const {
    return has(name) ? (*this)[name].as_int() : fallback;
  }
  bool flag(std::string_view name) const { return integer(name, 0) != 0; }
  double real(std::string_view name, double fallback) const {
    return has(name) ? (*this)[name].as_real() : fallback;
  }
  std::string_view string(std::string_view name, std::string_view fallback) const {
    return has(name) ? (*this)[name].as_string() : fallback;
  }

  Program& program;
  Builder& builder;
  Scope arguments;
  /// What stands between angle brackets, if anything.
  std::string_view type;
  /// That of the operation.
  std::string_view onnx;
};

struct Operation {
  std::string_view name;
  /// Their names in order, with spaces between.
  std::string_view parameters;
  Item (*run)(const Call&);
  /// The ONNX operator, where one function serves several.
  std::string_view onnx{};
};

std::span<const Operation> arithmetic_operations();
std::span<const Operation> movement_operations();
std::span<const Operation> window_operations();
std::span<const Operation> tract_operations();

Item read_scan(const Call& call);

/// Gives the tensors one rank, in NNEF's way: the shorter shapes gain axes at the end.
void align_ranks(std::initializer_list<Term*> tensors);
/// Gives two operands one element type. Literals have none of their own, so a constant gives way.
void align_types(Term& a, Term& b);
/// The element type that `<integer>` and the like stand for.
DType generic_type(std::string_view type);
/// Pads by a list of all the beginnings and then all the ends, in the way that NNEF's `border` names.
Term padded(Term x, const Ints& pads, std::string_view border, double value = 0);
/// A list of (beginning, end) in that order.
Ints pads_of(const Items& padding);

}  // namespace planish::nnef
