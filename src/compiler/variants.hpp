// An engine treats the default of an overridable input as a constant: it is folded and packed like any
// weight. A run that feeds one goes to a *variant*, a second engine in which exactly the fed ones are
// ordinary inputs.
#pragma once

#include <list>
#include <mutex>

#include "planish/engine.hpp"

namespace planish {

struct Variant {
  /// Its inputs are those of the original, and then the fed ones.
  Engine engine;
  std::map<std::string, Tensor> defaults{};
};

/// The variants of one engine that were used last. Any thread may use it.
class Variants {
 public:
  /// Builds it if need be. With no names, it is the engine itself.
  static Variant of(const Engine& engine, const std::vector<std::string>& fed);

 private:
  std::mutex mutex_;
  /// The most recent first.
  std::list<std::pair<std::vector<std::string>, Variant>> kept_;
};

/// The engine of which all these are ordinary inputs.
Engine variant_for(const Engine& engine, const std::vector<Input>& inputs);

}  // namespace planish
