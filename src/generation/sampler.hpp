#pragma once

#include <random>

#include "planish/generator.hpp"

namespace planish::generation {

/// Chooses each token from its logits.
class Sampler {
 public:
  /// Throws `invalid_option`.
  explicit Sampler(const GenerateOptions& options);

  int64_t choose(std::span<const float> logits, std::span<const int64_t> held);

 private:
  struct Candidate {
    /// A logit, and later a weight.
    double score;
    int64_t token;
  };

  std::span<const float> penalised(std::span<const float> logits, std::span<const int64_t> held);
  int64_t draw(std::span<const float> logits, float peak);

  double temperature_, top_p_, penalty_;
  int64_t top_k_;
  std::mt19937_64 random_;
  std::vector<float> penalised_;
  std::vector<Candidate> candidates_;
};

}  // namespace planish::generation
