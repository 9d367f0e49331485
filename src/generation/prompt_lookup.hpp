// Guesses the next tokens: where the last few have come before, what followed them then may follow again.
#pragma once

#include <cstdint>
#include <span>

namespace planish::generation {

class PromptLookup {
 public:
  /// Up to `count` tokens, from the longest match in `tokens` or in `source`, which is what an encoder read.
  /// It is empty if no match is long enough to be worth the work of checking it.
  std::span<const int64_t> guess(std::span<const int64_t> tokens, std::span<const int64_t> source,
                                 int64_t count) const;

  /// Tells it whether the first token of a guess was right.
  void learn(bool was_right);

 private:
  /// It rises while guesses fail, so that text which does not repeat itself pays for few of them.
  int64_t min_match_ = 3;
};

}  // namespace planish::generation
