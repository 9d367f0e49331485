// The text of graph.nnef as a tree.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace planish::nnef {

struct Expression {
  enum class Kind : uint8_t {
    integer,
    real,
    logical,
    string,
    name,
    array,
    tuple,
    call,           ///< `text<type>(parts)`
    unary,          ///< `text parts[0]`
    binary,         ///< `parts[0] text parts[1]`
    choice,         ///< `parts[0] if parts[1] else parts[2]`
    index,          ///< `parts[0][parts[1]]`
    range,          ///< `parts[0][parts[1]:parts[2]]`
    comprehension,  ///< The arrays, each labelled with its variable; then the condition and the item.
  };

  Kind kind = Kind::integer;
  std::string_view text{};
  std::vector<Expression> parts{};
  int64_t integer = 0;
  double real = 0;
  std::string_view type{};
  /// The parameter that an argument is for; empty if it goes by position.
  std::string_view label{};
};

struct Statement {
  Expression target;
  Expression value;
  size_t line = 0;
};

/// A fragment, or the graph.
struct Fragment {
  std::string_view name;
  std::vector<std::string_view> parameters;
  std::map<std::string_view, Expression> defaults;
  std::vector<std::string_view> results;
  std::vector<Statement> body;
};

/// It points into the text that it was read from.
struct Document {
  /// It has one of tract's extensions, or its properties.
  bool is_for_tract = false;
  std::vector<std::string_view> symbols;
  /// Those that have a body.
  std::map<std::string_view, Fragment> fragments;
  Fragment graph;
};

/// Throws `invalid_model` with line and column, or `limit_exceeded`.
Document parse_document(std::string_view text);

/// A string literal's text without its backslashes.
std::string unescaped(std::string_view literal);

}  // namespace planish::nnef
