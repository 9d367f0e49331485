#include "formats/nnef/reading/syntax.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <utility>

#include "base/fail.hpp"
#include "formats/nnef/identifiers.hpp"

namespace planish::nnef {
namespace {

using Form = Expression::Kind;

constexpr size_t kMaxNesting = 100;

/// How tightly a binary operator binds; 0 for any other token.
int precedence(std::string_view token) {
  static constexpr std::array kLevels{" in ", " || ", " && ", " < <= > >= == != ", " + - ", " * / ", " ^ "};
  if (token.empty() || token.size() > 2) return 0;
  const auto* const level =
      std::ranges::find_if(kLevels, [&](const char* list) { return is_among(token, list); });
  return level == kLevels.end() ? 0 : static_cast<int>(level - kLevels.begin()) + 1;
}

Expression joined(Form kind, std::string_view spelling, Expression first) {
  Expression result{kind, spelling};
  result.parts.push_back(std::move(first));
  return result;
}

class Parser {
 public:
  explicit Parser(std::string_view source) : source_(source) { take(); }

  Document document() {
    Document result;
    expect("version");
    if (!token_.starts_with("1.")) refuse("version 1.0");
    take();
    expect(";");
    while (accept("extension")) extension(result);
    while (accept("fragment")) {
      Fragment next = fragment();
      if (!next.body.empty()) result.fragments[next.name] = std::move(next);
    }
    result.is_for_tract |= result.fragments.contains("tract_core_properties");
    expect("graph");
    result.graph = fragment();
    if (!token_.empty()) refuse("the end of the file");
    return result;
  }

 private:
  char at(size_t position) const { return position < source_.size() ? source_[position] : '\0'; }

  size_t end_of_token(size_t start) const {
    const char first = source_[start];
    size_t end = start + 1;
    if (first == '"' || first == '\'') {
      while (end < source_.size() && source_[end] != first) end += source_[end] == '\\' ? 2 : 1;
      return end + 1;
    }
    if (is_digit(first)) {
      const auto is_sign = [&] { return (at(end) == '-' || at(end) == '+') && (at(end - 1) | 0x20) == 'e'; };
      while (is_word(at(end)) || at(end) == '.' || is_sign()) ++end;
    } else if (is_word(first)) {
      while (is_word(at(end))) ++end;
    } else if (first != ' ' && is_among(source_.substr(start, 2), " -> <= >= == != && || ")) {
      ++end;
    }
    return end;
  }

  /// Gives the current token and moves to the next, which is empty at the end.
  std::string_view take() {
    size_t start = start_ + token_.size();
    for (;;) {
      start = std::min(source_.find_first_not_of(" \t\r\n\f\v", start), source_.size());
      if (at(start) != '#') break;
      start = source_.find('\n', start);
    }
    line_ += static_cast<size_t>(std::ranges::count(source_.substr(start_, start - start_), '\n'));
    start_ = start;
    const size_t end = start == source_.size() ? start : end_of_token(start);
    if (end > source_.size()) refuse("a closing quote");
    return std::exchange(token_, source_.substr(start, end - start));
  }

  std::string_view peek() const {
    Parser ahead = *this;
    ahead.take();
    return ahead.token_;
  }

  [[noreturn]] void refuse(std::string_view wanted, ErrorCode code = ErrorCode::invalid_model) const {
    const size_t column = start_ - source_.substr(0, start_).rfind('\n');
    const std::string_view found = source_.substr(start_, std::min<size_t>(token_.size(), 40));
    fail(code, "graph.nnef, line {}, column {}: expected {}, but found {}", line_, column, wanted,
         found.empty() ? "the end of the file" : text("\"{}\"", found));
  }

  bool accept(std::string_view token) { return token_ == token && !take().empty(); }
  void expect(std::string_view token) {
    if (!accept(token)) refuse(text("\"{}\"", token));
  }
  bool at_name() const { return !token_.empty() && is_word(token_[0]) && !is_digit(token_[0]); }
  std::string_view name() {
    if (!at_name()) refuse("a name");
    return take();
  }
  void nest() {
    if (++depth_ > kMaxNesting)
      refuse(text("at most {} levels of nesting", kMaxNesting), ErrorCode::limit_exceeded);
  }

  void extension(Document& result) {
    result.is_for_tract |= token_.starts_with("tract_");
    if (accept("tract_symbol")) result.symbols.push_back(name());
    while (!token_.empty() && token_ != ";") take();
    expect(";");
  }

  /// Values carry their own types, so the declared ones are passed over.
  void skip_type() {
    for (int open = 0; !token_.empty() && (open > 0 || !is_among(token_, " , ) = ")); take()) {
      open += static_cast<int>(token_ == "(") - static_cast<int>(token_ == ")");
    }
  }

  std::vector<std::string_view> declarations(Fragment& owner) {
    std::vector<std::string_view> names;
    expect("(");
    while (!accept(")")) {
      if (!names.empty()) expect(",");
      names.push_back(name());
      if (accept(":")) skip_type();
      if (accept("=")) owner.defaults[names.back()] = expression();
    }
    return names;
  }

