// Pictures in, boxes or classes out.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "planish/engine.hpp"

namespace planish::vision {

/// A JPEG, PNG, BMP or PNM file as upright RGB, uint8 [height, width, 3]. Transparency is laid on white.
Tensor read_image(const std::string& path);
Tensor decode_image(std::span<const std::byte> file);

/// What is left out is taken from the model's metadata, from the configuration files beside it, and last
/// from the custom of its family.
struct ModelOptions {
  /// Of the model's input, where the model leaves it open.
  int64_t height = 0;
  int64_t width = 0;
  /// How a picture gets that size: "letterbox", "stretch" or "crop".
  std::string fit{};
  /// A pixel, from 0 to 255, becomes (pixel - mean) / scale. Each is one number, or one for each channel.
  std::vector<double> mean{};
  std::vector<double> scale{};
  bool bgr = false;
  /// The name of each class.
  std::vector<std::string> labels{};
  /// By default, those of the engine if the source is one.
  std::optional<BuildOptions> build{};
  /// 0: the cores available.
  size_t threads = 0;
};

/// What detectors and classifiers share. Any thread may call one; the calls take turns.
class Pipeline {
 public:
  class Impl;

  /// The model with all that comes before and after it, from an input "image" to the results. Either may be
  /// saved, and given as a source again.
  const Network& network() const;
  const Engine& engine() const;
  /// Empty if the classes have no names.
  const std::vector<std::string>& labels() const;

 protected:
  explicit Pipeline(std::shared_ptr<Impl> impl);

  std::shared_ptr<Impl> impl_;
};

struct DetectorOptions {
  /// The score that a box must exceed; 0.25 by default.
  std::optional<double> confidence{};
  /// A box that overlaps a better one of its class by more than this is dropped; 0.5 by default. It does not
  /// apply to models that need no suppression, or that do their own.
  std::optional<double> iou{};
  /// 300 by default.
  std::optional<int64_t> max_detections{};
  /// Needed only where the model's outputs could mean several things: "yolo", "yolo-objectness",
  /// "yolo-end-to-end", "efficient-nms", "detr" or "rt-detr".
  std::string family{};
  ModelOptions model{};
};

/// Best first.
struct Detections {
  /// float32 [count, 4]: left, top, right and bottom, in the picture's own pixels.
  Tensor boxes{};
  /// float32 and int64 [count].
  Tensor scores{};
  Tensor classes{};
  /// A class with no name has its number.
  std::vector<std::string> labels{};
  /// bool [count, height, width]; no tensor unless the model segments.
  Tensor masks{};
};

class Detector : public Pipeline {
 public:
  explicit Detector(const Source& source, const DetectorOptions& options = {});

  /// Takes RGB, uint8 [height, width, 3].
  Detections operator()(const TensorView& pixels) const;
  Detections operator()(const std::string& path) const;
};

struct ClassifierOptions {
  /// How many classes to give; 5 by default.
  std::optional<int64_t> top{};
  ModelOptions model{};
};

/// Best first.
struct Classification {
  /// int64 and float32 [top]. The scores are probabilities.
  Tensor classes{};
  Tensor scores{};
  std::vector<std::string> labels{};
};

class Classifier : public Pipeline {
 public:
  explicit Classifier(const Source& source, const ClassifierOptions& options = {});

  Classification operator()(const TensorView& pixels) const;
  Classification operator()(const std::string& path) const;
};

}  // namespace planish::vision
