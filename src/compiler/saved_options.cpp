#include "compiler/saved_options.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/log.hpp"

namespace planish {
namespace {

void for_each_field(auto& options, const auto& visit) {
  visit("attributes_checked", options.attributes_checked);
  visit("backend", options.build.backend);
  visit("dims", options.build.dims);
  visit("disable", options.build.disable);
  visit("keep_fp32", options.build.keep_fp32);
  visit("optimize", options.build.optimize);
  visit("plugins", options.plugins);
  visit("precision", options.build.precision);
  visit("shapes", options.build.shapes);
  visit("targets", options.build.targets);
  visit("tune", options.build.tune);
  visit("workspace", options.build.workspace);
}

/// The library would also turn a fraction or a negative number into a size.
template <class T>
bool read_exactly(const nlohmann::json& json, T& field) try {
  field = json.get<T>();
  const nlohmann::json again = field;
  return again == json && again.type() == json.type();
} catch (const nlohmann::json::exception&) {
  return false;
}

}  // namespace

std::string write_options(const SavedOptions& options) try {
  nlohmann::json object;
  for_each_field(options, [&](const char* key, const auto& field) { object[key] = field; });
  return object.dump();
} catch (const nlohmann::json::type_error&) {
  fail(ErrorCode::invalid_option, "the build options cannot be saved: a name in them is not UTF-8");
}

SavedOptions read_options(std::string_view content) {
  nlohmann::json object = nlohmann::json::parse(content, nullptr, false);
  if (!object.is_object())
    fail(ErrorCode::damaged_engine, "its options cannot be read (they are not a JSON object)");
  SavedOptions options;
  for_each_field(options, [&](const char* key, auto& field) {
    if (object.contains(key) && !read_exactly(object[key], field))
      fail(ErrorCode::damaged_engine, "its options cannot be read (\"{}\" has the wrong type)", key);
    object.erase(key);
  });
  for (const auto& unknown : object.items())
    log_message(Severity::warning, "ignoring the engine's option \"{}\", which this release lacks",
                unknown.key());
  return options;
}

}  // namespace planish