  Fragment fragment() {
    Fragment result;
    result.name = name();
    if (accept("<")) {
      expect("?");
      if (accept("=")) name();
      expect(">");
    }
    result.parameters = declarations(result);
    expect("->");
    result.results = declarations(result);
    if (accept(";")) return result;
    expect("{");
    while (!accept("}")) {
      Statement& statement = result.body.emplace_back();
      statement.line = line_;
      statement.target = bare_tuple();
      expect("=");
      statement.value = bare_tuple();
      expect(";");
    }
    return result;
  }

  Expression bare_tuple() {
    Expression first = expression();
    if (token_ != ",") return first;
    Expression tuple = joined(Form::tuple, {}, std::move(first));
    while (accept(",")) tuple.parts.push_back(expression());
    return tuple;
  }

  Expression expression() {
    const size_t outer = depth_;
    nest();
    Expression result = binary(1);
    if (accept("if")) {
      result = joined(Form::choice, {}, std::move(result));
      result.parts.push_back(binary(1));
      expect("else");
      result.parts.push_back(expression());
    }
    depth_ = outer;
    return result;
  }

  Expression binary(int least) {
    Expression result = unary();
    for (int level = 0; (level = precedence(token_)) >= least;) {
      nest();
      result = joined(Form::binary, take(), std::move(result));
      result.parts.push_back(binary(level + 1));
    }
    return result;
  }

  Expression unary() {
    if (token_ == "-" || token_ == "+" || token_ == "!") {
      nest();
      const std::string_view sign = take();
      return joined(Form::unary, sign, unary());
    }
    Expression result = primary();
    while (accept("[")) {
      nest();
      result = joined(Form::index, {}, std::move(result));
      result.parts.push_back(token_ == ":" ? Expression() : expression());
      if (accept(":")) {
        result.kind = Form::range;
        result.parts.push_back(token_ == "]" ? Expression{.integer = INT64_MAX} : expression());
      }
      expect("]");
    }
    return result;
  }

  Expression number() {
    const bool is_real = token_.find_first_of(".eE") != std::string_view::npos || !is_digit(token_[0]);
    Expression result{is_real ? Form::real : Form::integer};
    const char* const first = &token_.front();
    const char* const last = first + token_.size();
    const auto [end, error] =
        is_real ? std::from_chars(first, last, result.real) : std::from_chars(first, last, result.integer);
    if (error != std::errc() || end != last) refuse("a number");
    take();
    return result;
  }

  Expression primary() {
    if (accept("(")) {
      Expression inner = bare_tuple();
      expect(")");
      return inner;
    }
    if (accept("[")) return accept("for") ? comprehension() : list({Form::array}, "]");
    if (token_.starts_with('"') || token_.starts_with('\'')) {
      const std::string_view quoted = take();
      return {Form::string, quoted.substr(1, quoted.size() - 2)};
    }
    if (token_ == "true" || token_ == "false")
      return {.kind = Form::logical, .integer = take() == "true" ? 1 : 0};
    if (!token_.empty() && (is_digit(token_[0]) || token_ == "inf" || token_ == "NaN")) return number();
    if (!at_name()) refuse("a value");
    Expression result{Form::name, take()};
    if (token_ == "<" && is_among(peek(), " scalar integer logical string ? ")) {
      const Parser before = *this;
      take();
      result.type = take();
      // `a < integer(b)` is a comparison after all.
      if (!accept(">")) *this = before;
    }
    if (!accept("(")) return result;
    result.kind = Form::call;
    return list(std::move(result), ")");
  }

  Expression list(Expression owner, std::string_view closer) {
    while (!accept(closer)) {
      if (!owner.parts.empty() && !accept(",")) refuse(text(R"("," or "{}")", closer));
      std::string_view label;
      if (owner.kind == Form::call && at_name() && peek() == "=") {
        label = take();
        take();
      }
      owner.parts.emplace_back(expression()).label = label;
    }
    return owner;
  }

  Expression comprehension() {
    Expression result{Form::comprehension};
    nest();
    while (result.parts.empty() || accept(",")) {
      const std::string_view variable = name();
      expect("in");
      result.parts.emplace_back(binary(1)).label = variable;
    }
    result.parts.push_back(accept("if") ? binary(1) : Expression{.kind = Form::logical, .integer = 1});
    expect("yield");
    result.parts.push_back(expression());
    expect("]");
    return result;
  }

  std::string_view source_;
  std::string_view token_;
  size_t start_ = 0;
  size_t line_ = 1;
  size_t depth_ = 0;
};

}  // namespace

Document parse_document(std::string_view text) {
  return Parser(text).document();
}

std::string unescaped(std::string_view literal) {
  std::string result;
  for (size_t i = 0; i < literal.size(); ++i) result += literal[literal[i] == '\\' ? ++i : i];
  return result;
}

}  // namespace planish::nnef
