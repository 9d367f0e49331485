// Letters and spaces in UTF-8, the same whatever the locale of the process. Bytes that are not UTF-8 are
// neither, and pass through.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace planish {

enum class LetterCase : uint8_t { unchanged, lower, upper };

/// Maps one character to one, so "ß" has no upper case.
std::string with_case(std::string_view word, LetterCase letter_case);

/// Of text that is not empty. A byte that is not UTF-8 is a character by itself.
size_t first_character_bytes(std::string_view words);

std::string_view trim_spaces(std::string_view words);

/// All that comes before the first space.
std::string_view first_word(std::string_view words);

}  // namespace planish
