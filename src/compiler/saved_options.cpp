#include "compiler/saved_options.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/log.hpp"

namespace planish {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(LayerPlan, format, means, spreads, lows, highs, correlation)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(SampleError, sample, error)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(PrecisionReport::Layer, name, op, format, error, fp32_seconds,
                                                seconds)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(PrecisionReport::Trial, error, speedup)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(PrecisionReport, max_error, error, output, worst,
                                                fp32_seconds, seconds, calibration_samples, judged_samples,
                                                search_seconds, layers, trials)

namespace {

constexpr const char* kReportKey = "precision_report";

void for_each_field(auto& options, const auto& visit) {
  visit("attributes_checked", options.attributes_checked);
  visit("backend", options.build.backend);
  visit("dims", options.build.dims);
  visit("disable", options.build.disable);
  visit("keep_fp32", options.build.keep_fp32);
  visit("layers", options.build.layers);
  visit("optimize", options.build.optimize);
  visit("plugins", options.plugins);
  visit("precision", options.build.precision);
  visit("ranges", options.build.ranges);
  visit("shapes", options.build.shapes);
  visit("targets", options.build.targets);
  visit("tune", options.build.tune);
  visit("workspace", options.build.workspace);
}

nlohmann::json with_floats_zeroed(nlohmann::json json) {
  for (std::vector<nlohmann::json*> left{&json}; !left.empty();) {
    nlohmann::json& next = *left.back();
    left.pop_back();
    if (next.is_number_float()) next = 0.0;
    if (!next.is_structured()) continue;
    for (nlohmann::json& item : next) left.push_back(&item);
  }
  return json;
}

/// The library would also turn a float or a negative number into a size, which is undefined for a huge float.
/// So the types are tried first on `harmless`, which is the same with its floats zeroed.
template <class T>
bool read_exactly(const nlohmann::json& json, const nlohmann::json& harmless, T& field) try {
  const nlohmann::json again = harmless.get<T>();
  if (again != harmless || again.dump() != harmless.dump()) return false;
  field = json.get<T>();
  return nlohmann::json(field) == json;
} catch (const nlohmann::json::exception&) {
  return false;
}

}  // namespace

std::string write_options(const SavedOptions& options) try {
  nlohmann::json object;
  for_each_field(options, [&](const char* key, const auto& field) { object[key] = field; });
  std::string lasting = object.dump();
  if (!options.precision_report) return lasting;
  object[kReportKey] = *options.precision_report;
  // Nothing is built from the names in a report, so a stray byte there may be replaced.
  return object.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
} catch (const nlohmann::json::type_error&) {
  fail(ErrorCode::invalid_option, "the build options cannot be saved: a name in them is not UTF-8");
}

SavedOptions read_options(std::string_view content) {
  nlohmann::json object = nlohmann::json::parse(content, nullptr, false);
  if (!object.is_object())
    fail(ErrorCode::damaged_engine, "its options cannot be read (they are not a JSON object)");
  // A copy would recurse as deep as the text is nested, which parsing does not.
  const nlohmann::json harmless = with_floats_zeroed(nlohmann::json::parse(content));
  SavedOptions options;
  for_each_field(options, [&](const char* key, auto& field) {
    if (object.contains(key) && !read_exactly(object[key], harmless[key], field))
      fail(ErrorCode::damaged_engine, "its options cannot be read (\"{}\" has the wrong type)", key);
    object.erase(key);
  });
  if (object.contains(kReportKey) &&
      !read_exactly(object[kReportKey], harmless[kReportKey], options.precision_report.emplace()))
    fail(ErrorCode::damaged_engine, "its precision report cannot be read");
  object.erase(kReportKey);
  for (const auto& unknown : object.items())
    log_message(Severity::warning, "ignoring the engine's option \"{}\", which this release lacks",
                unknown.key());
  return options;
}

}  // namespace planish
