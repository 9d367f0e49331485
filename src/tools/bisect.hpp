// Finds what makes a build go wrong, by building it again with less and less switched on, and less of the
// graph.
#pragma once

#include "compiler/compile.hpp"
#include "planish/verify.hpp"

namespace planish {

/// A build, in the parts that can be blamed.
struct Suspects {
  /// Normalised, and no more.
  Compiled model;
  BuildOptions options;
  /// Every name that `optimise` knows, and the function that runs those that the options leave on.
  std::vector<std::string> passes;
  std::function<Compiled(Compiled, const BuildOptions&)> optimise;
  /// Null for reference kernels only.
  const Backend* backend = nullptr;
  std::string target{};
};

/// `inputs` are in the graph's order.
Fault find_fault(const Suspects& suspects, const std::vector<Value>& inputs, const VerifyOptions& options);

}  // namespace planish
