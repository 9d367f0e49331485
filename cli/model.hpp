// The MODEL argument, and the options that say how to build it.
#pragma once

#include "options.hpp"
#include "planish/engine.hpp"

namespace planish::cli {

class ModelSettings {
 public:
  /// MODEL and --dim.
  void declare_source(Options& options);
  /// Those, and all other build options but --target.
  void declare(Options& options);
  /// Only those that suit any model.
  void declare_build(Options& options);

  ModelSettings with_path(const std::string& path) const;
  /// Call it once: a pipe is read here.
  Source source() const;
  const std::string& path() const { return path_; }
  const std::map<std::string, int64_t>& dims() const { return dims_; }
  const std::map<std::string, std::vector<Shape>>& shapes() const { return shapes_; }
  BuildOptions build_options() const;
  /// Whether any option was given that only a build can use: all but --dim.
  bool asks_for_build() const { return !changes_.empty() || !shapes_.empty() || !cache_.empty(); }

  bool uses_compiled() const { return use_compiled_; }

  /// A model is built. An engine is loaded, whatever the sizes, and built again only if other options are
  /// given.
  Engine open();
  /// The inputs of the file that was opened, with the names of the axes that a build may have fixed.
  const std::vector<TensorInfo>& declared_inputs() const { return declared_inputs_; }

 private:
  using Change = std::function<void(BuildOptions&)>;

  BuildOptions changed(BuildOptions options) const;

  std::string path_;
  std::map<std::string, int64_t> dims_;
  std::map<std::string, std::vector<Shape>> shapes_;
  std::string cache_;
  bool use_compiled_ = true;
  std::vector<Change> changes_;
  std::vector<TensorInfo> declared_inputs_;
};

}  // namespace planish::cli
