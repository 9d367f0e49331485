#include "c/errors.hpp"

#include "base/fail.hpp"

struct PlanishError {
  explicit PlanishError(planish::Error cause) : error(std::move(cause)) {
    paths.reserve(error.diagnostics().size());
    for (const planish::Diagnostic& each : error.diagnostics()) {
      std::vector<const char*>& path = paths.emplace_back();
      for (const std::string& step : each.path) path.push_back(step.c_str());
      diagnostics.push_back({static_cast<int32_t>(each.code), each.message.c_str(), each.node_index,
                             each.node_name.c_str(), each.op.c_str(), each.opset, path.data(), path.size()});
    }
  }
  PlanishError(const PlanishError&) = delete;
  PlanishError& operator=(const PlanishError&) = delete;

  planish::Error error;
  std::vector<std::vector<const char*>> paths;
  std::vector<PlanishDiagnostic> diagnostics;
};

namespace planish::c {
namespace {

PlanishError out_of_memory(Error(ErrorCode::out_of_memory, "out of memory"));

PlanishError* translate(const std::exception_ptr& thrown) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    return new PlanishError(error);
  } catch (const std::bad_alloc&) {
    return &out_of_memory;
  } catch (const std::exception& error) {
    return new PlanishError(Error(ErrorCode::internal, error.what()));
  } catch (...) {
    return new PlanishError(Error(ErrorCode::internal, "a callback threw an exception"));
  }
}

}  // namespace

PlanishError* to_error(const std::exception_ptr& thrown) noexcept {
  try {
    return translate(thrown);
  } catch (...) {
    return &out_of_memory;
  }
}

PlanishError* attempt(FunctionRef<void()> work) noexcept {
  try {
    work();
    return nullptr;
  } catch (...) {
    return to_error(std::current_exception());
  }
}

void refuse_null(const char* what) {
  fail(ErrorCode::invalid_input, "{} is a null pointer", what);
}

}  // namespace planish::c

int32_t planish_error_code(const PlanishError* error) {
  return error == nullptr ? PLANISH_OK : error->diagnostics.front().code;
}

const char* planish_error_message(const PlanishError* error) {
  return error == nullptr ? "" : error->error.what();
}

const PlanishDiagnostic* planish_error_diagnostic(const PlanishError* error, size_t index) {
  return error != nullptr && index < error->diagnostics.size() ? &error->diagnostics[index] : nullptr;
}

void planish_error_free(PlanishError* error) {
  if (error != &planish::c::out_of_memory) delete error;
}

const char* planish_code_name(int32_t code) {
  return code == PLANISH_OK ? "ok" : to_string(static_cast<planish::ErrorCode>(code)).data();
}
