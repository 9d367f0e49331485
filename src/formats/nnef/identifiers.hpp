// The names that graph.nnef can hold.
#pragma once

#include <algorithm>
#include <string>

namespace planish::nnef {

inline bool is_digit(char c) {
  return c >= '0' && c <= '9';
}

inline bool is_word(char c) {
  return is_digit(c) || c == '_' || ((c | 0x20) >= 'a' && (c | 0x20) <= 'z');
}

/// Whether the word is in a list that has a space on both sides of each.
inline bool is_among(std::string_view word, std::string_view list) {
  return list.find(' ' + std::string(word) + ' ') != std::string_view::npos;
}

/// With an underscore for each character that an identifier cannot hold: "epsilon:0" as "epsilon_0".
inline std::string without_punctuation(std::string_view name) {
  std::string result(name);
  std::ranges::replace_if(result, [](char c) { return !is_word(c); }, '_');
  return result;
}

/// The same, and neither a keyword nor starting with a digit.
inline std::string as_identifier(std::string_view name) {
  constexpr std::string_view kKeywords =
      " version extension fragment graph tensor integer scalar logical string true false for in if else yield"
      " length_of shape_of range_of inf NaN ";
  const std::string word = without_punctuation(name);
  return word.empty() || is_digit(word[0]) || is_among(word, kKeywords) ? "_" + word : word;
}

}  // namespace planish::nnef
