#include "ops/text/unicode.hpp"

#include <utf8proc.h>

#include <algorithm>

namespace planish {
namespace {

struct Character {
  /// -1 for a byte that is not UTF-8.
  utf8proc_int32_t code;
  size_t bytes;
};

Character first_character(std::string_view words) {
  utf8proc_int32_t code = 0;
  const auto length =
      utf8proc_iterate(reinterpret_cast<const uint8_t*>(words.data()), std::ssize(words), &code);
  return {code, static_cast<size_t>(std::max<utf8proc_ssize_t>(length, 1))};
}

/// Unicode's White_Space property.
bool is_space(utf8proc_int32_t code) {
  const utf8proc_category_t category = utf8proc_category(code);
  return (code >= '\t' && code <= '\r') || code == 0x85 ||
         (category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP);
}

/// The length of the leading run of spaces, or of other characters.
size_t leading(std::string_view words, bool spaces) {
  size_t length = 0;
  while (length < words.size()) {
    const Character next = first_character(words.substr(length));
    if (is_space(next.code) != spaces) break;
    length += next.bytes;
  }
  return length;
}

}  // namespace

std::string with_case(std::string_view word, LetterCase letter_case) {
  if (letter_case == LetterCase::unchanged) return std::string(word);
  std::string result;
  while (!word.empty()) {
    const auto [code, bytes] = first_character(word);
    // Unicode gives "ß" no simple upper case, though utf8proc does.
    if (code < 0 || code == U'ß') {
      result += word.substr(0, bytes);
    } else {
      uint8_t encoded[4];
      const auto changed = letter_case == LetterCase::upper ? utf8proc_toupper(code) : utf8proc_tolower(code);
      result.append(encoded, encoded + utf8proc_encode_char(changed, encoded));
    }
    word.remove_prefix(bytes);
  }
  return result;
}

size_t first_character_bytes(std::string_view words) {
  return first_character(words).bytes;
}

std::string_view trim_spaces(std::string_view words) {
  words.remove_prefix(leading(words, true));
  size_t end = 0;
  for (size_t at = 0; at < words.size(); at = end + leading(words.substr(end), true))
    end = at + leading(words.substr(at), false);
  return words.substr(0, end);
}

std::string_view first_word(std::string_view words) {
  return words.substr(0, leading(words, false));
}

}  // namespace planish
