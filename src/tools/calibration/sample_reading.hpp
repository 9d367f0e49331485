#pragma once

#include "base/function_ref.hpp"
#include "planish/engine.hpp"

namespace planish {

/// Whatever goes wrong in `use` is told as that sample's fault.
void with_sample(const Sample& sample, FunctionRef<void(std::vector<Input>&)> use);

/// A network in which the overridable inputs that any sample feeds are ordinary ones, and samples that all
/// feed them.
class Overridden {
 public:
  Overridden(const Network& original, std::vector<Sample> given);

  /// Gives those inputs their defaults again, in a network that was made from `network`.
  Network with_defaults(const Network& result) const;

  Network network;
  std::vector<Sample> samples;

 private:
  std::map<std::string, Tensor> defaults_;
};

}  // namespace planish
