#include <array>
#include <utility>

#include "base/fail.hpp"

namespace planish {
namespace {

// A model that lacks one operator can have it thousands of times; `diagnostics()` still holds them all.
constexpr size_t kMaxListed = 50;

std::string summary(const std::vector<Diagnostic>& diagnostics) {
  if (diagnostics.size() == 1) return to_string(diagnostics.front());
  std::string result = text("{} problems:", diagnostics.size());
  for (size_t i = 0; i < diagnostics.size() && i < kMaxListed; ++i) result += text("\n  {}", diagnostics[i]);
  if (diagnostics.size() > kMaxListed) result += text("\n  and {} more", diagnostics.size() - kMaxListed);
  return result;
}

}  // namespace

std::string_view to_string(ErrorCode code) {
  static constexpr std::array kNames{"file_not_found",
                                     "is_a_directory",
                                     "file_exists",
                                     "io_error",
                                     "empty_file",
                                     "truncated_file",
                                     "git_lfs_pointer",
                                     "html_page",
                                     "pytorch_checkpoint",
                                     "unknown_format",
                                     "invalid_model",
                                     "external_data",
                                     "unsupported_operator",
                                     "invalid_node",
                                     "missing_plugin",
                                     "invalid_option",
                                     "invalid_input",
                                     "damaged_engine",
                                     "incompatible_engine",
                                     "backend_unavailable",
                                     "workspace_exceeded",
                                     "limit_exceeded",
                                     "out_of_memory",
                                     "context_busy",
                                     "cancelled",
                                     "timeout",
                                     "run_failed",
                                     "internal"};
  const size_t index = static_cast<size_t>(code) - 1;
  return index < kNames.size() ? kNames[index] : "unknown";
}

std::string to_string(const Diagnostic& diagnostic) {
  if (diagnostic.op.empty()) return diagnostic.message;
  std::string place;
  for (const std::string& step : diagnostic.path) place += step + " > ";
  place += "node";
  if (diagnostic.node_index >= 0) place += text(" {}", diagnostic.node_index);
  if (!diagnostic.node_name.empty()) place += text(" \"{}\"", diagnostic.node_name);
  return text("{} ({}, opset {}): {}", place, diagnostic.op, diagnostic.opset, diagnostic.message);
}

Error::Error(ErrorCode code, const std::string& message)
    : std::runtime_error(message), diagnostics_{{.code = code, .message = message}} {}

Error::Error(std::vector<Diagnostic> diagnostics)
    : std::runtime_error(summary(diagnostics)), diagnostics_(std::move(diagnostics)) {
  if (diagnostics_.empty()) diagnostics_.emplace_back();
}

void throw_error(ErrorCode code, const std::string& message) {
  throw Error(code, message);
}

}  // namespace planish
