// The data that a model is run on, and the context that runs it.
#pragma once

#include <optional>

#include "model.hpp"
#include "planish/inputs.hpp"

namespace planish::cli {

void declare_threads(Options& options, size_t& threads);

struct RunInputs {
  std::vector<Input> values;
  /// The names of those that no file gave.
  std::vector<std::string> random;
};

class RunSettings {
 public:
  /// The model's options, and --input, --seed, --threads and those for images.
  void declare(Options& options);

  ModelSettings& model() { return model_; }
  bool has_files() const { return !files_.empty(); }
  ContextOptions context_options() const { return {.threads = threads_, .seed = seed_}; }

  /// From the files given, and random for the rest. `batch` is the size of each first axis that is not fixed.
  RunInputs inputs(const Engine& engine, std::optional<int64_t> batch = std::nullopt) const;
  /// Either all inputs come from files, or all are random. A mixture would look like a real result.
  RunInputs unmixed_inputs(const Engine& engine) const;

 private:
  RunInputs completed(const Engine& engine, const std::map<std::string, Value>& given,
                      std::optional<int64_t> batch) const;

  ModelSettings model_;
  std::vector<std::string> files_;
  ImageOptions images_;
  uint64_t seed_ = 0;
  size_t threads_ = 0;
};

}  // namespace planish::cli
