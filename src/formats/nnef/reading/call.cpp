#include "formats/nnef/reading/call.hpp"

#include <algorithm>

#include "base/convert.hpp"
#include "base/dtype.hpp"
#include "ops/support/spelling.hpp"

namespace planish::nnef {
namespace {

using Kind = Item::Kind;

constexpr size_t kMaxWeight = size_t{1} << 20;
constexpr size_t kMaxItemDepth = 32;

void expect(const Item& item, bool condition, std::string_view wanted) {
  static constexpr std::array kNames{"a logical", "an integer", "a real", "a string",
                                     "a symbol",  "a tensor",   "a list"};
  require(condition, "expected {}, but found {}", wanted, kNames.at(static_cast<size_t>(item.kind)));
}

/// A symbol's value is the size of an input that has it in its shape.
Term size_named(Builder& builder, const std::string& symbol) {
  for (const ValueId id : builder.graph().inputs) {
    const Dims& shape = builder.shape(id);
    const auto found = std::ranges::find(shape, symbol, &Dim::symbol_name);
    if (found != shape.end()) return Term(builder, id).size(found - shape.begin()).op("Squeeze");
  }
  fail(ErrorCode::invalid_node, "no input has the symbol {} in its shape", symbol);
}

void gather_leaves(const Item& item, IntSpan shape, std::vector<const Item*>& leaves) {
  if (shape.empty()) return leaves.push_back(&item);
  for (const Item& inner : item.as_list(static_cast<size_t>(shape[0])))
    gather_leaves(inner, shape.subspan(1), leaves);
}

Tensor literal(const std::vector<const Item*>& leaves, const Shape& shape) {
  Kind widest = leaves.empty() ? Kind::integer : Kind::logical;
  Ints integers;
  std::vector<double> reals;
  for (const Item* leaf : leaves) {
    widest = std::max(widest, leaf->kind);
    integers.push_back(leaf->integer);
    reals.push_back(leaf->as_real());
  }
  if (widest == Kind::real) return converted(tensor_of(reals, shape), DType::float32);
  return converted(tensor_of(integers, shape), widest == Kind::logical ? DType::boolean : DType::int64);
}

}  // namespace

Item Item::list(Items items) {
  Item result{.kind = Kind::list};
  for (const Item& item : items) {
    result.weight += item.weight;
    result.depth = std::max(result.depth, item.depth + 1);
  }
  if (result.weight > kMaxWeight || result.depth > kMaxItemDepth) {
    fail(ErrorCode::limit_exceeded, "an array may have {} items, {} deep", kMaxWeight, kMaxItemDepth);
  }
  result.items = std::make_shared<const Items>(std::move(items));
  return result;
}

int64_t Item::as_int() const {
  expect(*this, kind <= Kind::integer, "an integer");
  return integer;
}

double Item::as_real() const {
  expect(*this, is_number(), "a number");
  return kind == Kind::real ? real : static_cast<double>(integer);
}

const std::string& Item::as_string() const {
  expect(*this, kind == Kind::string, "a string");
  return text;
}

const Items& Item::as_list() const {
  expect(*this, kind == Kind::list, "a list");
  return *items;
}

const Items& Item::as_list(size_t count) const {
  const Items& list = as_list();
  require(list.size() == count, "expected a list of {}, but found one of {}", count, list.size());
  return list;
}

Ints Item::as_ints() const {
  Ints values;
  for (const Item& item : as_list()) values.push_back(item.as_int());
  return values;
}

Term Item::as_tensor(Builder& builder) const {
  expect(*this, kind != Kind::string, "a tensor");
  if (kind == Kind::tensor) return {builder, id};
  if (kind == Kind::symbol) return size_named(builder, text);
  Shape shape;
  for (const Item* item = this; item != nullptr && item->kind == Kind::list;) {
    shape.push_back(std::ssize(*item->items));
    item = item->items->empty() ? nullptr : &item->items->front();
  }
  std::vector<const Item*> leaves;
  gather_leaves(*this, shape, leaves);
  if (std::ranges::all_of(leaves, &Item::is_number))
    return {builder, builder.add_constant(literal(leaves, shape))};
  Ids parts;
  for (const Item* leaf : leaves) parts.push_back(leaf->as_tensor(builder).reshape({1}).id());
  const Term row(builder, builder.op("Concat", parts, {{"axis", 0}}));
  return shape.size() == 1 ? row : row.reshape(shape);
}

const Item& Call::operator[](std::string_view name) const {
  const auto found = arguments.find(name);
  require(found != arguments.end(), "the argument {} is missing", name);
  return found->second;
}

const Items& Call::list(std::string_view name) const {
  static const Items none;
  return has(name) ? (*this)[name].as_list() : none;
}

void align_ranks(std::initializer_list<Term*> tensors) {
  size_t rank = 0;
  for (const Term* tensor : tensors) rank = std::max(rank, tensor->rank());
  for (Term* tensor : tensors) {
    if (tensor->rank() == 0) continue;
    Builder& builder = tensor->builder();
    *tensor = {builder,
               with_trailing_units(builder, tensor->id(), static_cast<int64_t>(rank - tensor->rank()))};
  }
}

void align_types(Term& a, Term& b) {
  const auto claim = [](Term x) {
    return std::tuple(is_float(x.dtype()), x.builder().constant(x.id()) == nullptr, element_size(x.dtype()));
  };
  const DType dtype = claim(a) < claim(b) ? b.dtype() : a.dtype();
  a = a.cast(dtype);
  b = b.cast(dtype);
}

DType generic_type(std::string_view type) {
  require(type != "string", "tensors of strings are not supported");
  return type == "integer" ? DType::int64 : type == "logical" ? DType::boolean : DType::float32;
}

Term padded(Term x, const Ints& pads, std::string_view border, double value) {
  if (std::ranges::count(pads, 0) == std::ssize(pads)) return x;
  if (border == "constant") return x.op("Pad", {x.ints(pads), x.scalar(value)});
  const bool is_edge = border == "replicate" || border == "replicated";
  if (!is_edge && border != "reflect")
    fail(ErrorCode::unsupported_operator, "the border \"{}\" is not supported here", border);
  return x.op("Pad", {x.ints(pads)}, {{"mode", is_edge ? "edge" : "reflect"}});
}

Ints pads_of(const Items& padding) {
  Ints pads;
  for (const size_t side : {0U, 1U}) {
    for (const Item& pair : padding) pads.push_back(pair.as_list(2)[side].as_int());
  }
  return pads;
}

}  // namespace planish::nnef
