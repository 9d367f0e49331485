// The JSON of an inference request. Its tensors' data may be nearly all of it, so that is kept in plain
// lists, and only the rest becomes a tree.
#pragma once

#include <map>
#include <nlohmann/json.hpp>

namespace planish::server {

/// The values under one input's "data", however they were nested.
struct Elements {
  enum class Kind : uint8_t { boolean, negative, natural, real };
  union Number {
    int64_t negative;
    uint64_t natural;
    double real;
  };

  size_t size() const { return numbers.size() + strings.size(); }

  std::vector<Kind> kinds;
  std::vector<Number> numbers;
  std::vector<std::string> strings;
};

struct RequestJson {
  nlohmann::json tree;
  /// By the position of the input.
  std::map<size_t, Elements> data;
};

/// Throws a `Refusal` for bad JSON, and for any that is too deep or has too much beside its data.
RequestJson read_request_json(std::string_view text);

}  // namespace planish::server
