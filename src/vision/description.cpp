#include "vision/description.hpp"

#include <cmath>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "base/fail.hpp"
#include "base/file.hpp"
#include "planish/path.hpp"

namespace planish::vision {
namespace {

using Json = nlohmann::json;

constexpr size_t kMaxLabels = 1 << 20;

/// Ultralytics writes Python's literals, such as {0: 'person', 1: "yellow lady's slipper"}.
Json python_literal(std::string_view literal) {
  std::string json;
  char quote = 0;
  for (size_t i = 0; i < literal.size(); ++i) {
    const char c = literal[i];
    if (quote == 0 && c >= '0' && c <= '9' && literal.starts_with('{')) {
      const size_t end = std::min(literal.find_first_not_of("0123456789", i), literal.size());
      json += text("\"{}\"", literal.substr(i, end - i));
      i = end - 1;
    } else if (quote == 0 ? c == '\'' || c == '"' : c == quote) {
      quote = quote == 0 ? c : '\0';
      json += '"';
    } else if (c == '\\' && i + 1 < literal.size()) {
      const char escaped = literal[++i];
      json += escaped == '\'' ? "'" : escaped == 'x' ? "\\u00" : std::string{c, escaped};
    } else {
      json += c == '"' ? "\\\"" : std::string{c};
    }
  }
  return Json::parse(json);
}

int64_t integer_in(const Json& number) {
  if (std::abs(number.get<double>()) >= 0x1p63)
    fail(ErrorCode::limit_exceeded, "the number {} in the model's description is too large", number.dump());
  return number.get<int64_t>();
}

/// From a list, or from an object whose keys are the numbers.
std::vector<std::string> labels_in(const Json& names) {
  std::vector<std::string> labels;
  for (const auto& [key, name] : names.items()) {
    const auto number = static_cast<size_t>(integer_in(Json::parse(key)));
    if (number >= kMaxLabels)
      fail(ErrorCode::limit_exceeded, "a label is for class {}; the limit is {}", key, kMaxLabels);
    while (labels.size() <= number) labels.push_back(std::to_string(labels.size()));
    labels[number] = name.is_string() ? name.get<std::string>() : name.dump();
  }
  return labels;
}

template <class T>
T member(const Json& object, const char* name, T otherwise) {
  if (!object.contains(name) || object[name].is_null()) return otherwise;
  if constexpr (std::is_integral_v<T> && !std::is_same_v<T, bool>) {
    return static_cast<T>(integer_in(object[name]));
  } else {
    return object[name].get<T>();
  }
}

Extent extent_in(const Json& size) {
  if (size.is_number()) return {integer_in(size), integer_in(size)};
  if (size.is_array()) return {integer_in(size.at(size.size() - 2)), integer_in(size.back())};
  return {integer_in(size.at("height")), integer_in(size.at("width"))};
}

std::vector<double> in_levels(const Json& numbers, double level) {
  std::vector<double> levels;
  for (const Json& number : numbers) levels.push_back(number.get<double>() / level);
  return levels;
}

void crop_share(Preparation& preparation, double share) {
  const auto whole = [&](int64_t side) {
    return static_cast<int64_t>(static_cast<double>(side) / std::max(share, 0.01));
  };
  preparation.crop = preparation.size;
  preparation.size = {whole(preparation.crop.height), whole(preparation.crop.width)};
}

Preparation transformers_preparation(const Json& config) {
  constexpr int kPillowNearest = 0, kPillowBilinear = 2;
  // From this size on, ConvNeXt's processor stretches.
  constexpr int64_t kUncroppedSide = 384;
  Preparation found;
  const Json size = member(config, "size", Json(224));
  const bool crops = member(config, "do_center_crop", false),
             has_share = !member(config, "crop_pct", Json()).is_null();
  found.longest = member(size, "longest_edge", member<int64_t>(config, "max_size", 0));
  if (size.contains("shortest_edge") || (size.is_number() && (crops || has_share || found.longest > 0)))
    found.fit = Preparation::Fit::cover;
  found.size = extent_in(member(size, "shortest_edge", size));
  if (crops && config.contains("crop_size")) found.crop = extent_in(config["crop_size"]);
  if (has_share && !crops && found.size.height >= kUncroppedSide) {
    found.fit = Preparation::Fit::stretch;
  } else if (has_share) {
    crop_share(found, config["crop_pct"].get<double>());
  }

  const int filter = member(config, "resample", kPillowBilinear);
  found.filter = filter == kPillowNearest    ? Preparation::Filter::nearest
                 : filter == kPillowBilinear ? Preparation::Filter::antialiased_linear
                                             : Preparation::Filter::antialiased_cubic;
  const double level = member(config, "do_rescale", true) ? member(config, "rescale_factor", 1 / 255.0) : 1;
  const bool normalises = member(config, "do_normalize", config.contains("image_mean"));
  found.mean = in_levels(normalises ? config.at("image_mean") : Json(0), level);
  found.scale = in_levels(normalises ? config.at("image_std") : Json(1), level);
  found.bgr = member(config, "do_flip_channel_order", false);
  return found;
}

Preparation timm_preparation(const Json& config) {
  Preparation found = imagenet_preparation();
  found.size = extent_in(config.at("input_size"));
  crop_share(found, member(config, "crop_pct", 0.875));
  if (member<std::string>(config, "crop_mode", "") == "squash") found.fit = Preparation::Fit::stretch;
  if (member<std::string>(config, "interpolation", "") == "bicubic")
    found.filter = Preparation::Filter::antialiased_cubic;
  found.mean = in_levels(config.at("mean"), 1 / 255.0);
  found.scale = in_levels(config.at("std"), 1 / 255.0);
  return found;
}

void read_config(const Json& config, Description& found) {
  found.labels = labels_in(member(config, "id2label", member(config, "label_names", Json::array())));
  found.model_type = member<std::string>(config, "model_type", "");
  found.is_multi_label = member<std::string>(config, "problem_type", "") == "multi_label_classification";
  if (config.contains("pretrained_cfg")) found.preparation = timm_preparation(config["pretrained_cfg"]);
}

void read_metadata(const std::map<std::string, std::string>& metadata, Description& found) {
  const auto entry = [&](const char* key) { return metadata.contains(key) ? metadata.at(key) : ""; };
  const auto mentions = [&](const char* key, const char* word) {
    return entry(key).find(word) != std::string::npos;
  };
  if (entry("names").starts_with('{') || entry("names").starts_with('['))
    found.labels = labels_in(python_literal(entry("names")));
  if (metadata.contains("imgsz")) found.size = extent_in(Json::parse(entry("imgsz")));
  if (metadata.contains("stride")) found.stride = integer_in(Json::parse(entry("stride")));
  found.task = entry("task");
  found.is_end_to_end = entry("end2end") == "True" || mentions("args", "'nms': True");
  found.is_rt_detr =
      mentions("head", "RTDETR") || mentions("description", "rtdetr") || mentions("description", "rt-detr");
}

}  // namespace

Preparation imagenet_preparation() {
  return {.fit = Preparation::Fit::cover,
          .size = {256, 256},
          .crop = {224, 224},
          .rounds_crop_to_even = true,
          .filter = Preparation::Filter::antialiased_linear,
          .mean = {123.675, 116.28, 103.53},
          .scale = {58.395, 57.12, 57.375}};
}

Description describe_model(const std::map<std::string, std::string>& metadata, const std::string& folder) {
  Description found;
  std::string subject;
  const auto read_json = [&](const Path& path, auto read) {
    std::error_code unreadable;
    if (!std::filesystem::is_regular_file(path, unreadable)) return;
    subject = path.string();
    read(Json::parse(read_file(subject).view));
  };
  try {
    // Hugging Face's repositories keep their ONNX files in a folder of that name.
    Path home = folder;
    if (home.filename() == "onnx" && !std::filesystem::exists(home / "config.json"))
      home = home.parent_path();
    // Ultralytics' metadata says all, so any files beside its models are another model's.
    if (!folder.empty() && !metadata.contains("imgsz")) {
      read_json(home / "config.json", [&](const Json& config) { read_config(config, found); });
      read_json(home / "preprocessor_config.json",
                [&](const Json& config) { found.preparation = transformers_preparation(config); });
    }
    subject = "the model's metadata";
    read_metadata(metadata, found);
  } catch (const Json::exception& error) {
    fail(ErrorCode::invalid_model, "{} cannot be understood: {}", subject, error.what());
  }
  return found;
}

}  // namespace planish::vision
