#include "messages.hpp"

#include <nlohmann/json.hpp>

#include "planish/error.hpp"

namespace planish::server {
namespace {

Status status_for(ErrorCode code) {
  switch (code) {
    // A node that refuses at run time does so for the request's shapes or values.
    case ErrorCode::invalid_input:
    case ErrorCode::invalid_node:
    case ErrorCode::invalid_option:
      return Status::bad_request;
    case ErrorCode::workspace_exceeded:
    case ErrorCode::limit_exceeded:
      return Status::too_large;
    case ErrorCode::timeout:
    case ErrorCode::cancelled:
    case ErrorCode::out_of_memory:
      return Status::unavailable;
    default:
      return Status::internal_error;
  }
}

}  // namespace

std::string json_string(std::string_view text) {
  return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

HttpResponse error_response(Status status, std::string_view message) {
  // A message may quote the request.
  constexpr size_t kMaxLength = 1000;
  return {status, fmt::format(R"({{"error":{}}})", json_string(message.substr(0, kMaxLength)))};
}

HttpResponse error_response(const std::exception_ptr& failure) try {
  std::rethrow_exception(failure);
} catch (const Refusal& refusal) {
  return error_response(refusal.status, refusal.what());
} catch (const Error& error) {
  return error_response(status_for(error.code()), error.what());
} catch (const std::bad_alloc&) {
  return error_response(Status::unavailable, "out of memory");
} catch (const std::exception& error) {
  return error_response(Status::internal_error, error.what());
}

}  // namespace planish::server
