#include "api/saved_options.hpp"

#include <algorithm>
#include <charconv>

#include "base/log.hpp"
#include "formats/json.hpp"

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

template <class T>
concept Keyed = requires { typename T::mapped_type; };

template <class T>
concept Paired = requires { typename T::second_type; };

void append_item(std::string& list, const std::string& item) {
  list += list.empty() ? item : ',' + item;
}

template <class T>
std::string to_json(const T& field) {
  std::string list;
  if constexpr (std::is_integral_v<T>) {
    return fmt::format("{}", field);
  } else if constexpr (std::is_same_v<T, std::string>) {
    if (const std::optional<std::string> written = json_string(field)) return *written;
    fail(ErrorCode::invalid_option, "the build options cannot be saved: a name in them is not UTF-8");
  } else if constexpr (Paired<T>) {
    return fmt::format("[{},{}]", to_json(field.first), to_json(field.second));
  } else if constexpr (Keyed<T>) {
    for (const auto& [key, item] : field) append_item(list, to_json(key) + ':' + to_json(item));
    return '{' + list + '}';
  } else {
    for (const auto& item : field) append_item(list, to_json(item));
    return '[' + list + ']';
  }
}

/// False if it is not of the field's type.
template <class T>
bool from_json(const Json& json, T& field) {
  field = T();
  if constexpr (std::is_same_v<T, bool>) {
    field = json.text == "true";
    return json.kind == Json::Kind::boolean;
  } else if constexpr (std::is_integral_v<T>) {
    const char* const end = json.text.data() + json.text.size();
    const auto [stop, error] = std::from_chars(json.text.data(), end, field);
    return json.kind == Json::Kind::number && stop == end && error == std::errc();
  } else if constexpr (std::is_same_v<T, std::string>) {
    field = json.text;
    return json.kind == Json::Kind::string;
  } else if constexpr (Paired<T>) {
    return json.kind == Json::Kind::array && json.items.size() == 2 &&
           from_json(json.items[0], field.first) && from_json(json.items[1], field.second);
  } else if constexpr (Keyed<T>) {
    const auto read = [&](const Json& item) { return from_json(item, field[item.key]); };
    return json.kind == Json::Kind::object && std::ranges::all_of(json.items, read);
  } else {
    for (const Json& item : json.items) {
      field.push_back({});
      if (!from_json(item, field.back())) return false;
    }
    return json.kind == Json::Kind::array;
  }
}

}  // namespace

std::string write_options(const SavedOptions& options) {
  std::string list;
  for_each_field(options, [&](const char* key, const auto& field) {
    append_item(list, fmt::format("\"{}\":{}", key, to_json(field)));
  });
  return '{' + list + '}';
}

SavedOptions read_options(std::string_view content) {
  const std::optional<Json> object = parse_json(content);
  if (!object || object->kind != Json::Kind::object)
    fail(ErrorCode::damaged_engine, "its options cannot be read (they are not a JSON object)");
  SavedOptions options;
  for (const Json& member : object->items) {
    bool is_known = false;
    for_each_field(options, [&](const char* key, auto& field) {
      if (member.key != key) return;
      is_known = true;
      if (!from_json(member, field))
        fail(ErrorCode::damaged_engine, "its options cannot be read (\"{}\" has the wrong type)", key);
    });
    if (!is_known) {
      log_message(Severity::warning, "ignoring the engine's option \"{}\", which this release lacks",
                  member.key);
    }
  }
  return options;
}

}  // namespace planish
