// What a model's metadata, and the configuration files beside it, say about it.
#pragma once

#include "vision/preparation.hpp"

namespace planish::vision {

struct Description {
  std::vector<std::string> labels{};
  /// From transformers' or timm's configuration.
  std::optional<Preparation> preparation{};
  std::string model_type{};
  bool is_multi_label = false;
  /// From Ultralytics' metadata. Its `task` is "detect", "segment", "classify" and so on.
  std::string task{};
  Extent size{};
  int64_t stride = 0;
  bool is_end_to_end = false, is_rt_detr = false;
};

/// `folder` is the model's, and may be empty.
Description describe_model(const std::map<std::string, std::string>& metadata, const std::string& folder);

/// As torchvision's classifiers are trained.
Preparation imagenet_preparation();

}  // namespace planish::vision
