#include "formats/nnef/reading/literals.hpp"

#include <algorithm>
#include <cmath>

#include "base/convert.hpp"

namespace planish::nnef {
namespace {

using Kind = Item::Kind;

constexpr int64_t kMaxRepeated = int64_t{1} << 16;

Item real(double value) {
  return {.kind = Kind::real, .real = value};
}

Item truncated(double value) {
  return Item::whole(to_int(scalar_tensor(value, DType::int64)));
}

Item between_numbers(std::string_view sign, const Item& a, const Item& b) {
  const double x = a.as_real();
  const double y = b.as_real();
  const bool is_whole = a.kind != Kind::real && b.kind != Kind::real;
  // `Dim` refuses to overflow.
  if (sign == "+") return is_whole ? Item::whole((Dim(a.integer) + b.integer).value()) : real(x + y);
  if (sign == "-") return is_whole ? Item::whole((Dim(a.integer) - b.integer).value()) : real(x - y);
  if (sign == "*") return is_whole ? Item::whole((Dim(a.integer) * b.integer).value()) : real(x * y);
  if (sign == "^") return is_whole ? truncated(std::pow(x, y)) : real(std::pow(x, y));
  if (sign == "/") {
    require(!is_whole || y != 0, "division by zero");
    return is_whole ? truncated(x / y) : real(x / y);
  }
  if (sign == "&&") return Item::flag(x != 0 && y != 0);
  if (sign == "||") return Item::flag(x != 0 || y != 0);
  if (sign == "!=") return Item::flag(x != y);
  return Item::flag((sign[0] == '<' && x < y) || (sign[0] == '>' && x > y) || (sign.back() == '=' && x == y));
}

bool same(const Item& a, const Item& b) {
  if (a.kind == Kind::list && b.kind == Kind::list) return std::ranges::equal(*a.items, *b.items, same);
  return a.kind == Kind::string ? a.text == b.as_string() : a.as_real() == b.as_real();
}

Item repeated(const Items& items, int64_t times) {
  if (times > kMaxRepeated / std::max<int64_t>(std::ssize(items), 1)) {
    fail(ErrorCode::limit_exceeded, "an array may be repeated up to {} items", kMaxRepeated);
  }
  Items all;
  for (int64_t i = 0; i < times; ++i) all.insert(all.end(), items.begin(), items.end());
  return Item::list(std::move(all));
}

std::optional<Item> binary(std::string_view sign, const Item& a, const Item& b) {
  if (sign == "in")
    return Item::flag(std::ranges::any_of(b.as_list(), [&](const Item& item) { return same(a, item); }));
  if (a.is_number() && b.is_number()) return between_numbers(sign, a, b);
  if ((a.kind != Kind::list && a.kind != Kind::string) || b.kind == Kind::tensor) return std::nullopt;
  if (sign == "==" || sign == "!=") return Item::flag(same(a, b) == (sign == "=="));
  if (sign == "*") return repeated(a.as_list(), b.as_int());
  require(sign == "+", "{} does not apply to arrays or strings", sign);
  if (a.kind == Kind::string) return Item{.kind = Kind::string, .text = a.text + b.as_string()};
  Items all = *a.items;
  all.insert(all.end(), b.as_list().begin(), b.as_list().end());
  return Item::list(std::move(all));
}

std::optional<Item> unary(std::string_view sign, const Item& x) {
  if (sign == "+") return x;
  if (!x.is_number()) return std::nullopt;
  return sign == "!" ? Item::flag(x.as_int() == 0) : between_numbers("*", x, Item::whole(-1));
}

std::optional<Item> built_in(std::string_view name, const Item& x, Builder& builder) {
  if (name == "integer") return truncated(std::floor(x.as_real()));
  if (name == "scalar") return real(x.as_real());
  if (name == "logical") return Item::flag(x.as_real() != 0);
  if (name == "length_of") return Item::whole(std::ssize(x.as_list()));
  Items items;
  if (name == "range_of") {
    while (items.size() < x.as_list().size()) items.push_back(Item::whole(std::ssize(items)));
  } else if (name == "shape_of") {
    const Term tensor = x.as_tensor(builder);
    for (const Dim& size : tensor.shape()) {
      items.push_back(size.is_constant() ? Item::whole(size.value())
                                         : Item::of(tensor.size(std::ssize(items)).op("Squeeze")));
    }
  } else {
    return std::nullopt;
  }
  return Item::list(std::move(items));
}

Item subscript(const Items& parts) {
  const Items& items = parts[0].as_list();
  const int64_t first = parts[1].as_int();
  const bool is_range = parts.size() == 3;
  require(first >= 0 && first < std::ssize(items) + (is_range ? 1 : 0), "a list of {} has no item {}",
          items.size(), first);
  if (!is_range) return items[static_cast<size_t>(first)];
  return Item::list(
      {items.begin() + first, items.begin() + std::clamp(parts[2].as_int(), first, std::ssize(items))});
}

}  // namespace

std::optional<Item> compute(const Expression& expression, const Items& parts, Builder& builder) {
  switch (expression.kind) {
    case Expression::Kind::unary:
      return unary(expression.text, parts[0]);
    case Expression::Kind::binary:
      return binary(expression.text, parts[0], parts[1]);
    case Expression::Kind::call:
      return parts.size() == 1 ? built_in(expression.text, parts[0], builder) : std::nullopt;
    default:
      return subscript(parts);
  }
}

std::string_view operation_of(const Expression& expression) {
  static constexpr auto kNames = std::to_array<std::pair<std::string_view, std::string_view>>({
      {"+", "add"},
      {"-", "sub"},
      {"*", "mul"},
      {"/", "div"},
      {"^", "pow"},
      {"<", "lt"},
      {"<=", "le"},
      {">", "gt"},
      {">=", "ge"},
      {"==", "eq"},
      {"!=", "ne"},
      {"&&", "and"},
      {"||", "or"},
      {"!", "not"},
  });
  if (expression.kind == Expression::Kind::unary && expression.text == "-") return "neg";
  for (const auto& [sign, name] : kNames) {
    if (sign == expression.text) return name;
  }
  return expression.text;
}

}  // namespace planish::nnef
