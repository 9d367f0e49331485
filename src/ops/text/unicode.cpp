#include "ops/text/unicode.hpp"

#include <algorithm>
#include <bit>
#include <locale>

namespace planish {
namespace {

constexpr char32_t kReplacement = 0xfffd;

struct Character {
  char32_t code;
  size_t bytes;
};

bool is_continuation(char byte) {
  return (byte & 0xc0) == 0x80;
}

Character first_character(std::string_view bytes) {
  const auto lead = static_cast<uint8_t>(bytes[0]);
  const auto length = static_cast<size_t>(std::countl_one(lead));
  if (length == 0) return {lead, 1};
  if (length == 1 || length > std::min<size_t>(bytes.size(), 4)) return {kReplacement, 1};
  char32_t code = lead & (0x7f >> length);
  for (const char byte : bytes.substr(1, length - 1)) {
    if (!is_continuation(byte)) return {kReplacement, 1};
    code = code << 6 | (byte & 0x3f);
  }
  return {code, length};
}

void append_character(std::string& bytes, char32_t code) {
  int following = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  bytes += static_cast<char>(following == 0 ? code : 0xff80 >> following | code >> 6 * following);
  while (following-- > 0) bytes += static_cast<char>(0x80 | (code >> 6 * following & 0x3f));
}

char32_t change_case(char32_t code, bool upper) {
  // ASCII needs no locale to be installed.
  if (code < 0x80) {
    const char32_t from = upper ? 'a' : 'A';
    return code >= from && code < from + 26 ? code ^ 0x20 : code;
  }
  static const std::locale unicode("C.UTF-8");
  const auto wide = static_cast<wchar_t>(code);
  return upper ? std::toupper(wide, unicode) : std::tolower(wide, unicode);
}

/// Unicode's White_Space property.
bool is_space(char32_t code) {
  constexpr std::u32string_view kSingles = U" \x85\xa0\x1680\x2028\x2029\x202f\x205f\x3000";
  return (code >= '\t' && code <= '\r') || (code >= 0x2000 && code <= 0x200a) ||
         kSingles.find(code) != std::u32string_view::npos;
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
    const char32_t changed = change_case(code, letter_case == LetterCase::upper);
    changed == code ? void(result += word.substr(0, bytes)) : append_character(result, changed);
    word.remove_prefix(bytes);
  }
  return result;
}

size_t first_character_bytes(std::string_view words) {
  return first_character(words).bytes;
}

std::string_view trim_spaces(std::string_view words) {
  words.remove_prefix(leading(words, true));
  while (!words.empty()) {
    size_t last = words.size() - 1;
    while (last > 0 && words.size() - last < 4 && is_continuation(words[last])) --last;
    if (leading(words.substr(last), true) != words.size() - last) break;
    words = words.substr(0, last);
  }
  return words;
}

std::string_view first_word(std::string_view words) {
  return words.substr(0, leading(words, false));
}

}  // namespace planish
