// What Planish takes from a Triton model's config.pbtxt.
#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>

namespace planish::server {

struct ModelConfig {
  /// Empty where it is left out, as are `file_name` and `outputs`.
  std::string name{};
  std::string file_name{};
  std::vector<std::string> outputs{};
  std::optional<size_t> max_batch{};
  std::optional<double> max_delay{};
  /// The versions to serve: these, or else so many of the latest.
  std::set<int64_t> versions{};
  size_t latest = 1;
  /// The names of settings that make no difference to a result, and that Planish has no use for.
  std::set<std::string> ignored{};
};

/// Throws `invalid_model` for a setting that would change results.
ModelConfig read_model_config(std::string_view text);

/// Nothing unless the whole text is a number from 0 up.
std::optional<int64_t> whole_number(std::string_view text);

}  // namespace planish::server
