#pragma once

#include "messages.hpp"
#include "planish/context.hpp"

namespace planish::server {

struct RequestedOutput {
  std::string name;
  bool is_binary = false;
};

/// What a request says of its answer.
struct Expectations {
  std::optional<std::string> id;
  /// Empty for all of them, which are then binary or not as `is_binary` says.
  std::vector<RequestedOutput> outputs;
  bool is_binary = false;
};

struct InferRequest {
  std::vector<Input> inputs;
  Expectations expectations;
  /// In seconds.
  std::optional<double> timeout;
};

/// Throws a `Refusal`. A tensor gets its memory only once its data is known to fill it.
InferRequest read_infer_request(std::string_view body, const std::optional<std::string>& json_length);

}  // namespace planish::server
