// What `detect` and `classify` share: the model, the pictures, and going on past a bad one.
#pragma once

#include "commands/commands.hpp"
#include "model.hpp"
#include "planish/inputs.hpp"
#include "planish/vision.hpp"

namespace planish::cli {

class PictureSettings {
 public:
  void declare(Options& options);

  const std::vector<std::string>& paths() const { return paths_; }
  Source source() const { return model_.source(); }
  vision::ModelOptions options() const;

  /// `describe` takes a picture's position and pixels, and gives the members of its JSON object. A picture
  /// that fails is reported, and fails the command at the end.
  Report for_each(const std::function<Report(size_t, const Tensor&)>& describe) const;

 private:
  ModelSettings model_;
  vision::ModelOptions options_;
  ImageOptions images_;
  std::string labels_path_;
  std::vector<std::string> paths_;
};

}  // namespace planish::cli
