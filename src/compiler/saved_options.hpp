// The JSON in an engine file that says how to build it again. Every later release must read it.
#pragma once

#include "planish/engine.hpp"

namespace planish {

struct SavedOptions {
  BuildOptions build;
  /// The domain and name of each operator that a plugin gave.
  std::vector<std::pair<std::string, std::string>> plugins;
  /// Whether every node's attributes were held to its operator's. The first release did not do that.
  bool attributes_checked = false;
  std::optional<PrecisionReport> precision_report{};
};

std::string write_options(const SavedOptions& options);

/// Options that this release lacks are ignored with a notice. Throws `damaged_engine`.
SavedOptions read_options(std::string_view content);

}  // namespace planish
