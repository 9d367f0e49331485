#pragma once

#include <nlohmann/json.hpp>

namespace planish::cli {

/// Objects keep their order.
using Json = nlohmann::ordered_json;

/// Indented, in ASCII, and ending in a newline. Bytes that are not UTF-8 become U+FFFD.
inline std::string json_text(const Json& json) {
  return json.dump(2, ' ', true, Json::error_handler_t::replace) + "\n";
}

}  // namespace planish::cli
