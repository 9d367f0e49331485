#include "text_proto.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "planish/error.hpp"

namespace planish::server {
namespace {

class TextParser {
 public:
  explicit TextParser(std::string_view text) : text_(text), rest_(text) {
    if (rest_.starts_with("\xEF\xBB\xBF")) rest_.remove_prefix(3);
    if (rest_.find('\0') != std::string_view::npos) fail("UTF-8 text");
  }

  /// `closer` is 0 for the end of the text.
  std::vector<TextField> fields_until(char closer, int depth) {
    constexpr int kMaxNesting = 32;
    if (depth > kMaxNesting) fail("less nesting");
    std::vector<TextField> fields;
    while (!take(closer)) {
      const std::string name = word();
      take(':');
      if (!take('[')) {
        fields.push_back(value_of(name, depth));
      } else {
        for (; !take(']'); take(',')) fields.push_back(value_of(name, depth));
      }
      if (!take(',')) take(';');
    }
    return fields;
  }

 private:
  [[noreturn]] void fail(std::string_view expected) const {
    const auto line = std::ranges::count(text_.substr(0, text_.size() - rest_.size()), '\n') + 1;
    throw Error(ErrorCode::invalid_model, fmt::format("line {}: expected {}", line, expected));
  }

  void skip_to(size_t position) { rest_.remove_prefix(std::min(position, rest_.size())); }

  /// After any blanks and comments.
  char next() {
    for (;; skip_to(rest_.find_first_of("\r\n"))) {
      skip_to(rest_.find_first_not_of(" \t\r\n\v\f"));
      if (!rest_.starts_with('#')) return rest_.empty() ? '\0' : rest_.front();
    }
  }

  bool take(char wanted) { return next() == wanted && (skip_to(1), true); }

  std::string word() {
    next();
    const auto is_plain = [](unsigned char c) {
      return std::isalnum(c) != 0 || c == '_' || c == '.' || c == '-' || c == '+';
    };
    const std::string found(rest_.begin(), std::ranges::find_if_not(rest_, is_plain));
    if (found.empty()) fail(rest_.empty() ? "more before the end" : "a name or a value");
    skip_to(found.size());
    return found;
  }

  /// Strings that follow each other are one.
  std::string quoted() {
    std::string content;
    for (char quote = next(); quote == '"' || quote == '\''; skip_to(1), quote = next()) {
      for (skip_to(1); !rest_.starts_with(quote); skip_to(1)) {
        if (rest_.starts_with('\\')) skip_to(1);
        if (rest_.empty() || rest_.front() == '\n') fail("the end of the string");
        content += rest_.front();
      }
    }
    return content;
  }

  TextField value_of(const std::string& name, int depth) {
    if (take('{')) return {name, "", fields_until('}', depth + 1)};
    if (take('<')) return {name, "", fields_until('>', depth + 1)};
    return {name, next() == '"' || next() == '\'' ? quoted() : word()};
  }

  std::string_view text_, rest_;
};

}  // namespace

const TextField* TextField::find(std::string_view field) const {
  const auto found = std::ranges::find(fields, field, &TextField::name);
  return found != fields.end() ? &*found : nullptr;
}

TextField parse_text_proto(std::string_view text) {
  return {.fields = TextParser(text).fields_until('\0', 0)};
}

}  // namespace planish::server
