// The models that some paths hold at this moment.
#pragma once

#include <filesystem>
#include <map>

#include "model_config.hpp"
#include "planish/path.hpp"

namespace planish::server {

/// Where one model is kept: a file, or its folder in a Triton model repository.
struct ModelHome {
  Path path;
  bool is_folder = false;
};

/// By name. Throws if a path has no models, or two have one name.
std::map<std::string, ModelHome> find_models(const std::vector<std::string>& paths);

struct ModelFiles {
  ModelConfig config;
  /// The versions to serve.
  std::map<int64_t, Path> versions;
};

ModelFiles read_model_files(const std::string& name, const ModelHome& home);

/// Changes when any of the model's files does.
std::string stamp_of(const ModelHome& home);

}  // namespace planish::server
