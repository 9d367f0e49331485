#include "api/saved_options.hpp"

#include <nlohmann/json.hpp>

#include "base/log.hpp"

namespace planish {
namespace {

using nlohmann::json;

void for_each_field(auto& options, const auto& visit) {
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

}  // namespace

std::string write_options(const SavedOptions& options) {
  json object;
  for_each_field(options, [&](const char* key, const auto& field) { object[key] = field; });
  try {
    return object.dump();
  } catch (const json::exception&) {
    fail(ErrorCode::invalid_option, "the build options cannot be saved: a name in them is not UTF-8");
  }
}

SavedOptions read_options(std::string_view content) {
  SavedOptions options;
  try {
    json object = json::parse(content);
    for_each_field(options, [&](const char* key, auto& field) {
      if (object.contains(key)) object[key].get_to(field);
      object.erase(key);
    });
    for (const auto& unknown : object.items()) {
      log_message(Severity::warning, "ignoring the engine's option \"{}\", which this release lacks",
                  unknown.key());
    }
  } catch (const json::exception& error) {
    fail(ErrorCode::damaged_engine, "its options cannot be read ({})", error.what());
  }
  return options;
}

}  // namespace planish
