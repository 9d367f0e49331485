// Requests and responses, apart from the library that carries them.
#pragma once

#include <fmt/format.h>

#include <functional>
#include <optional>
#include <stdexcept>
#include <stop_token>
#include <string>

namespace planish::server {

enum class Status : uint16_t {
  ok = 200,
  bad_request = 400,
  not_found = 404,
  method_not_allowed = 405,
  request_timeout = 408,
  too_large = 413,
  unsupported_encoding = 415,
  header_too_large = 431,
  internal_error = 500,
  unavailable = 503,
};

struct HttpRequest {
  std::string method{};
  std::string target{};
  /// The header Inference-Header-Content-Length.
  std::optional<std::string> json_length{};
  /// It lasts until the request is answered.
  std::string_view body{};
  /// Requested when the client leaves.
  std::stop_token stop{};
};

struct HttpResponse {
  Status status = Status::ok;
  std::string body{};
  const char* content_type = "application/json";
  /// Set if tensors follow the JSON.
  std::optional<size_t> json_length{};
};

/// To be called once, on any thread.
using Respond = std::function<void(HttpResponse)>;

/// A request that is to be answered with an error.
class Refusal : public std::runtime_error {
 public:
  template <class... Args>
  Refusal(Status its_status, fmt::format_string<Args...> format, Args&&... args)
      : std::runtime_error(fmt::format(format, std::forward<Args>(args)...)), status(its_status) {}

  Status status;
};

/// As a JSON string. Bytes that are not UTF-8 become U+FFFD.
std::string json_string(std::string_view text);

HttpResponse error_response(Status status, std::string_view message);
/// With the status that suits what was thrown.
HttpResponse error_response(const std::exception_ptr& failure);

}  // namespace planish::server
