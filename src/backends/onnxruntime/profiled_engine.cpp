#include "backends/onnxruntime/profiled_engine.hpp"

#include <nlohmann/json.hpp>
#include <set>

#include "backends/onnxruntime/providers.hpp"
#include "base/fail.hpp"
#include "base/path.hpp"

namespace planish::ort {
namespace {

using Json = nlohmann::json;

/// Null unless `object` is one, and has a string under this key.
const std::string* string_at(const Json& object, const char* key) {
  return object.contains(key) ? object[key].get_ptr<const std::string*>() : nullptr;
}

void check_one_partition(const std::string& path) {
  const Json events = Json::parse(read_file(path).view, nullptr, false);
  if (!events.is_array()) {
    fail(ErrorCode::invalid_input, "{} is not a whole profile from ONNX Runtime, which is a JSON array",
         path);
  }
  std::set<std::string> partitions;
  for (const Json& event : events) {
    const std::string* const category = string_at(event, "cat");
    const std::string* const provider =
        event.contains("args") ? string_at(event["args"], "provider") : nullptr;
    if (category == nullptr || *category != "Node" || provider == nullptr) continue;
    const std::string* const name = string_at(event, "name");
    if (name == nullptr) fail(ErrorCode::invalid_input, "the profile {} has a node with no name", path);
    if (*provider != kTensorRtProvider) {
      fail(ErrorCode::invalid_model, "TensorRT did not take the whole model: the profile shows \"{}\" on {}",
           *name, *provider);
    }
    partitions.insert(*name);
  }
  if (partitions.empty()) {
    fail(ErrorCode::invalid_model, "the profile shows no node; run the model once before profiling ends");
  }
  if (partitions.size() > 1) {
    fail(ErrorCode::invalid_model, "TensorRT split the model into {} partitions, such as \"{}\" and \"{}\"",
         partitions.size(), *partitions.begin(), *partitions.rbegin());
  }
}

std::string only_engine_in(const std::string& folder) {
  std::vector<std::string> engines;
  acting_on_path("list", folder, [&] {
    for (const fs::directory_entry& entry : fs::directory_iterator(Path(folder))) {
      if (!entry.is_directory() && entry.path().extension() == ".engine")
        engines.push_back(entry.path().string());
    }
  });
  if (engines.size() != 1) {
    fail(ErrorCode::invalid_model, "the cache folder {} must hold exactly one .engine file, but has {}",
         folder, engines.size());
  }
  return engines.front();
}

}  // namespace

Bytes profiled_engine(const std::string& folder, const std::string& profile_path) {
  check_one_partition(profile_path);
  return read_file(only_engine_in(folder));
}

}  // namespace planish::ort
