#include "generation/prompt_lookup.hpp"

#include <algorithm>

namespace planish::generation {
namespace {

constexpr int64_t kShortestMatch = 2, kLongestMatch = 8;

}  // namespace

std::span<const int64_t> PromptLookup::guess(std::span<const int64_t> tokens, std::span<const int64_t> source,
                                             int64_t count) const {
  std::span<const int64_t> best;
  int64_t best_length = min_match_ - 1;
  for (const std::span<const int64_t> text : {tokens, source}) {
    // Of equal matches, the latest wins.
    for (int64_t end = std::ssize(text) - count; end > 0 && best_length < kLongestMatch; --end) {
      const int64_t most = std::min({end, std::ssize(tokens), kLongestMatch});
      int64_t length = 0;
      while (length < most && text[end - 1 - length] == tokens.end()[-1 - length]) ++length;
      if (length > best_length) best = text.subspan(end, count), best_length = length;
    }
  }
  return best;
}

void PromptLookup::learn(bool was_right) {
  min_match_ = std::clamp(min_match_ + (was_right ? -1 : 2), kShortestMatch, kLongestMatch);
}

}  // namespace planish::generation
