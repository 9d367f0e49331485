#include "model_files.hpp"

#include <fmt/format.h>

#include "planish/error.hpp"
#include "planish/file.hpp"
#include "planish/path.hpp"

namespace planish::server {
namespace {

namespace fs = std::filesystem;

constexpr const char* kConfigFile = "config.pbtxt";

/// In order, and without those that are hidden.
std::set<Path> entries_of(const Path& folder) {
  std::set<Path> entries;
  std::error_code error;
  for (fs::directory_iterator entry(folder.empty() ? "." : folder, error); entry != fs::directory_iterator();
       entry.increment(error)) {
    if (!entry->path().filename().string().starts_with('.')) entries.insert(entry->path());
  }
  return entries;
}

bool is_folder(const Path& path) {
  std::error_code unreadable;
  return fs::is_directory(path, unreadable);
}

std::map<int64_t, Path> version_folders(const Path& home) {
  std::map<int64_t, Path> folders;
  for (const Path& entry : entries_of(home)) {
    const std::string name = entry.filename().string();
    const std::optional<int64_t> version = whole_number(name);
    if (version && std::to_string(*version) == name && is_folder(entry)) folders[*version] = entry;
  }
  return folders;
}

ModelConfig config_in(const Path& home) {
  const std::string path = (home / kConfigFile).string();
  if (std::error_code unreadable; !fs::exists(Path(path), unreadable)) return {};
  const std::vector<std::byte> bytes = load_bytes(path);
  try {
    return read_model_config({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
  } catch (const Error& error) {
    throw Error(error.code(), fmt::format("{}: {}", path, error.what()));
  }
}

Path model_in(const Path& folder, const ModelConfig& config) {
  std::error_code unreadable;
  const bool has_engine = fs::exists(folder / "model.planish", unreadable);
  const Path path = folder / (!config.file_name.empty() ? config.file_name
                              : has_engine              ? "model.planish"
                                                        : "model.onnx");
  // Triton keeps a model of several files in a folder of that name.
  return is_folder(path) ? path / "model.onnx" : path;
}

std::string stamp_of_file(const Path& path) {
  std::error_code missing;
  // Kubernetes replaces a file by turning a link.
  return fmt::format("{} {} {}\n", fs::canonical(path, missing).string(), fs::file_size(path, missing),
                     fs::last_write_time(path, missing).time_since_epoch().count());
}

}  // namespace

std::map<std::string, ModelHome> find_models(const std::vector<std::string>& paths) {
  std::map<std::string, ModelHome> homes;
  const auto add = [&](const Path& name, const ModelHome& home) {
    if (const auto [place, is_new] = homes.try_emplace(name.string(), home); !is_new)
      throw Error(ErrorCode::invalid_option,
                  fmt::format("{} and {} would both be the model \"{}\"", place->second.path.string(),
                              home.path.string(), name.string()));
  };
  for (const Path path : paths) {
    const size_t before = homes.size();
    if (!is_folder(path)) add(path.stem(), {path});
    for (const Path& entry : entries_of(path)) {
      if (!version_folders(entry).empty()) add(entry.filename(), {entry, true});
    }
    if (homes.size() == before)
      throw Error(
          ErrorCode::file_not_found,
          fmt::format("{} is no model repository: it has nothing like NAME/1/model.onnx", path.string()));
  }
  return homes;
}

ModelFiles read_model_files(const std::string& name, const ModelHome& home) {
  if (!home.is_folder) return {{}, {{1, home.path}}};
  ModelFiles files{config_in(home.path), version_folders(home.path)};
  const ModelConfig& config = files.config;
  if (!config.name.empty() && config.name != name)
    throw Error(
        ErrorCode::invalid_model,
        fmt::format("{} gives the name \"{}\", which is not that of its folder", kConfigFile, config.name));
  if (!config.versions.empty()) {
    files.versions.clear();
    for (const int64_t version : config.versions)
      files.versions[version] = home.path / std::to_string(version);
  }
  while (config.versions.empty() && files.versions.size() > config.latest)
    files.versions.erase(files.versions.begin());
  if (files.versions.empty())
    throw Error(ErrorCode::file_not_found, fmt::format("{} has no version", home.path.string()));
  for (auto& [version, path] : files.versions) path = model_in(path, config);
  return files;
}

std::string stamp_of(const ModelHome& home) {
  // External data is nearly always in a file such as model.onnx.data or model.onnx_data.
  const std::string path = home.path.string();
  if (!home.is_folder)
    return stamp_of_file(path) + stamp_of_file(path + ".data") + stamp_of_file(path + "_data");
  std::string stamp = stamp_of_file(home.path / kConfigFile);
  for (const auto& [version, folder] : version_folders(home.path)) {
    stamp += folder.string();
    for (const Path& entry : entries_of(folder)) {
      stamp += stamp_of_file(entry);
      for (const Path& inner : entries_of(entry)) stamp += stamp_of_file(inner);
    }
  }
  return stamp;
}

}  // namespace planish::server
