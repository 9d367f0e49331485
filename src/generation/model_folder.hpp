// The folders that onnxruntime-genai's builder and optimum write.
#pragma once

#include "planish/generator.hpp"

namespace planish::generation {

/// What a folder says about its model. A bare decoder has the defaults.
struct ModelConfig {
  GenerateOptions defaults{};
  int64_t context_length = 0;
  /// What an encoder-decoder's output starts with.
  std::optional<int64_t> start_token{};
  /// The decoder's names for the usual inputs and outputs, where they differ. "%d" stands for a layer's
  /// number.
  std::map<std::string, std::string> names{};
  /// Whether the caches may be longer than the sequence, whose length the model then takes from the mask's
  /// sum.
  bool allows_spare_rows = false;
};

struct ModelFolder {
  /// Paths. The last two are empty unless the model has an encoder, or a decoder of its own for the first
  /// step.
  std::string decoder{}, encoder{}, first_decoder{};
  ModelConfig config{};
};

ModelFolder read_model_folder(const std::string& path);

}  // namespace planish::generation
