// Finds the fastest precision plan whose error on samples is within a budget.
#pragma once

#include "planish/quantize.hpp"

namespace planish::budget {

struct SearchOptions {
  size_t threads = 0;
  /// Limits the search to what QDQ ONNX can say. It gives the model for a plan, which is then what is judged.
  std::function<Network(const BuildOptions&)> as_qdq{};
};

struct Found {
  /// Those that were given, with a plan in place of the samples and the budget.
  BuildOptions options;
  PrecisionReport report;
  std::vector<OutputError> outputs;
};

/// `options.max_error` must be set. Throws `invalid_option` for options that do not go with it.
Found search(const Network& network, const BuildOptions& options, const SearchOptions& search_options = {});

}  // namespace planish::budget
