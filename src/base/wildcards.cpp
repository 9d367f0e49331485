// Windows has no `fnmatch`, and the patterns in an engine file must mean the same on every system.
#include "base/wildcards.hpp"

#include <cwctype>
#include <string>

namespace planish {
namespace {

/// Matches the first element of a pattern, which is no `*`. Gives that element's length, or 0 for no match.
size_t match_element(std::string_view pattern, unsigned char letter) {
  const auto at = [&](size_t i) { return static_cast<unsigned char>(pattern[i]); };
  if (pattern.starts_with('[')) {
    const bool is_negated = pattern.starts_with("[!") || pattern.starts_with("[^");
    const size_t first = is_negated ? 2 : 1;
    bool is_member = false;
    for (size_t i = first; i < pattern.size(); ++i) {
      if (at(i) == ']' && i > first) return is_member != is_negated ? i + 1 : 0;
      const size_t class_end = pattern.substr(i).starts_with("[:") ? pattern.find(":]", i + 2) : pattern.npos;
      if (class_end != pattern.npos) {
        const std::string kind(pattern.substr(i + 2, class_end - i - 2));
        is_member |= letter < 0x80 && std::iswctype(letter, std::wctype(kind.c_str())) != 0;
        i = class_end + 1;
      } else if (i + 2 < pattern.size() && at(i + 1) == '-' && at(i + 2) != ']') {
        is_member |= at(i) <= letter && letter <= at(i + 2);
        i += 2;
      } else {
        is_member |= at(i) == letter;
      }
    }
    // A bracket that is never closed stands for itself.
  }
  return !pattern.empty() && (at(0) == '?' || at(0) == letter) ? 1 : 0;
}

}  // namespace

bool matches_wildcards(std::string_view pattern, std::string_view name) {
  // After a mismatch, only the last star needs to take another letter.
  size_t after_star = pattern.npos, starred_end = 0, position = 0;
  for (size_t letter = 0; letter < name.size();) {
    if (pattern.substr(position).starts_with('*')) {
      after_star = ++position, starred_end = letter;
    } else if (const size_t length = match_element(pattern.substr(position), name[letter]); length > 0) {
      position += length, ++letter;
    } else if (after_star != pattern.npos) {
      position = after_star, letter = ++starred_end;
    } else {
      return false;
    }
  }
  return pattern.find_first_not_of('*', position) == pattern.npos;
}

}  // namespace planish
