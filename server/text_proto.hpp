// Protobuf's text format, with no schema.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace planish::server {

/// A scalar, or a message. A list is several fields of one name.
struct TextField {
  /// The first of that name, or null.
  const TextField* find(std::string_view field) const;

  std::string name{};
  std::string value{};
  std::vector<TextField> fields{};
};

/// Throws `invalid_model`, with the line.
TextField parse_text_proto(std::string_view text);

}  // namespace planish::server
