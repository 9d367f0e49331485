// What a session's options say to this provider.
#pragma once

#include "ort.hpp"
#include "planish/engine.hpp"

namespace planish::provider {

struct Settings {
  /// Throws `invalid_option`.
  explicit Settings(const OrtSessionOptions* session);

  BuildOptions build;
  LoadOptions load;
  ContextOptions context;

  /// Whether ONNX Runtime is to write an EPContext model, and how.
  bool writes_context = false;
  bool embeds = false;
  /// The model to write or, for a session made from memory, where the one that it reads would lie.
  std::string context_path;
};

}  // namespace planish::provider
