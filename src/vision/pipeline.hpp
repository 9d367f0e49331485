// What detectors and classifiers share: opening a model, surrounding it, and running the result.
#pragma once

#include <mutex>

#include "vision/families.hpp"

namespace planish::vision {

/// A setting that a pipeline is built with, and keeps when it is saved.
struct Setting {
  const char* name;
  /// As the user gave it, or else its default.
  std::string value;
  bool is_given;
};

/// The user's model, before anything is added.
class BareModel {
 public:
  BareModel(Network network, const std::string& folder, const BuildOptions& build,
            const ModelOptions& options);

  const Network& network() const { return network_; }
  const Description& description() const { return description_; }
  /// The size of the model's input at which `outputs` hold.
  Extent usual_size() const { return usual_size_; }
  const std::vector<ModelOutput>& outputs() const { return outputs_; }

  /// `finish` takes the model's outputs, and gives their sketch those of the pipeline.
  Network surrounded(const Preparation& usual,
                     FunctionRef<void(const std::vector<Term>&, const Geometry&)> finish) const;

 private:
  Network network_;
  const ModelOptions& options_;
  Description description_;
  /// With the sizes that the build options fix.
  std::vector<TensorInfo> inputs_;
  ImageInput image_;
  Extent usual_size_;
  std::vector<ModelOutput> outputs_;
};

class Pipeline::Impl {
 public:
  /// `task` is "detector" or "classifier". `compose` is called unless the source is such a pipeline already.
  static std::shared_ptr<Impl> open(const Source& source, const std::string& task,
                                    const ModelOptions& options, const std::vector<Setting>& settings,
                                    FunctionRef<Network(const BareModel&)> compose);

  Impl(Network its_network, Engine its_engine, size_t threads);

  Outputs run(const TensorView& pixels);
  std::vector<std::string> labels_of(const Tensor& classes) const;

  const Network network;
  const Engine engine;
  const std::vector<std::string> labels;

 private:
  std::mutex mutex_;
  Context context_;
};

}  // namespace planish::vision
