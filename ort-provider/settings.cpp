#include "settings.hpp"

#include <charconv>

namespace planish::provider {
namespace {

// ONNX Runtime files a provider's options under its name, in lower case.
constexpr std::string_view kOptionPrefix = "ep.planishexecutionprovider.";

[[noreturn]] void refuse(std::string_view name, const std::string& problem) {
  throw Error(ErrorCode::invalid_option, "Planish's option \"" + std::string(name) + "\" " + problem);
}

size_t parse_count(std::string_view name, const std::string& value) {
  size_t count = 0;
  const auto [end, error] = std::from_chars(value.data(), value.data() + value.size(), count);
  if (error != std::errc() || *end != '\0') refuse(name, "takes a whole number, not \"" + value + "\"");
  return count;
}

void set_option(Settings& settings, std::string_view name, const std::string& value) {
  if (name == "threads") {
    settings.context.threads = parse_count(name, value);
  } else if (name == "precision") {
    settings.build.precision = value;
  } else if (name == "workspace") {
    settings.build.workspace = parse_count(name, value);
  } else if (name == "cache") {
    settings.build.cache = value;
  } else if (name == "use_compiled") {
    settings.load.use_compiled = parse_count(name, value) != 0;
  } else {
    refuse(name, "does not exist; there are threads, precision, workspace, cache and use_compiled");
  }
}

}  // namespace

Settings::Settings(const OrtSessionOptions* session) {
  const Owned<OrtKeyValuePairs> entries(ask<OrtKeyValuePairs*>(ort->GetSessionOptionsConfigEntries, session),
                                        ort->ReleaseKeyValuePairs);
  const char* const* keys = nullptr;
  const char* const* values = nullptr;
  size_t count = 0;
  ort->GetKeyValuePairs(entries.get(), &keys, &values, &count);
  for (size_t i = 0; i < count; ++i) {
    const std::string_view key = keys[i];
    const std::string value = values[i];
    if (key == "ep.context_enable") writes_context = value == "1";
    if (key == "ep.context_embed_mode") embeds = value == "1";
    if (key == "ep.context_file_path") context_path = value;
    if (key.starts_with(kOptionPrefix)) set_option(*this, key.substr(kOptionPrefix.size()), value);
  }
}

}  // namespace planish::provider
